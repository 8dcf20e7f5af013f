"""A patch as files and rows, coloured only where someone looks. No I/O."""

import os
import re
from functools import cached_property
from itertools import groupby, takewhile, zip_longest

from markupsafe import Markup

from outrider.core.diff.parse import Section, hunk_header, sections
from outrider.frontends.cli.output import inert
from outrider.frontends.console import markup
from outrider.frontends.console.markup import Span

BLOCK_ROWS = 100
_PASSAGE_LINES = 300  # Coloured together, so that a string or comment of several lines is known as one.


class PatchLine:
    """`sign` is one of `+- `, or `@` for a hunk's head, or a backslash for git's remark on a missing newline."""

    __slots__ = ("new", "old", "passage", "sign", "spans", "text", "twin")

    def __init__(
        self, sign: str, text: str, old: int | None, new: int | None, passage: list["PatchLine"]
    ) -> None:
        self.sign, self.text, self.old, self.new, self.passage = sign, text, old, new, passage
        self.spans: list[Span] | None = None
        self.twin: PatchLine | None = None  # What it replaces, or is replaced by.

    @property
    def shown(self) -> str:
        text = inert(self.text[: markup.LINE_CHARS].removesuffix("\r"))
        return text + f" [{len(self.text):,} characters in all]" * (len(self.text) > markup.LINE_CHARS)


class PatchFile:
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
        return len(self.pairs) if split else self._body.count("\n") + bool(self._body)

    @cached_property
    def lines(self) -> list[PatchLine]:
        lines: list[PatchLine] = []
        passage: list[PatchLine] = []
        old = new = 0
        for text in self._body.split("\n") if self._body else ():
            sign = text[:1] or " "
            if sign not in "+- ":
                if hunk := hunk_header(text):
                    old = hunk.old_lines.start
                    new = hunk.new_lines.start
                    passage = []
                lines.append(PatchLine("@" if hunk else "\\", text, None, None, []))
                continue
            passage = passage if len(passage) < _PASSAGE_LINES else []
            line = PatchLine(
                sign, text[1:], None if sign == "+" else old, None if sign == "-" else new, passage
            )
            old, new = old + (sign != "+"), new + (sign != "-")
            passage.append(line)
            lines.append(line)
        return lines

    @cached_property
    def pairs(self) -> list[tuple[PatchLine | None, PatchLine | None]]:
        """The rows side by side."""
        pairs: list[tuple[PatchLine | None, PatchLine | None]] = []
        for changed, group in groupby(self.lines, key=lambda line: line.sign in "+-"):
            lines = list(group)
            if not changed:
                pairs += zip(lines, lines, strict=True)
                continue
            gone, come = ([line for line in lines if line.sign == sign] for sign in "-+")
            pairs += zip_longest(gone, come)
            for old, new in zip(gone, come, strict=False):
                old.twin, new.twin = new, old
        return pairs

    def block(
        self, number: int, *, split: bool
    ) -> list[PatchLine] | list[tuple[PatchLine | None, PatchLine | None]]:
        pairs, rows = self.pairs, slice(number * BLOCK_ROWS, (number + 1) * BLOCK_ROWS)
        return pairs[rows] if split else self.lines[rows]

    def html(self, line: PatchLine) -> Markup:
        if line.spans is None:
            lexer = markup.lexer_for(os.path.basename(self.path))
            for sign in "-+":
                side = [each for each in line.passage if each.sign in (sign, " ")]
                if sign == "+" or any(each.sign == sign for each in side):
                    coloured = markup.coloured([each.shown for each in side], lexer)
                    for each, spans in zip(side, coloured, strict=True):
                        each.spans = spans
        spans = line.spans or []
        if line.twin is None or not (changed := _changed(line.shown, line.twin.shown)):
            return markup.joined(spans)
        cuts = (0, changed[0]), changed, (changed[1], len(line.shown))
        return Markup("{}<mark>{}</mark>{}").format(*(markup.joined(_between(spans, *cut)) for cut in cuts))


def parse(patch: str) -> list[PatchFile]:
    return [PatchFile(section) for section in sections(patch)]


def _changed(text: str, other: str) -> tuple[int, int] | None:
    """Where `text` differs, in whole words, if most of it is the same."""
    ours, theirs = (re.findall(r"\w+|\W", each) for each in (text, other))
    head = _alike(ours, theirs)
    tail = _alike(ours[head:][::-1], theirs[head:][::-1])
    start, end = len("".join(ours[:head])), len("".join(ours[: len(ours) - tail]))
    kept = len((text[:start] + text[end:]).strip())
    return (start, end) if start < end and kept * 3 > len(text.strip()) else None


def _alike(ours: list[str], theirs: list[str]) -> int:
    return sum(takewhile(bool, map(str.__eq__, ours, theirs)))


def _between(spans: list[Span], start: int, end: int) -> list[Span]:
    cut, at = [], 0
    for text, name in spans:
        cut.append((text[max(start - at, 0) : max(end - at, 0)], name))
        at += len(text)
    return cut
