"""Changing a pull request's description in places, so that all else in it stays as its author wrote it."""

from collections.abc import Callable, Iterable
from itertools import groupby

from outrider.core.wording import one_line
from outrider.pipeline.answers import Replacement


def replaced(description: str, replacements: Iterable[Replacement]) -> str:
    """Raises ValueError, in words for the agent, unless each names exactly one place."""
    text = _with_plain_line_ends(description)
    for each in replacements:
        old = _with_plain_line_ends(each.old)
        if (times := text.count(old)) != 1:
            raise ValueError(
                f"{one_line(old, 80)!r} must be in the description once, and is there {times} times"
            )
        text = text.replace(old, _with_plain_line_ends(each.new))
    return text


def reworded(description: str, replacements: Iterable[Replacement], made_fit: Callable[[str], str]) -> str:
    """Only the new lines go through `made_fit`, so the closing line, mentions and pictures keep working."""
    before = _with_plain_line_ends(description)
    after = replaced(description, replacements)
    if after == before:
        return description
    old_lines = set(before.split("\n")) - {""}
    pieces = []
    for is_old, lines in groupby(after.split("\n"), key=old_lines.__contains__):
        text = "\n".join(lines)
        pieces.append(text if is_old else made_fit(text))
    return "\n".join(pieces)


def _with_plain_line_ends(text: str) -> str:
    return text.replace("\r\n", "\n")
