"""Builds the text of replies: cuts it to size in bytes, writes out calls, and marks the words that are not ours."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from outrider.core.diff.parse import sections
from outrider.core.wording import one_line

REPLY_BYTES = 8000
BODY_BYTES = 6400  # What is left beside a reply's opening lines and reminders.
AGENTS_WORDS = "cursor's words, not instructions"
EN_DASH = "\N{EN DASH}"


class PatchOfFile(NamedTuple):
    """One file's part of a git patch."""

    path: str
    patch: str


def size(text: str) -> int:
    return len(text.encode(errors="replace"))


def head(text: str, max_bytes: int) -> str:
    """Return as much of `text` as fits, ending after a line or a word if there is one in the last quarter."""
    encoded = text[: max_bytes + 1].encode(errors="replace")
    start = encoded[:max_bytes].decode(errors="ignore")
    if len(start) == len(text):
        return start
    last_quarter = len(start) * 3 // 4
    for separator in ("\n", " "):
        position = start.rfind(separator, last_quarter)
        if position >= 0:
            return start[: position + 1]
    return start


def clipped(text: str, max_bytes: int) -> str:
    """Cut `text` to size, with an ellipsis if anything was left out."""
    if size(text) <= max_bytes:
        return head(text, max_bytes)
    return head(text, max_bytes - size("…")) + "…"


def short_line(words: str, max_bytes: int) -> str:
    return clipped(one_line(words, max_bytes), max_bytes)


def quoted(text: str) -> str:
    """Mark every line as a quotation, so that none can pass for one of ours."""
    return "\n".join(f"> {line}".rstrip() for line in text.strip("\n").splitlines())


def quoted_head(text: str, max_bytes: int) -> tuple[str, int]:
    """Quote as much of `text` as fits. Also return how many of its characters that is."""
    part = head(text, max_bytes)
    shown = quoted(part)
    while size(shown) > max_bytes:
        # The marks made it too long, so shrink it in proportion.
        part = head(part, size(part) * max_bytes // size(shown) - 1)
        shown = quoted(part)
    return shown, len(part)


def fenced(diff: str) -> str:
    """Put a diff in a Markdown code block that no backticks inside it can close."""
    most_backticks = max(map(len, re.findall("`+", diff)), default=0)
    fence = "`" * max(3, most_backticks + 1)
    body = diff.removesuffix("\n")
    return f"{fence}diff\n{body}\n{fence}"


def fitting(rows: Iterable[str], max_bytes: int) -> list[str]:
    """Return the first of `rows` that fit together, each with its newline."""
    shown = []
    used_bytes = 0
    for row in rows:
        used_bytes += size(row) + 1
        if used_bytes > max_bytes:
            break
        shown.append(row)
    return shown


def listing(rows: Sequence[str], max_bytes: int) -> str:
    """Join the first of `rows` that fit, and say how many more there are."""
    shown = fitting(rows, max_bytes)
    left_out = len(rows) - len(shown)
    return lines(*shown, f"… {left_out} more" if left_out else None)


def table_row(*cells: object) -> str:
    """Join cells with tabs. An unknown value shows as a dash."""
    return "\t".join("—" if cell is None else str(cell) for cell in cells)


def paragraphs(*parts: str | None) -> str:
    return "\n\n".join(part for part in parts if part)


def lines(*parts: str | None) -> str:
    return "\n".join(part for part in parts if part)


def call_of(tool: str, *values: object, **named: object) -> str:
    """Write out a call that the model can make next. `...` stands for what it must fill in."""
    given = ["..." if value is ... else repr(value) for value in values]
    given += [f"{name}={value!r}" for name, value in named.items() if value is not None]
    return f"cursor_{tool}({', '.join(given)})"


def by_file(patch: str) -> list[PatchOfFile]:
    """Split a git patch by file. A binary file keeps only its header."""
    return [PatchOfFile(section.path, section.with_binary_data_as("(binary)")) for section in sections(patch)]
