"""`outrider pair new`, `status`, `close`, `clean` and `init`: manage channels, and set the agents up."""

from __future__ import annotations

import argparse
import json
import os

from outrider.core.errors import PairError
from outrider.frontends.cli import exit_codes, output
from outrider.frontends.cli.pair.arguments import add_channel, add_role, open_channel
from outrider.frontends.cli.parser import set_handler
from outrider.pair import lifecycle


def add_new(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("id", nargs="?", metavar="ID", help="default: the lowest unused number")
    set_handler(parser, _new, "pair new", json=False)


def _new(args: argparse.Namespace) -> int:
    channel, trouble = lifecycle.create(args.id)
    output.print_line(channel.path)
    if trouble:
        output.print_note(f"warning: No baseline was taken. {trouble}")
    output.print_note(f"In Cursor's chat, type: /pair {channel.path}")
    output.print_note(
        "Send your messages there with Cmd+Enter or Ctrl+Enter. A plain Enter waits for up to an hour."
    )
    return exit_codes.OK


def add_status(parser: argparse.ArgumentParser) -> None:
    add_channel(parser)
    parser.add_argument("--json", action="store_true", help="the output is JSON in any case")
    set_handler(parser, _status, "pair status .cursor-pair/1", json=False)


def _status(args: argparse.Namespace) -> int:
    output.print_line(json.dumps(lifecycle.status(open_channel(args.channel)), indent=2))
    return exit_codes.OK


def add_close(parser: argparse.ArgumentParser) -> None:
    add_channel(parser)
    add_role(parser, required=False)
    set_handler(parser, _close, "pair close .cursor-pair/1 --as cursor", json=False)


def _close(args: argparse.Namespace) -> int:
    lifecycle.close(open_channel(args.channel), args.role)
    output.print_note(f"Closed {args.channel}. `outrider pair clean` removes it.")
    return exit_codes.OK


def add_clean(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "channel", nargs="?", metavar="CHANNEL", help="default: this folder's closed channels"
    )
    parser.add_argument("--force", action="store_true", help="even with unsent drafts or unread messages")
    set_handler(parser, _clean, "pair clean", json=False)


def _clean(args: argparse.Namespace) -> int:
    if args.channel is None:
        project = os.getcwd()
        channels = lifecycle.closed_channels()
    else:
        channels = [open_channel(args.channel)]
        project = channels[0].project
    if not channels:
        output.print_note("No channel here is closed. `outrider pair close` comes first.")
    code = exit_codes.OK
    for channel in channels:
        try:
            lifecycle.remove(channel, force=args.force)
            output.print_line(channel.path)
        except PairError as error:
            output.print_note(f"error: {error}")
            code = exit_codes.FAILED
    lifecycle.remove_leftovers(project)
    return code


def add_init(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "agents",
        nargs="+",
        choices=("claude", "cursor", "codex"),
        metavar="claude|cursor|codex",
        help="one or more",
    )
    parser.add_argument("--global", dest="everywhere", action="store_true", help="claude: for all projects")
    parser.add_argument("--force", action="store_true", help="replace a file that you changed")
    set_handler(parser, _init, "pair init claude cursor", "pair init codex >> AGENTS.md", json=False)


def _init(args: argparse.Namespace) -> int:
    from shutil import which

    from outrider.pair.install import install, prompt

    code = exit_codes.OK
    for agent in args.agents:
        try:
            if agent == "codex":
                output.print_line(prompt(agent).rstrip())
            else:
                output.print_line(install(agent, everywhere=args.everywhere, force=args.force))
        except PairError as error:
            output.print_note(f"error: {error}")
            code = exit_codes.FAILED
    if not which("outrider"):
        output.print_note(
            "warning: The prompts run `outrider`, which is not on PATH. Put it there for both agents."
        )
    return code
