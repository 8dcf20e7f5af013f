"""The hunks of a unified diff, in time that grows with the size of the file.

Myers's search gives the shortest diff, but is quadratic in the number of edits. So lines that only one side
has are set aside first; a search that runs long is split at the lines that each side has once; and when a
budget of steps is spent, what is still unmatched is shown as replaced. The diff is then longer than it need
be, and still exact.
"""

from __future__ import annotations

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator
from itertools import compress

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, AnyStr

_CONTEXT_LINES = 3
_EDITS_PER_SEARCH = 256
_SEARCH_STEPS = 1_000_000


class LineEdit:
    __slots__ = ("new_end", "new_start", "old_end", "old_start")

    def __init__(self, old_start: int, old_end: int, new_start: int, new_end: int) -> None:
        self.old_start, self.old_end = old_start, old_end
        self.new_start, self.new_end = new_start, new_end


def hunks(before: str, after: str) -> tuple[str, int, int]:
    """The hunks that turn `before` into `after`, and how many lines they add and remove."""
    old, new = _lines(before), _lines(after)
    edits = list(line_edits(old, new))
    text = "".join(part for hunk in _hunks(edits) for part in _render(hunk, old, new)) if edits else ""
    added = sum(edit.new_end - edit.new_start for edit in edits)
    return text, added, sum(edit.old_end - edit.old_start for edit in edits)


def _lines(text: str) -> list[str]:
    """Lines without their newline. An unfinished last line carries git's marker, so it equals no other."""
    lines = text.split("\n")
    if last := lines.pop():
        lines.append(last + "\n\\ No newline at end of file")
    return lines


def _hunks(edits: list[LineEdit]) -> Iterator[list[LineEdit]]:
    first = 0
    for i in range(1, len(edits)):
        if edits[i].old_start - edits[i - 1].old_end > 2 * _CONTEXT_LINES:
            yield edits[first:i]
            first = i
    yield edits[first:]


def _render(hunk: list[LineEdit], old: list[str], new: list[str]) -> Iterator[str]:
    first, last = hunk[0], hunk[-1]
    lead, trail = min(_CONTEXT_LINES, first.old_start), min(_CONTEXT_LINES, len(old) - last.old_end)
    at = first.old_start - lead
    yield f"@@ -{_span(at, last.old_end + trail)} +{_span(first.new_start - lead, last.new_end + trail)} @@\n"
    for edit in hunk:
        yield _marked(" ", old[at : edit.old_start])
        yield _marked("-", old[edit.old_start : edit.old_end])
        yield _marked("+", new[edit.new_start : edit.new_end])
        at = edit.old_end
    yield _marked(" ", old[at : at + trail])


def _span(start: int, end: int) -> str:
    count = end - start
    return str(end) if count == 1 else f"{start + 1 if count else start},{count}"


def _marked(sign: str, lines: list[str]) -> str:
    return sign + f"\n{sign}".join(lines) + "\n" if lines else ""


def line_edits(old: list[AnyStr], new: list[AnyStr]) -> Iterator[LineEdit]:
    """The ranges of `old` to replace with ranges of `new`, in order."""
    head = _run_length(old, new, 0, 0)
    old, new = old[head:], new[head:]
    tail = _run_length(old[::-1], new[::-1], 0, 0)
    del old[len(old) - tail :], new[len(new) - tail :]
    shared = set(old).intersection(new)
    in_new, in_old = (bytes(map(shared.__contains__, side)) for side in (old, new))
    matcher = _Matcher(list(compress(old, in_new)), list(compress(new, in_old)))
    matcher.match()
    old_kept, new_kept = _spread(matcher.old_kept, in_new), _spread(matcher.new_kept, in_old)
    x = y = 0
    while x < len(old) or y < len(new):
        x_end, y_end = _next(old_kept, 1, x), _next(new_kept, 1, y)
        if (x_end, y_end) != (x, y):
            yield LineEdit(head + x, head + x_end, head + y, head + y_end)
        same = 0
        while x_end + same < len(old) and old_kept[x_end + same] and new_kept[y_end + same]:
            same += 1
        x, y = x_end + same, y_end + same


def _spread(flags: bytearray, mask: bytes) -> bytes:
    """Undo `compress`: put the flags back where the mask is set."""
    if len(flags) == len(mask):
        return bytes(flags)
    remaining = iter(flags)
    return bytes(chosen and next(remaining) for chosen in mask)


def _next(flags: bytes, value: int, start: int) -> int:
    found = flags.find(value, start)
    return len(flags) if found < 0 else found


