"""The arguments that the subcommands of `outrider pair` share."""

from __future__ import annotations

from argparse import ArgumentParser, ArgumentTypeError

from outrider.pair.channel import ROLES, Channel
from outrider.pair.remove_old_refs import needs_upgrade, upgrade


def add_channel(parser: ArgumentParser) -> None:
    parser.add_argument("channel", metavar="CHANNEL", help="the path that `new` printed")


def open_channel(path: str) -> Channel:
    """Open the channel at `path`, which must exist. One that an earlier release left is brought up to date."""
    channel = Channel(path)
    channel.require_present()
    if needs_upgrade(channel):
        upgrade(channel.project)
    return channel


def add_role(parser: ArgumentParser, *, required: bool = True, default: str | None = None) -> None:
    text = f"who you are (default: {default})" if default else "who you are"
    parser.add_argument("--as", dest="role", choices=ROLES, required=required, default=default, help=text)


def amount(text: str) -> float:
    """Parse a number of 0 or more. A whole one becomes an int, so that it prints without a fraction."""
    try:
        value = float(text)
    except ValueError:
        value = -1
    if not 0 <= value < float("inf"):
        raise ArgumentTypeError(f"{text!r} is not a number of 0 or more")
    return int(value) if value % 1 == 0 else value
