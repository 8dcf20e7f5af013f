"""Finds out from a file's text what became of each hunk. It needs only the patch, whichever tool sent it.

A hunk has landed if the file has its new side, and was declined if the file has its old side. With neither,
it was altered. The user may have edited nearby, so each side is looked for with less and less context.
"""

from __future__ import annotations

from bisect import bisect_left
from functools import cached_property
from io import StringIO

TYPE_CHECKING = False
if TYPE_CHECKING:
    from outrider.core.diff.parse import Hunk

LANDED = "landed"
DECLINED = "declined"
ALTERED = "altered"
ALTERED_ENDINGS = "altered in its line endings"

_USUAL_CONTEXT = 3
# Lines of context to match before and after the change, in the order in which patch(1) loosens them.
_CONTEXTS = ((3, 3), (2, 2), (1, 1), (3, 0), (0, 3))
_PLACES_TRIED = 64  # For a hunk that has moved, on either side of where it was expected.
_EDGE = "\n."  # Stands for either end of the file. No line holds it.


def find_outcomes(hunks: list[Hunk], text: str) -> tuple[list[str], str]:
    """Each hunk's outcome, and `text` without the hunks that landed, in which to look for earlier diffs."""
    lines = StringIO(text, newline="\n").readlines()
    finder = _HunkFinder(lines)
    outcomes = []
    earlier_lines = []
    copied_to = 0  # The lines before this index are in `earlier_lines`.
    shift = 0  # How far the last hunk's end is from where the old file had it.
    for hunk in hunks:
        outcome, index = finder.locate(hunk, hunk.old_index + shift)
        length = len(hunk.new if outcome == LANDED else hunk.old)
        if outcome != ALTERED:
            shift = (index + length) - (hunk.old_index + len(hunk.old))
        if outcome == LANDED:
            start = index + hunk.context_before
            end = index + length - hunk.context_after
            if start >= copied_to:
                earlier_lines += lines[copied_to:start] + _without_context(hunk, hunk.old)
                copied_to = end
            with_neighbours = lines[max(start - 1, 0) : end + 1]
            outcome = _outcome_by_endings(hunk, lines[start:end], with_neighbours)
        outcomes.append(outcome)
    return outcomes, "".join(earlier_lines + lines[copied_to:])


def _without_context(hunk: Hunk, side: list[str]) -> list[str]:
    return side[hunk.context_before : len(side) - hunk.context_after]


def _outcome_by_endings(hunk: Hunk, found: list[str], with_neighbours: list[str]) -> str:
    """The outcome of a hunk whose new lines were found, now that their endings are compared too."""
    # Under core.autocrlf, cursor-pair's patch has no CR at all, and the file's own endings are right.
    patch_lacks_cr = not any("\r" in line for line in hunk.old + hunk.new)
    file_has_crlf = all(line.endswith("\r\n") for line in with_neighbours if line.endswith("\n"))
    if patch_lacks_cr and file_has_crlf:
        found = [line.replace("\r\n", "\n") for line in found]
    if found == _without_context(hunk, hunk.new):
        return LANDED
    if found == _without_context(hunk, hunk.old):
        return DECLINED
    return ALTERED_ENDINGS


def _bare(lines: list[str]) -> list[str]:
    """The lines without their endings and a BOM."""
    return [line.rstrip("\r\n").removeprefix("\ufeff") for line in lines]


class _HunkFinder:
    """Looks for the sides of hunks in one file. A block is a side's bare lines, with some of their context."""

    def __init__(self, lines: list[str]) -> None:
        self._lines = [_EDGE, *lines, _EDGE]

    def locate(self, hunk: Hunk, expected: int) -> tuple[str, int]:
        """The outcome by which side of the hunk the file has, and the index at which that side starts."""
        opening, closing = _file_edges(hunk)
        for wanted_before, wanted_after in _CONTEXTS:
            skipped_before = max(0, len(opening) + hunk.context_before - wanted_before)
            skipped_after = max(0, len(closing) + hunk.context_after - wanted_after)
            blocks = {}
            for outcome, side in ((LANDED, hunk.new), (DECLINED, hunk.old)):
                # Context on one side proves nothing, unless the change has text of its own.
                if (wanted_before and wanted_after) or any(
                    map(str.strip, _bare(_without_context(hunk, side)))
                ):
                    block = [*opening, *_bare(side), *closing]
                    blocks[outcome] = block[skipped_before : len(block) - skipped_after]
            # From the hunk's index in the file to the block's in `self._lines`, which starts with an edge.
            offset = 1 + skipped_before - len(opening)
            if found := self._nearest(blocks, expected + offset):
                outcome, index = found
                return outcome, index - offset
        return ALTERED, expected

    def _nearest(self, blocks: dict[str, list[str]], expected: int) -> tuple[str, int] | None:
        """The outcome and the index of the block that is nearest. Of two that are as near, the longer wins."""
        longest_first = sorted(blocks, key=lambda outcome: -len(blocks[outcome]))
        for outcome in longest_first:
            if self._has(blocks[outcome], expected):
                return outcome, expected
        candidates = []
        for outcome in longest_first:
            candidates += [(outcome, index) for index in self._possible_starts(blocks[outcome], expected)]
        candidates.sort(key=lambda candidate: abs(candidate[1] - expected))
        for outcome, index in candidates:
            if self._has(blocks[outcome], index):
                return outcome, index
        return None

    def _has(self, block: list[str], index: int) -> bool:
        return not block or (index >= 0 and _bare(self._lines[index : index + len(block)]) == block)

    def _possible_starts(self, block: list[str], expected: int) -> list[int]:
        """Where the block could be, going by its rarest line."""
        rarest = min(range(len(block)), key=lambda offset: len(self._indexes.get(block[offset], ())))
        indexes = self._indexes.get(block[rarest], [])
        middle = bisect_left(indexes, expected + rarest)
        nearby = indexes[max(0, middle - _PLACES_TRIED) : middle + _PLACES_TRIED]
        return [index - rarest for index in nearby]

    @cached_property
    def _indexes(self) -> dict[str, list[int]]:
        """Where the file has each line. This is needed only for a hunk that has moved."""
        indexes: dict[str, list[int]] = {}
        for index, line in enumerate(_bare(self._lines)):
            indexes.setdefault(line, []).append(index)
        return indexes


def _file_edges(hunk: Hunk) -> tuple[list[str], list[str]]:
    """The edge to put before the hunk, and the one to put after it, where it touches an end of the file.

    Context runs short only where the file ends, unless the patch has no context at all.
    """
    is_at_start = hunk.old_index <= 0
    if not (hunk.context_before or hunk.context_after or is_at_start):
        return [], []
    opening = [_EDGE] if is_at_start and hunk.context_before < _USUAL_CONTEXT else []
    closing = [_EDGE] if hunk.context_after < _USUAL_CONTEXT else []
    return opening, closing
