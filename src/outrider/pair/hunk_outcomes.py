"""Tells from a file's text what became of each hunk. It needs only the patch, whichever tool sent it."""

from __future__ import annotations

from bisect import bisect_left
from functools import cached_property
from io import StringIO

TYPE_CHECKING = False
if TYPE_CHECKING:
    from outrider.core.diff.parse import Hunk

LANDED, DECLINED, ALTERED = "landed", "declined", "altered"
ENDINGS = "altered in its line endings"

# Lines of context to match before and after the change, as patch(1) loosens them.
_CONTEXTS = ((3, 3), (2, 2), (1, 1), (3, 0), (0, 3))
_NEAREST = 64
# Stands for either end of the file. No line holds it.
_EDGE = "\n."


def judge(hunks: list[Hunk], text: str) -> tuple[list[str], str]:
    """Each hunk's verdict, and `text` with those that landed taken back, in which to judge earlier diffs."""
    lines = StringIO(text, newline="\n").readlines()
    finder = _Finder(lines)
    verdicts, earlier = [], []
    done = shift = 0
    for hunk in hunks:
        verdict, at = finder.locate(hunk, hunk.old_index + shift)
        length = len(hunk.new if verdict == LANDED else hunk.old)
        if verdict != ALTERED:
            shift = at + length - hunk.old_index - len(hunk.old)
        if verdict == LANDED:
            start, end = at + hunk.context_before, at + length - hunk.context_after
            if start >= done:
                earlier += (
                    lines[done:start] + hunk.old[hunk.context_before : len(hunk.old) - hunk.context_after]
                )
                done = end
            verdict = _by_endings(hunk, lines[start:end], lines[max(start - 1, 0) : end + 1])
        verdicts.append(verdict)
    return verdicts, "".join(earlier + lines[done:])


def _by_endings(hunk: Hunk, found: list[str], around: list[str]) -> str:
    old, new = (side[hunk.context_before : len(side) - hunk.context_after] for side in (hunk.old, hunk.new))
    # Under core.autocrlf, cursor-pair's patch has no CR at all, and the file's own endings are right.
    stripped = not any("\r" in line for line in hunk.old + hunk.new)
    all_crlf = all(line.endswith("\r\n") for line in around if line.endswith("\n"))
    if stripped and all_crlf:
        found = [line.replace("\r\n", "\n") for line in found]
    return LANDED if found == new else DECLINED if found == old else ENDINGS


def _bare(lines: list[str]) -> list[str]:
    return [line.rstrip("\r\n").removeprefix("\ufeff") for line in lines]


class _Finder:
    def __init__(self, lines: list[str]) -> None:
        self._lines = [_EDGE, *lines, _EDGE]

    def locate(self, hunk: Hunk, expected: int) -> tuple[str, int]:
        """Which side of the hunk the file has, and the line at which that starts."""
        # Context runs short only where the file ends, unless the patch has none at all.
        usual = 3 if hunk.context_before or hunk.context_after or hunk.old_index <= 0 else 0
        opening = [_EDGE] * (hunk.context_before < usual and hunk.old_index <= 0)
        closing = [_EDGE] * (hunk.context_after < usual)
        sides = {LANDED: hunk.new, DECLINED: hunk.old}
        for lead, trail in _CONTEXTS:
            skip_lead = max(0, len(opening) + hunk.context_before - lead)
            skip_trail = max(0, len(closing) + hunk.context_after - trail)
            offset, blocks = 1 + skip_lead - len(opening), {}
            for verdict, side in sides.items():
                changed = _bare(side[hunk.context_before : len(side) - hunk.context_after])
                if (lead and trail) or any(map(str.strip, changed)):  # one side's context proves nothing
                    block = [*opening, *_bare(side), *closing]
                    blocks[verdict] = block[skip_lead : len(block) - skip_trail]
            if found := self._nearest(blocks, expected + offset):
                return found[0], found[1] - offset
        return ALTERED, expected

    def _nearest(self, blocks: dict[str, list[str]], expected: int) -> tuple[str, int] | None:
        """Which block is nearest, and where. Of two as near, the longer."""
        longest_first = sorted(blocks.items(), key=lambda item: -len(item[1]))
        for verdict, block in longest_first:
            if self._has(block, expected):
                return verdict, expected
        near = [(verdict, at) for verdict, block in longest_first for at in self._starts(block, expected)]
        near.sort(key=lambda place: abs(place[1] - expected))
        return next(((verdict, at) for verdict, at in near if self._has(blocks[verdict], at)), None)

    def _has(self, block: list[str], at: int) -> bool:
        return not block or (at >= 0 and _bare(self._lines[at : at + len(block)]) == block)

    def _starts(self, block: list[str], expected: int) -> list[int]:
        """Where the block could be, going by its rarest line."""
        rarest = min(range(len(block)), key=lambda i: len(self._places.get(block[i], ())))
        places = self._places.get(block[rarest], [])
        middle = bisect_left(places, expected + rarest)
        return [place - rarest for place in places[max(0, middle - _NEAREST) : middle + _NEAREST]]

    @cached_property
    def _places(self) -> dict[str, list[int]]:
        """Needed only for a hunk that has moved."""
        places: dict[str, list[int]] = {}
        for place, line in enumerate(_bare(self._lines)):
            places.setdefault(line, []).append(place)
        return places
