"""Arguments that several commands share, and the question that asks for consent."""

from __future__ import annotations

import sys
import time
from argparse import ArgumentParser, ArgumentTypeError, Namespace

from outrider.client.blocking import Client, Session
from outrider.frontends.cli import output

_UNIT_S = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_LONGEST_S = 1e9
_MOST_DIGITS = 12


def add_session(parser: ArgumentParser) -> None:
    parser.add_argument("session", metavar="SESSION", help="a title or its start, a run id, or Cursor's id")


def session_of(args: Namespace) -> Session:
    """Return a handle on the session that the SESSION argument names. The daemon is not asked yet."""
    return Session(Client().pool, args.session)


def is_interactive() -> bool:
    """Say whether a person at a terminal can be asked."""
    return sys.stdin.isatty() and sys.stderr.isatty()


def confirmed(question: str) -> bool:
    """Ask a yes-or-no question. Away from a terminal the answer is no."""
    if not is_interactive():
        return False
    output.print_note(f"{question} [y/N]")
    return sys.stdin.readline().strip().lower() in ("y", "yes")


def seconds(text: str) -> float:
    """Parse a time such as 90, 90s, 15m, 2h or 7d."""
    unit = _UNIT_S.get(text[-1:].lower())
    try:
        value = float(text[:-1]) * unit if unit else float(text)
    except ValueError:
        value = -1
    if not 0 <= value <= _LONGEST_S:
        raise ArgumentTypeError(f"{text!r} is not a time such as 90, 15m, 2h or 7d")
    return value


def age(text: str) -> float:
    """Parse a time that must have a unit. Whoever types 30 means days, and 30 seconds would take everything."""
    age_s = seconds(text)
    if age_s and not text[-1].isalpha():
        raise ArgumentTypeError(f"{text!r} needs a unit, as in {text}d")
    return age_s


def time_ago(age_s: float | None) -> float | None:
    """Turn an optional age into the time that lies so far back."""
    return None if age_s is None else time.time() - age_s


def positive(text: str) -> int:
    digits = text.lstrip("0")
    if not digits.isdecimal() or len(digits) > _MOST_DIGITS or int(digits) == 0:
        raise ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(digits)