def _run_length(old: list[AnyStr], new: list[AnyStr], x: int, y: int) -> int:
    """How many lines are equal from `old[x]` and `new[y]` on. Slices keep long runs fast."""
    limit = min(len(old) - x, len(new) - y)
    length, stride = 0, 1
    while stride and length < limit:
        end = min(length + stride, limit)
        if old[x + length : x + end] == new[y + length : y + end]:
            length, stride = end, min(stride * 2, 4096)
        else:
            stride //= 2
    return length


class _Matcher:
    """Flags a common subsequence of two lists of lines."""

    def __init__(self, old: list[AnyStr], new: list[AnyStr]) -> None:
        self._old: list[Any] = old
        self._new: list[Any] = new
        self._steps_left = _SEARCH_STEPS + (len(old) + len(new)) // 8
        self.old_kept, self.new_kept = bytearray(len(old)), bytearray(len(new))

    def match(self) -> None:
        runs, x, y = self._search(self._old, self._new, 0, 0)
        if x == len(self._old) or y == len(self._new):
            for run in runs:
                self._keep(*run)
            return
        x = y = 0
        for anchor_x, anchor_y in _anchors(self._old, self._new):
            if x < anchor_x and y < anchor_y:
                self._match_gap(self._old[x:anchor_x], self._new[y:anchor_y], x, y)
            self.old_kept[anchor_x] = self.new_kept[anchor_y] = 1
            x, y = anchor_x + 1, anchor_y + 1
        self._match_gap(self._old[x:], self._new[y:], x, y)

    def _match_gap(self, old: list[AnyStr], new: list[AnyStr], old_offset: int, new_offset: int) -> None:
        if old == new:
            self._keep(old_offset, new_offset, len(old))
            return
        x = y = 0
        while x < len(old) and y < len(new) and self._steps_left > 0:
            runs, x, y = self._search(old, new, x, y)
            for run_x, run_y, length in runs:
                self._keep(old_offset + run_x, new_offset + run_y, length)

    def _keep(self, x: int, y: int, length: int) -> None:
        self.old_kept[x : x + length] = self.new_kept[y : y + length] = b"\1" * length

    def _search(
        self, old: list[AnyStr], new: list[AnyStr], x: int, y: int
    ) -> tuple[list[tuple[int, int, int]], int, int]:
        """Myers's search from (x, y), cut short if need be: the equal runs on its best path, and its end."""
        goal = len(old) - len(new)
        # For each number of edits: diagonal (x - y) -> furthest x, the run's length, the diagonal before.
        rounds: list[dict[int, tuple[int, int, int]]] = []
        starts = {x - y: (x, 0)}
        while True:
            reached = {}
            for diagonal, (x, parent) in starts.items():
                y = x - diagonal
                equal = x < len(old) and y < len(new) and old[x] == new[y]
                length = _run_length(old, new, x, y) if equal else 0
                self._steps_left -= 1 + length // 32
                reached[diagonal] = (x + length, length, parent)
            rounds.append(reached)
            if goal in reached and reached[goal][0] == len(old):
                best = goal
                break
            if len(rounds) > _EDITS_PER_SEARCH or self._steps_left <= 0:
                best = max(reached, key=lambda k: (2 * rounds[-1][k][0] - k, -abs(k - goal)))
                break
            starts = {k + 1: (end + 1, k) for k, (end, _, _) in reached.items() if end < len(old)}
            for k, (end, _, _) in reached.items():
                if end - k < len(new) and (k - 1 not in starts or starts[k - 1][0] <= end):
                    starts[k - 1] = (end, k)
        runs, diagonal = [], best
        for reached in reversed(rounds):
            end, length, parent = reached[diagonal]
            runs.append((end - length, end - length - diagonal, length))
            diagonal = parent
        x = rounds[-1][best][0]
        return runs, x, x - best


def _anchors(old: list[AnyStr], new: list[AnyStr]) -> list[tuple[int, int]]:
    """The longest chain of lines that each side has exactly once, in the same order."""
    old_counts, new_counts = Counter(old), Counter(new)
    place = {line: y for y, line in enumerate(new) if new_counts[line] == 1 and old_counts[line] == 1}
    pairs = [(x, place[line]) for x, line in enumerate(old) if line in place]
    lowest_ends: list[int] = []
    ranks = []
    for _, y in pairs:
        rank = bisect_left(lowest_ends, y)
        lowest_ends[rank : rank + 1] = (y,)
        ranks.append(rank)
    chain: list[tuple[int, int]] = []
    for pair, rank in zip(reversed(pairs), reversed(ranks), strict=True):
        if rank == len(lowest_ends) - len(chain) - 1:
            chain.append(pair)
    return chain[::-1]
