"""Tables whose columns line up, whatever the script of their text and the width of the terminal."""

from __future__ import annotations

import os
import sys

from outrider.frontends.cli.output import inert, print_line

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    Rows = Sequence[Sequence[str]]

_GAP = "  "
_NARROWEST_COLUMN = 12


def print_table(rows: Rows, elastic: Sequence[int] = ()) -> None:
    """Print a table. On a terminal that is too narrow, the columns numbered in `elastic` are clipped."""
    if elastic and sys.stdout.isatty():
        rows = _fitted(rows, elastic, os.get_terminal_size().columns)
    print_line(format_table(rows))


def format_table(rows: Rows) -> str:
    cells = _inert_rows(rows)
    widths = _column_widths(cells)
    lines = [_GAP.join(map(_padded, row, widths)).rstrip() for row in cells]
    return "\n".join(lines)


def _fitted(rows: Rows, elastic: Sequence[int], terminal_width: int) -> Rows:
    """Narrow the elastic columns, the widest first, until the rows fit."""
    if not terminal_width:  # Some terminals do not know their size.
        return rows
    cells = _inert_rows(rows)
    widths = _column_widths(cells)
    excess = sum(widths) + len(_GAP) * (len(widths) - 1) - terminal_width
    for _ in range(excess):
        widest = max(elastic, key=widths.__getitem__)
        if widths[widest] > _NARROWEST_COLUMN:
            widths[widest] -= 1
    return [list(map(_clipped, row, widths)) for row in cells]


def _inert_rows(rows: Rows) -> Rows:
    return [list(map(inert, row)) for row in rows]


def _column_widths(rows: Rows) -> list[int]:
    return [max(map(_width, column)) for column in zip(*rows, strict=True)]


def _padded(text: str, width: int) -> str:
    return text + " " * (width - _width(text))


def _clipped(text: str, width: int) -> str:
    """Shorten `text` to `width`. A path keeps its end, and other text its start."""
    if _width(text) <= width:
        return text
    if text.startswith(("/", "https://")):
        return "…" + _start(text[::-1], width - 1)[::-1]
    return _start(text, width - 1) + "…"


def _start(text: str, width: int) -> str:
    start = text[:width]
    while _width(start) > width:
        start = start[:-1]
    return start


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)
