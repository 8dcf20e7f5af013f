"""The stand-in's process: finds what was asked for, and turns a failure into output and an exit code."""

import importlib
import os
import signal
import sys
from pathlib import Path
from typing import NoReturn

from outrider.testing.agent.arguments import Arguments
from outrider.testing.agent.failures import Failed
from outrider.testing.agent.hiding import hide_environment
from outrider.testing.agent.invocation import Invocation, stay, write
from outrider.testing.agent.state import State

# Each is a module and a function of an Invocation. As in the CLI, any other word begins a prompt.
COMMANDS = {
    "--version": "probes.version",
    "--list-models": "probes.models",
    "status": "probes.status",
    "whoami": "probes.status",
    "login": "probes.login",
    "logout": "probes.logout",
    "about": "probes.about",
    "models": "probes.models",
    "worker": "worker.run",
    "acp": "acp.run",
    "create-chat": "probes.create_chat",
}


def main() -> NoReturn:
    hide_environment()
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    folder, *argv = sys.argv[2:]
    try:
        _dispatch(State(Path(folder)), argv)
    except Failed as error:
        failure = error.failure
        write(1 if failure.on_stdout else 2, failure.text + "\n")
        os._exit(stay() if failure.exit_code is None else failure.exit_code)
    except BrokenPipeError:
        os._exit(1)
    os._exit(0)


def _dispatch(state: State, argv: list[str]) -> None:
    try:
        args = Arguments(argv)
    except Failed:
        Invocation(state, argv, Arguments([]), takes_prompt=False)
        raise
    command = next((COMMANDS[name] for name in COMMANDS if name in args or name == args.command), None)
    module, _, function = (command or "headless.run").partition(".")
    invocation = Invocation(state, argv, args, takes_prompt=command is None)
    getattr(importlib.import_module(f"{__package__}.{module}"), function)(invocation)
