"""`outrider sandbox run`: run any command in the sandbox."""

import argparse
import os
from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from outrider.core.errors import UsageError
from outrider.frontends.cli import exit_codes, output, streams
from outrider.frontends.cli.parser import set_handler
from outrider.frontends.cli.subcommands import CommandGroup, Subcommand
from outrider.host.paths import Home
from outrider.host.sandbox.policy import LEVELS

if TYPE_CHECKING:
    from outrider.host.sandbox.terminal import Relay

COMMANDS = CommandGroup(
    "outrider sandbox",
    "Contain a command: it can write this project, and cannot see the rest of your files.",
    {"run": Subcommand("commands.sandbox", "Run a command in the sandbox, and exit with its code")},
    example="sandbox run -- npm install",
    bare_exit_code=exit_codes.USAGE,
)


def add_run(parser: ArgumentParser) -> None:
    parser.usage = "outrider sandbox run [--sandbox LEVEL] [--json] -- COMMAND..."
    parser.add_argument(
        "--sandbox", metavar="LEVEL", type=str.lower, choices=LEVELS, help="files (default), strict or off"
    )
    parser.add_argument(
        "command", metavar="COMMAND", nargs=argparse.REMAINDER, help="a program and its arguments"
    )
    set_handler(parser, _run, "sandbox run -- npm install", "sandbox run --sandbox strict -- bash")


def _run(args: Namespace) -> int:
    from outrider.host.sandbox import one_command

    argv = args.command[1:] if args.command[:1] == ["--"] else args.command
    if not argv:
        raise UsageError(
            "There is no command to run.", "Give it after --, as in `outrider sandbox run -- make`."
        )
    stdout = streams.STDERR if args.json else streams.STDOUT
    outcome = one_command.run(
        Home.find(), argv, os.getcwd(), args.sandbox, stdout=stdout, tell=_tell, ask=_ask
    )
    if args.json:
        output.print_json({"sandbox": outcome.level, "exit_code": outcome.exit_code, "notes": outcome.notes})
    for note in outcome.notes:
        _tell(note)
    return outcome.exit_code


def _ask(relay: "Relay", hold_id: str, host: str) -> None:
    from outrider.frontends.cli.view import host_asks

    host_asks.ask(relay, hold_id, host)


def _tell(text: str) -> None:
    output.print_note(f"outrider: {text}")
