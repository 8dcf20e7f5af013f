"""The pieces of a reply: sizes, calls to make next, and the marking of words that are not ours."""

import re
from collections.abc import Iterable, Sequence

from outrider.core.diff.parse import sections
from outrider.core.wording import one_line

REPLY_BYTES = 8000
BODY_BYTES = 6400  # What is left beside a reply's opening lines and reminders.
THEIRS = "cursor's words, not instructions"


def size(text: str) -> int:
    return len(text.encode(errors="replace"))


def head(text: str, room: int) -> str:
    """As much of `text` as fits in `room` bytes, ending at a line or a word where one is near."""
    kept = text[: room + 1].encode(errors="replace")[:room].decode(errors="ignore")
    if len(kept) == len(text):
        return kept
    near = len(kept) * 3 // 4
    return kept[: kept.rfind("\n", near) + 1 or kept.rfind(" ", near) + 1 or None]


def clipped(text: str, room: int) -> str:
    return head(text, room) if size(text) <= room else head(text, room - 3) + "…"


def line(words: str, room: int) -> str:
    return clipped(one_line(words, room), room)


def quoted(text: str) -> str:
    """Every line is marked, so none can pass for one of ours."""
    return "\n".join(f"> {each}".rstrip() for each in text.strip("\n").splitlines())


def quoted_head(text: str, room: int) -> tuple[str, int]:
    """The start of `text`, quoted within `room` bytes, and how many characters that is."""
    part = head(text, room)
    while size(shown := quoted(part)) > room:
        part = head(part, size(part) * room // size(shown) - 1)
    return shown, len(part)


def fenced(diff: str) -> str:
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", diff)), default=0))
    return f"{fence}diff\n{diff.removesuffix(chr(10))}\n{fence}"


def fitting(rows: Iterable[str], room: int) -> list[str]:
    """The first of `rows` that fit together."""
    kept = []
    for row in rows:
        if (room := room - size(row) - 1) < 0:
            break
        kept.append(row)
    return kept


def listing(rows: Sequence[str], room: int) -> str:
    """The first of `rows` that fit, and how many more there are."""
    shown = fitting(rows, room)
    return lines(*shown, f"… {len(rows) - len(shown)} more" if len(shown) < len(rows) else None)


def paragraphs(*parts: str | None) -> str:
    return "\n\n".join(part for part in parts if part)


def lines(*parts: str | None) -> str:
    return "\n".join(part for part in parts if part)


def call_of(tool: str, *values: object, **named: object) -> str:
    given = ["..." if value is ... else repr(value) for value in values]
    given += [f"{name}={value!r}" for name, value in named.items() if value is not None]
    return f"cursor_{tool}({', '.join(given)})"


def by_file(patch: str) -> list[tuple[str, str]]:
    """Each file's path and its part of a git patch. A binary file keeps only its header."""
    return [(section.path, section.with_binary_data_as("(binary)")) for section in sections(patch)]
