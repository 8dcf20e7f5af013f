"""`outrider pair new`, `status`, `close`, `clean` and `init`."""

from __future__ import annotations

import argparse
import json
import os

from outrider.core.errors import PairError
from outrider.frontends.cli.output import FAILED, OK, say, tell
from outrider.frontends.cli.pair.command import add_channel, add_role, open_channel
from outrider.pair import lifecycle


def add_new(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("id", nargs="?", metavar="ID", help="default: the lowest unused number")
    parser.epilog = "example:\n  outrider pair new"
    parser.set_defaults(act=_new)


def _new(args: argparse.Namespace) -> int:
    channel, trouble = lifecycle.create(args.id)
    say(channel.path)
    if trouble:
        tell(f"warning: No baseline was taken. {trouble}")
    tell(f"In Cursor's chat, type: /pair {channel.path}")
    tell("Send your messages there with Cmd+Enter or Ctrl+Enter. A plain Enter waits for up to an hour.")
    return OK


def add_status(parser: argparse.ArgumentParser) -> None:
    add_channel(parser)
    parser.add_argument("--json", action="store_true", help="the output is JSON in any case")
    parser.epilog = "example:\n  outrider pair status .cursor-pair/1"
    parser.set_defaults(act=_status)


def _status(args: argparse.Namespace) -> int:
    say(json.dumps(lifecycle.status(open_channel(args.channel)), indent=2))
    return OK


def add_close(parser: argparse.ArgumentParser) -> None:
    add_channel(parser)
    add_role(parser, required=False)
    parser.epilog = "example:\n  outrider pair close .cursor-pair/1 --as cursor"
    parser.set_defaults(act=_close)


def _close(args: argparse.Namespace) -> int:
    lifecycle.close(open_channel(args.channel), args.role)
    tell(f"Closed {args.channel}. `outrider pair clean` removes it.")
    return OK


def add_clean(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "channel", nargs="?", metavar="CHANNEL", help="default: this folder's closed channels"
    )
    parser.add_argument("--force", action="store_true", help="even with unsent drafts or unread messages")
    parser.epilog = "example:\n  outrider pair clean"
    parser.set_defaults(act=_clean)


def _clean(args: argparse.Namespace) -> int:
    named = None if args.channel is None else open_channel(args.channel)
    project, code = named.project if named else os.getcwd(), OK
    if not (channels := [named] if named else lifecycle.closed_channels()):
        tell("No channel here is closed. `outrider pair close` comes first.")
    for channel in channels:
        try:
            lifecycle.remove(channel, force=args.force)
            say(channel.path)
        except PairError as error:
            tell(f"error: {error}")
            code = FAILED
    lifecycle.tidy(project)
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
    parser.epilog = "example:\n  outrider pair init claude cursor\n  outrider pair init codex >> AGENTS.md"
    parser.set_defaults(act=_init)


def _init(args: argparse.Namespace) -> int:
    from shutil import which

    from outrider.pair.install import install, prompt

    code = OK
    for agent in args.agents:
        try:
            if agent == "codex":
                say(prompt(agent).rstrip())
            else:
                say(install(agent, everywhere=args.everywhere, force=args.force))
        except PairError as error:
            tell(f"error: {error}")
            code = FAILED
    if not which("outrider"):
        tell("warning: The prompts run `outrider`, which is not on PATH. Put it there for both agents.")
    return code
