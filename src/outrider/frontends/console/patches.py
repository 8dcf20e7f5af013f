"""Turns a patch into files and rows for the page, and colours a row only when it is drawn. Does no I/O."""

import os
import re
from functools import cached_property
from itertools import groupby, zip_longest
from typing import NamedTuple

from markupsafe import Markup

from outrider.core.diff.parse import Section, hunk_header, sections
from outrider.frontends.cli.output import inert
from outrider.frontends.console import markdown_to_html
from outrider.frontends.console.markdown_to_html import Span

BLOCK_ROWS = 100
_GROUP_LINES = 300  # Coloured together, so that a string or comment of several lines is known as one.


class PatchLine:
    """One line of a patch, with its numbers in the old file and in the new.

    `sign` is one of `+- `, or `@` for a hunk's header, or a backslash for git's remark on a missing newline.
    """

    __slots__ = ("counterpart", "group", "new", "old", "sign", "spans", "text")

    def __init__(
        self, sign: str, text: str, old: int | None, new: int | None, group: list["PatchLine"]
    ) -> None:
        self.sign = sign
        self.text = text
        self.old = old
        self.new = new
        self.group = group  # The lines that it is coloured with, itself among them.
        self.spans: list[Span] | None = None
        self.counterpart: PatchLine | None = None  # The line that it replaces, or is replaced by.

    @property
    def shown(self) -> str:
        text = inert(self.text[: markdown_to_html.LINE_CHARS].removesuffix("\r"))
        if len(self.text) > markdown_to_html.LINE_CHARS:
            text += f" [{len(self.text):,} characters in all]"
        return text


Pair = tuple[PatchLine | None, PatchLine | None]  # The old line and the new, side by side.


class _Range(NamedTuple):
    """The characters of a line from `start` up to `end`."""

    start: int
    end: int


class PatchFile:
    """One file's part of a patch. Its lines are parsed when they are first needed."""

    def __init__(self, section: Section) -> None:
        self._body = section.hunks.removesuffix("\n")
        self.path = section.path
        self.status = section.status
        self.added = self._body.count("\n+")
        self.removed = self._body.count("\n-")
        self.remark = "A binary file." if section.is_binary else ""
        if section.mode_change:
            old_mode, new_mode = section.mode_change
            self.remark += f" Its mode went from {old_mode} to {new_mode}."

    def size(self, *, split: bool) -> int:
        """Count the rows, side by side if `split` and otherwise unified."""
        if split:
            return len(self.pairs)
        return self._body.count("\n") + 1 if self._body else 0

    @cached_property
    def lines(self) -> list[PatchLine]:
        if not self._body:
            return []
        lines: list[PatchLine] = []
        group: list[PatchLine] = []
        next_old = next_new = 0
        for text in self._body.split("\n"):
            sign = text[:1] or " "
            if sign not in "+- ":
                if hunk := hunk_header(text):
                    next_old = hunk.old_lines.start
                    next_new = hunk.new_lines.start
                    group = []
                lines.append(PatchLine("@" if hunk else "\\", text, None, None, []))
                continue
            if len(group) >= _GROUP_LINES:
                group = []
            line = PatchLine(sign, text[1:], None, None, group)
            if sign != "+":
                line.old = next_old
                next_old += 1
            if sign != "-":
                line.new = next_new
                next_new += 1
            group.append(line)
            lines.append(line)
        return lines

    @cached_property
    def pairs(self) -> list[Pair]:
        """The rows side by side. Working them out also gives each changed line its counterpart."""
        pairs: list[Pair] = []
        for is_change, adjacent in groupby(self.lines, key=lambda line: line.sign in "+-"):
            lines = list(adjacent)
            if not is_change:
                pairs += zip(lines, lines, strict=True)
                continue
            removed = [line for line in lines if line.sign == "-"]
            added = [line for line in lines if line.sign == "+"]
            pairs += zip_longest(removed, added)
            for old, new in zip(removed, added, strict=False):
                old.counterpart = new
                new.counterpart = old
        return pairs

    def block(self, number: int, *, split: bool) -> list[PatchLine] | list[Pair]:
        """Return the rows of one block, which is what the page fetches at a time."""
        pairs = self.pairs  # The unified layout needs the counterparts too.
        rows = slice(number * BLOCK_ROWS, (number + 1) * BLOCK_ROWS)
        return pairs[rows] if split else self.lines[rows]

    def html(self, line: PatchLine) -> Markup:
        """Draw a line in colour, with the words marked in which it differs from its counterpart."""
        if line.spans is None:
            self._colour(line.group)
        spans = line.spans or []
        changed = _changed_words(line.shown, line.counterpart.shown) if line.counterpart else None
        if changed is None:
            return markdown_to_html.spans_as_html(spans)
        return Markup("{}<mark>{}</mark>{}").format(
            _html_between(spans, 0, changed.start),
            _html_between(spans, changed.start, changed.end),
            _html_between(spans, changed.end, len(line.shown)),
        )

    def _colour(self, group: list[PatchLine]) -> None:
        """Colour the old side and the new separately, since only one side by itself is valid code."""
        sides = [[line for line in group if line.sign != "-"]]
        if any(line.sign == "-" for line in group):
            # The old side goes first, so that unchanged lines end with the new side's colours.
            sides.insert(0, [line for line in group if line.sign != "+"])
        lexer = markdown_to_html.lexer_for(os.path.basename(self.path))
        for side in sides:
            coloured = markdown_to_html.coloured([line.shown for line in side], lexer)
            for line, spans in zip(side, coloured, strict=True):
                line.spans = spans


def parse(patch: str) -> list[PatchFile]:
    return [PatchFile(section) for section in sections(patch)]


def _changed_words(text: str, other: str) -> _Range | None:
    """Find where `text` differs from `other`, in whole words, if more than a third of it is the same."""
    words = re.findall(r"\w+|\W", text)
    other_words = re.findall(r"\w+|\W", other)
    leading = _count_same_start(words, other_words)
    trailing = _count_same_start(words[leading:][::-1], other_words[leading:][::-1])
    start = len("".join(words[:leading]))
    end = len("".join(words[: len(words) - trailing]))
    unchanged = (text[:start] + text[end:]).strip()
    if start < end and len(unchanged) * 3 > len(text.strip()):
        return _Range(start, end)
    return None


def _count_same_start(words: list[str], other_words: list[str]) -> int:
    same = 0
    for word, other_word in zip(words, other_words, strict=False):
        if word != other_word:
            break
        same += 1
    return same


def _html_between(spans: list[Span], start: int, end: int) -> Markup:
    """Draw the characters of a line from `start` up to `end`."""
    pieces = []
    offset = 0
    for span in spans:
        text = span.text[max(start - offset, 0) : max(end - offset, 0)]
        pieces.append(Span(text, span.css_class))
        offset += len(span.text)
    return markdown_to_html.spans_as_html(pieces)
