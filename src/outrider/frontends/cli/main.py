"""The entry point. It loads only the command asked for, and turns every failure into an exit code."""

from __future__ import annotations

import argparse
import os
import sys
from importlib import import_module

from outrider.core.errors import OutriderError, UsageError, WaitTimeout
from outrider.core.version import VERSION
from outrider.core.wording import nearest, one_line
from outrider.frontends.cli.output import FAILED, INTERRUPTED, TIMED_OUT, USAGE, emit, tell

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# Each command's module, which has `add_<command>(parser)`, and its line in the help.
COMMANDS = {
    "run": ("commands.run", "Give Cursor a task in a new session, and watch it"),
    "new": ("commands.run", "Register a session; start nothing"),
    "send": ("commands.run", "Send a session its next message"),
    "attach": ("commands.run", "Watch a session's run"),
    "wait": ("commands.status", "Wait for a run to end, and print its result"),
    "stop": ("commands.status", "Stop a run"),
    "answer": ("commands.answer", "Answer the question that a run waits on"),
    "status": ("commands.status", "Show what a session is doing"),
    "events": ("commands.events", "Page through a session's events"),
    "diff": ("commands.status", "Show what a run changed"),
    "undo": ("commands.undo_apply", "Take back a run's change; again, to bring it back"),
    "apply": ("commands.undo_apply", "Merge a worktree's or a cloud branch's change into your tree"),
    "unapply": ("commands.undo_apply", "Take the last apply back out of your tree"),
    "race": ("commands.race", "Run one task several ways, and compare the results"),
    "list": ("commands.status", "List sessions, newest first"),
    "search": ("commands.history", "Search prompts, replies, commands and paths"),
    "export": ("commands.history", "Write a session out as JSON Lines or Markdown"),
    "usage": ("commands.history", "Add up tokens and cost by day, repository and model"),
    "rename": ("commands.cleanup", "Give a session another title"),
    "rm": ("commands.cleanup", "Remove sessions for good"),
    "gc": ("commands.cleanup", "Show what can be freed, then free it"),
    "subscribe": ("commands.subscribe", "Be told when a run ends or asks"),
    "mcp": ("commands.mcp", "Serve the delegation tools to another agent, over MCP"),
    "setup": ("commands.setup", "Let Claude Code, Codex, Cursor, VS Code or Hermes delegate"),
    "pair": ("pair.command", "Pair a terminal agent with the Cursor editor"),
    "pipeline": ("commands.pipeline", "Take a ticket to a reviewed draft pull request"),
    "guard": ("guard.command", "Check commands against the rules that guard an agent's calls"),
    "console": ("commands.console", "Open one live page for sessions, diffs, approvals and the record"),
    "agents": ("commands.agents", "List, show, check and create named agents"),
    "models": ("commands.models", "List the models that your account can use"),
    "login": ("commands.login", "Sign in to Cursor, or keep an API key"),
    "doctor": ("doctor.command", "Check this machine, and say how to mend what is wrong"),
    "workers": ("commands.workers", "List or stop the workers of local runs, or show their logs"),
    "trust": ("commands.daemon", "Confirm the code that a repository would run by itself"),
    "daemon": ("commands.daemon", "Start, stop or look at the daemon"),
    "completion": ("commands.completion", "Print the completion script for bash, zsh or fish"),
    "demo": ("commands.demo", "See Outrider work, against a scripted agent"),
}
# What people try, from other tools.
_MEANT = {
    **dict.fromkeys(("cancel", "kill", "abort"), "stop"),
    **dict.fromkeys(("resume", "continue", "steer"), "send"),
    **dict.fromkeys(("log", "logs"), "events"),
    **dict.fromkeys(("ls", "ps", "sessions"), "list"),
    **dict.fromkeys(("delete", "remove"), "rm"),
    **{name: f"guard {name}" for name in ("approve", "deny", "holds")},
    "watch": "attach",
    "logout": "login --remove-key",
    "version": "--version",
}


class Formatter(argparse.RawDescriptionHelpFormatter):
    def __init__(self, prog: str) -> None:
        # argparse makes a formatter for each argument, and would import shutil to ask for the width.
        columns = os.get_terminal_size().columns if os.isatty(1) else 0
        super().__init__(prog, max_help_position=30, width=min(columns or 100, 100) - 2)


class Parser(argparse.ArgumentParser):
    intermixed = False  # Such a parse has two passes, and the first leaves words for the second.

    def __init__(self, prog: str, description: str | None = None, **options: object) -> None:
        settings = {"formatter_class": Formatter, "allow_abbrev": False, **options}
        super().__init__(prog, description=description, **settings)  # type: ignore[arg-type]

    def error(self, message: str, hint: str = "") -> None:  # type: ignore[override]
        raise UsageError(f"{message[0].upper()}{message[1:]}.", f"{hint}See `{self.prog} --help`.")

    def parse_known_args(self, *args: Any, **options: Any) -> Any:
        """A subcommand's own parser refuses what is left, since only it knows what could have been meant."""
        parsed, left = super().parse_known_args(*args, **options)
        if left and not self.intermixed:
            word = left[0].partition("=")[0]
            hint = (
                nearest(word, self._option_string_actions)
                if word[:1] == "-"
                else "Put text of several words in quotes. "
            )
            self.error(f"unrecognised arguments: {one_line(' '.join(left), 200)}", hint)
        return parsed, left

    def _check_value(self, action: argparse.Action, value: Any) -> None:
        if action.choices is not None and value not in action.choices:
            known = list(map(str, action.choices))
            self.error(f"{value!r} is not one of: {', '.join(known)}", nearest(str(value), known))


def add_command(parser: argparse.ArgumentParser, name: str) -> None:
    module = import_module(f"outrider.frontends.cli.{COMMANDS[name][0]}")
    getattr(module, f"add_{name}")(parser)


def overview() -> Parser:
    listed = "\n".join(f"  {name:<12}{summary}" for name, (_, summary) in COMMANDS.items())
    parser = Parser(
        "outrider",
        f"A supervisor for Cursor's coding agent.\n\ncommands:\n{listed}",
        usage="outrider COMMAND ...",
        epilog='example:\n  outrider run "Add subtract to calc.py"',
    )
    parser.add_argument("--version", action="version", version=f"outrider {VERSION}")
    return parser


def _dispatch(words: list[str]) -> int:
    if not words or words[0] == "help":
        words = [*words[1:], "--help"]
    name = words[0]
    if name not in COMMANDS:
        if name.startswith("-"):
            overview().parse_args([name])
        hint = f"Did you mean {_MEANT[name]!r}? " if name in _MEANT else nearest(name, COMMANDS)
        raise UsageError(f"There is no command {name!r}.", f"{hint}See `outrider --help`.")
    parser = Parser(f"outrider {name}", f"{COMMANDS[name][1]}.")
    add_command(parser, name)
    args = parser.parse_args(words[1:])
    return int(args.act(args))


def main() -> int:
    words = sys.argv[1:]
    try:
        code = _dispatch(words)
        sys.stdout.flush()
    except OutriderError as error:
        tell(f"outrider: {error}")
        if "--json" in words:
            emit({"error": str(error), "type": type(error).__name__})
        return {UsageError: USAGE, WaitTimeout: TIMED_OUT}.get(type(error), FAILED)
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:
        # The reader, such as `head`, has what it wanted. Python would complain once more as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return FAILED
    return code
