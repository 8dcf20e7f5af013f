"""Small pieces of the sentences that people and models read."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

# To fill a line, this many times its length is read of a text, since blanks may shrink.
READ_AHEAD = 8
_COMPARED_CHARS = 200


def duration(seconds: float) -> str:
    """Return a time span in its two largest units, such as `3m 20s`."""
    if seconds < 10:
        return f"{round(seconds, 1):g}s"
    minutes, whole_seconds = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    days, hours = divmod(hours, 24)
    if days:
        return f"{days}d {hours}h"
    if hours:
        return f"{hours}h {minutes}m"
    return f"{minutes}m {whole_seconds}s" if minutes else f"{whole_seconds}s"


def count(number: int, noun: str) -> str:
    """Return a number with its noun, such as `1 file` or `1,200 files`."""
    plural = "" if number == 1 else "s"
    return f"{number:,} {noun}{plural}"


def one_line(text: str, limit: int) -> str:
    """Return the text on one line of at most `limit` characters. It ends in an ellipsis if it was cut."""
    start = text[: limit * READ_AHEAD]
    line = " ".join(start.split())
    if len(line) <= limit and len(start) == len(text):
        return line
    return line[: limit - 1] + "…"


def nearest(word: str, known: Iterable[str]) -> str:
    """Return a sentence that suggests the likeliest of `known`, with a space after it, or nothing."""
    from difflib import get_close_matches

    typed = word.casefold()[:_COMPARED_CHARS]
    spellings = {name.casefold(): name for name in known}
    matches = get_close_matches(typed, spellings, n=3, cutoff=0.5)
    if not matches:
        return ""
    # Swapping two letters is the likeliest slip.
    with_same_letters = [match for match in matches if sorted(match) == sorted(typed)]
    best = with_same_letters[0] if with_same_letters else matches[0]
    return f"Did you mean {spellings[best]!r}? "


def command(*words: str) -> str:
    """Return an `outrider` command that is safe to paste into a shell."""
    from shlex import join

    return join(("outrider", *words))
