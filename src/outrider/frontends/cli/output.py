"""What commands print. Data goes to stdout and all else to stderr, and a terminal obeys none of it."""

from __future__ import annotations

import json
import sys

# What a terminal would obey: control characters, and the marks that reorder a line.
_ACTIVE = (
    *range(9),
    *range(11, 32),
    *range(127, 160),
    *range(0x202A, 0x202F),
    *range(0x2066, 0x206A),
    0x061C,
    0x200E,
    0x200F,
)
_VISIBLE = {code: f"\\x{code:02x}" if code < 256 else f"\\u{code:04x}" for code in _ACTIVE}


def inert(text: str) -> str:
    """Spell out whatever a terminal would act on in `text`, apart from newlines and tabs."""
    if text.isprintable():
        return text
    return text.replace("\r\n", "\n").translate(_VISIBLE)


def print_line(text: str) -> None:
    """Print a line of data on stdout."""
    sys.stdout.write(inert(text) + "\n")


def print_note(text: str) -> None:
    """Print a line about the command itself on stderr, after the data so far."""
    sys.stdout.flush()
    sys.stderr.write(inert(text) + "\n")


def print_json(value: object) -> None:
    """Print a line of JSON on stdout."""
    sys.stdout.write(json.dumps(value) + "\n")


def print_result(value: object, text: str, *, as_json: bool) -> None:
    """Print what a command did: `value` as JSON, or else `text`."""
    if as_json:
        print_json(value)
    else:
        print_line(text)
