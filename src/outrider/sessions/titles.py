"""Checks, compares and invents the titles of sessions. A title is one line in any script; letter case is ignored."""

import unicodedata
from collections.abc import Callable

from outrider.core.errors import UsageError
from outrider.core.limits import TITLE_CHARS

_ROOM_FOR_A_NUMBER = 8


def fold(title: str) -> str:
    """Return the form in which titles are compared."""
    normalized = unicodedata.normalize("NFKC", " ".join(title.split()))
    return unicodedata.normalize("NFKC", normalized.casefold())


def checked(title: str) -> str:
    """Return the title with its spaces tidied, or raise if it cannot be one."""
    title = unicodedata.normalize("NFC", " ".join(title.split()))
    if not title:
        raise UsageError("The title is empty.", "Give a few words, or leave the title out.")
    if len(title) > TITLE_CHARS:
        raise UsageError(f"The title has {len(title)} characters.", f"Shorten it to {TITLE_CHARS} or fewer.")
    if any(map(_is_control, title)):
        raise UsageError("The title holds a control character.", "Use only text.")
    return title


def invented(text: str, taken: Callable[[str], set[str]]) -> str:
    """Make a free title of the first words of `text`. `taken` gives the folded titles that start with a prefix."""
    words = "".join(" " if _is_control(char) else char for char in _first_line(text)).split()
    line = unicodedata.normalize("NFC", " ".join(words))
    stem = checked(_shortened(line) or "Untitled")
    used = taken(stem)
    title = stem
    number = 1
    while fold(title) in used:
        number += 1
        title = f"{stem} {number}"
    return title


def _first_line(text: str) -> str:
    """Return the first line that has words, less the Markdown before them."""
    for line in text.splitlines():
        words = line.lstrip("-#*> \t")
        if words.strip():
            return words
    return ""


def _is_control(char: str) -> bool:
    return unicodedata.category(char) == "Cc"


def _shortened(line: str) -> str:
    """Cut a long line, at a space if its second half has one."""
    room = TITLE_CHARS - _ROOM_FOR_A_NUMBER
    if len(line) <= room:
        return line
    space = line.rfind(" ", room // 2, room + 1)
    return line[: space if space > 0 else room]
