"""The stand-in's process: finds what was asked for, and turns a failure into output and an exit code."""

import importlib
import os
import signal
import sys
from pathlib import Path
from typing import NoReturn

from outrider.testing.agent.arguments import Arguments
from outrider.testing.agent.failures import Failed
from outrider.testing.agent.hidden_environment import hide_environment
from outrider.testing.agent.invocation import STDERR, STDOUT, Invocation, wait_forever, write
from outrider.testing.agent.state import State

# Each names a module, and its function that takes an Invocation. As in the CLI, any other word begins a prompt.
COMMANDS = {
    "--version": "short_commands.version",
    "--list-models": "short_commands.models",
    "status": "short_commands.status",
    "whoami": "short_commands.status",
    "login": "short_commands.login",
    "logout": "short_commands.logout",
    "about": "short_commands.about",
    "models": "short_commands.models",
    "worker": "worker.run",
    "acp": "acp.run",
    "create-chat": "short_commands.create_chat",
}


def main() -> NoReturn:
    hide_environment()
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    folder, *argv = sys.argv[2:]
    try:
        _dispatch(State(Path(folder)), argv)
    except Failed as error:
        failure = error.failure
        write(STDOUT if failure.on_stdout else STDERR, failure.text + "\n")
        if failure.exit_code is None:
            wait_forever()
        os._exit(failure.exit_code)
    except BrokenPipeError:
        os._exit(1)
    os._exit(0)


def _dispatch(state: State, argv: list[str]) -> None:
    try:
        args = Arguments(argv)
    except Failed:
        Invocation(state, argv, Arguments([]), takes_prompt=False)  # This logs the refused call.
        raise
    command = next((COMMANDS[name] for name in COMMANDS if name in args or name == args.command), None)
    module, _, function = (command or "print_mode.run").partition(".")
    invocation = Invocation(state, argv, args, takes_prompt=command is None)
    getattr(importlib.import_module(f"{__package__}.{module}"), function)(invocation)
