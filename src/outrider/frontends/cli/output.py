"""What commands print and return. Data goes to stdout, all else to stderr, and text stays text."""

from __future__ import annotations

import json
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import TextIO

OK = 0
FAILED = 1
USAGE = 2
TIMED_OUT = 3
CANCELLED = 4
REFUSED = 5
INTERRUPTED = 130

_NARROWEST = 12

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
    """`text` with nothing in it that a terminal would act on, bar newlines and tabs."""
    return text if text.isprintable() else text.replace("\r\n", "\n").translate(_VISIBLE)


def say(text: str) -> None:
    """A line of data."""
    write(sys.stdout, inert(text) + "\n")


def tell(text: str) -> None:
    """A line about the command itself."""
    sys.stdout.flush()
    write(sys.stderr, inert(text) + "\n")


def emit(value: object) -> None:
    """A line of JSON."""
    sys.stdout.write(json.dumps(value) + "\n")


def write(stream: TextIO, text: str) -> None:
    stream.write(encodable(text, stream))


def encodable(text: str, stream: TextIO) -> str:
    return text.encode(stream.encoding, "backslashreplace").decode(stream.encoding)


def table(rows: Sequence[Sequence[str]], elastic: Sequence[int] = ()) -> None:
    """On a terminal that is too narrow, the `elastic` columns give way, the widest first."""
    if elastic and sys.stdout.isatty() and (room := os.get_terminal_size().columns):
        rows = [list(map(inert, row)) for row in rows]
        widths = [max(map(_width, column)) for column in zip(*rows, strict=True)]
        for _ in range(sum(widths) + 2 * len(widths) - 2 - room):
            widest = max(elastic, key=widths.__getitem__)
            widths[widest] -= widths[widest] > _NARROWEST
        rows = [list(map(_clipped, row, widths)) for row in rows]
    say(columns(rows))


def _clipped(text: str, width: int) -> str:
    """A path keeps its end, and other text its start."""
    if _width(text) <= width:
        return text
    step = -1 if text.startswith(("/", "https://")) else 1
    kept = text[::step][: width - 1]
    while _width(kept) >= width:
        kept = kept[:-1]
    return f"…{kept[::-1]}" if step < 0 else f"{kept}…"


def columns(rows: Sequence[Sequence[str]]) -> str:
    """Lines whose columns line up, in any script."""
    cells = [[(text, _width(text)) for text in map(inert, row)] for row in rows]
    widths = [max(width for _, width in column) for column in zip(*cells, strict=True)]
    padded = (
        (text + " " * (most - width) for (text, width), most in zip(row, widths, strict=True))
        for row in cells
    )
    return "\n".join("  ".join(row).rstrip() for row in padded)


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)
