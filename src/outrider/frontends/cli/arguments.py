"""Arguments that several commands share."""

from __future__ import annotations

import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace

from outrider.client.blocking import Client, Session
from outrider.frontends.cli import output

_UNIT_S = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}


def add_session(parser: ArgumentParser) -> None:
    parser.add_argument("session", metavar="SESSION", help="a title or its start, a run id, or Cursor's id")


def session_of(args: Namespace) -> Session:
    return Session(Client().pool, args.session)


def confirmed(question: str) -> bool:
    """Whether a person at a terminal says yes."""
    if not (sys.stdin and sys.stdin.isatty() and sys.stderr.isatty()):
        return False
    output.print_note(f"{question} [y/N]")
    return sys.stdin.readline().strip().lower() in ("y", "yes")


def seconds(text: str) -> float:
    """A time such as 90, 90s, 15m, 2h or 7d."""
    unit = _UNIT_S.get(text[-1:].lower())
    try:
        value = float(text[:-1]) * unit if unit else float(text)
    except ValueError:
        value = -1
    if not 0 <= value <= 1e9:
        raise ArgumentTypeError(f"{text!r} is not a time such as 90, 15m, 2h or 7d")
    return value


def age(text: str) -> float:
    # Whoever types 30 means days, and seconds would take every session.
    if not text[-1:].isalpha() and seconds(text):
        raise ArgumentTypeError(f"{text!r} needs a unit, as in {text}d")
    return seconds(text)


def positive(text: str) -> int:
    if not text.isdecimal() or not 0 < int(text[:20]) < 1e12:
        raise ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)
