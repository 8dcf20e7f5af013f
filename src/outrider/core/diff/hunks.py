"""Computing the hunks of a unified diff, in time that grows with the size of the file.

Myers's search gives the shortest diff, but is quadratic in the number of edits. So lines that only one side
has are set aside first; a search that runs long is split at the lines that each side has once; and when a
budget of steps is spent, what is still unmatched is shown as replaced. The diff is then longer than it need
be, and still exact.

As in Myers's paper, `x` is an index into the old lines and `y` an index into the new lines. A diagonal is a
value of `x - y`, along which both advance together.
"""

from __future__ import annotations

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator
from itertools import compress, pairwise

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, AnyStr

    # These are plain tuples, since the search makes up to a million of them.
    _Match = tuple[int, int, int]  # The x, the y and the length of a stretch of equal lines.
    # By diagonal: the furthest x, the length of the equal stretch that ends there, and the diagonal before.
    _Round = dict[int, tuple[int, int, int]]

_CONTEXT_LINES = 3
_EDITS_PER_SEARCH = 256
_SEARCH_STEPS = 1_000_000
_LINES_PER_EXTRA_STEP = 8  # A larger file gets a larger budget.
_EQUAL_LINES_PER_STEP = 32  # Comparing this many costs about as much as one step.
_LONGEST_STRIDE = 4096


class LineEdit:
    """Replaces the lines `old[old_start:old_end]` with `new[new_start:new_end]`."""

    __slots__ = ("new_end", "new_start", "old_end", "old_start")

    def __init__(self, old_start: int, old_end: int, new_start: int, new_end: int) -> None:
        self.old_start = old_start
        self.old_end = old_end
        self.new_start = new_start
        self.new_end = new_end


def hunks(before: str, after: str) -> tuple[str, int, int]:
    """The hunks that turn `before` into `after`, and how many lines they add and remove."""
    old = _lines(before)
    new = _lines(after)
    edits = list(line_edits(old, new))
    parts: list[str] = []
    for hunk in _group_into_hunks(edits):
        parts += _render(hunk, old, new)
    added = sum(edit.new_end - edit.new_start for edit in edits)
    removed = sum(edit.old_end - edit.old_start for edit in edits)
    return "".join(parts), added, removed


def _lines(text: str) -> list[str]:
    """Lines without their newline. An unfinished last line carries git's marker, so it equals no other."""
    lines = text.split("\n")
    if unfinished := lines.pop():
        lines.append(unfinished + "\n\\ No newline at end of file")
    return lines


def _group_into_hunks(edits: list[LineEdit]) -> Iterator[list[LineEdit]]:
    """Edits share a hunk if their lines of context would touch."""
    hunk = edits[:1]
    for previous, edit in pairwise(edits):
        if edit.old_start - previous.old_end > 2 * _CONTEXT_LINES:
            yield hunk
            hunk = []
        hunk.append(edit)
    if hunk:
        yield hunk


def _render(hunk: list[LineEdit], old: list[str], new: list[str]) -> Iterator[str]:
    first = hunk[0]
    last = hunk[-1]
    context_before = min(_CONTEXT_LINES, first.old_start)
    context_after = min(_CONTEXT_LINES, len(old) - last.old_end)
    old_range = _line_range(first.old_start - context_before, last.old_end + context_after)
    new_range = _line_range(first.new_start - context_before, last.new_end + context_after)
    yield f"@@ -{old_range} +{new_range} @@\n"
    x = first.old_start - context_before
    for edit in hunk:
        yield _with_sign(" ", old[x : edit.old_start])
        yield _with_sign("-", old[edit.old_start : edit.old_end])
        yield _with_sign("+", new[edit.new_start : edit.new_end])
        x = edit.old_end
    yield _with_sign(" ", old[x : x + context_after])


def _line_range(start: int, end: int) -> str:
    """The lines between these indexes, as a hunk's header writes them."""
    count = end - start
    if count == 0:
        return f"{start},0"
    if count == 1:
        return str(start + 1)
    return f"{start + 1},{count}"


def _with_sign(sign: str, lines: list[str]) -> str:
    if not lines:
        return ""
    return sign + f"\n{sign}".join(lines) + "\n"


def line_edits(old: list[AnyStr], new: list[AnyStr]) -> Iterator[LineEdit]:
    """The ranges of `old` to replace with ranges of `new`, in order."""
    head = _equal_length(old, new, 0, 0)
    old = old[head:]
    new = new[head:]
    tail = _equal_length(old[::-1], new[::-1], 0, 0)
    del old[len(old) - tail :]
    del new[len(new) - tail :]
    old_matched, new_matched = _matched_lines(old, new)
    x = y = 0
    while x < len(old) or y < len(new):
        x_end = _next_matched(old_matched, x)
        y_end = _next_matched(new_matched, y)
        if x_end > x or y_end > y:
            yield LineEdit(head + x, head + x_end, head + y, head + y_end)
        x = x_end
        y = y_end
        while x < len(old) and old_matched[x] and new_matched[y]:
            x += 1
            y += 1


def _matched_lines(old: list[AnyStr], new: list[AnyStr]) -> tuple[bytes, bytes]:
    """A flag for each old line and for each new line, which is 1 if the diff leaves the line as it is."""
    is_shared = set(old).intersection(new).__contains__
    old_shared = bytes(map(is_shared, old))
    new_shared = bytes(map(is_shared, new))
    matcher = _Matcher(list(compress(old, old_shared)), list(compress(new, new_shared)))
    matcher.match()
    return _spread(matcher.old_matched, old_shared), _spread(matcher.new_matched, new_shared)


def _spread(flags: bytearray, mask: bytes) -> bytes:
    """Undo `compress`: put the flags back where the mask is set."""
    if len(flags) == len(mask):
        return bytes(flags)
    remaining = iter(flags)
    return bytes(next(remaining) if is_set else 0 for is_set in mask)


def _next_matched(flags: bytes, start: int) -> int:
    index = flags.find(1, start)
    return len(flags) if index < 0 else index


def _equal_length(old: list[AnyStr], new: list[AnyStr], x: int, y: int) -> int:
    """How many lines are equal from `old[x]` and `new[y]` on. Comparing slices keeps long stretches fast."""
    limit = min(len(old) - x, len(new) - y)
    length = 0
    stride = 1
    while stride and length < limit:
        end = min(length + stride, limit)
        if old[x + length : x + end] == new[y + length : y + end]:
            length = end
            stride = min(stride * 2, _LONGEST_STRIDE)
        else:
            stride //= 2
    return length


class _Matcher:
    """Flags a common subsequence of two lists of lines, in `old_matched` and `new_matched`."""

    def __init__(self, old: list[AnyStr], new: list[AnyStr]) -> None:
        self._old: list[Any] = old
        self._new: list[Any] = new
        self._steps_left = _SEARCH_STEPS + (len(old) + len(new)) // _LINES_PER_EXTRA_STEP
        self.old_matched = bytearray(len(old))
        self.new_matched = bytearray(len(new))

    def match(self) -> None:
        matches, x, y = self._search(self._old, self._new, 0, 0)
        if x == len(self._old) or y == len(self._new):
            for match in matches:
                self._flag(*match)
        else:
            self._match_between_anchors()

    def _match_between_anchors(self) -> None:
        x = y = 0
        for anchor_x, anchor_y in _anchors(self._old, self._new):
            if x < anchor_x and y < anchor_y:
                self._match_gap(self._old[x:anchor_x], self._new[y:anchor_y], x, y)
            self.old_matched[anchor_x] = self.new_matched[anchor_y] = 1
            x = anchor_x + 1
            y = anchor_y + 1
        self._match_gap(self._old[x:], self._new[y:], x, y)

    def _match_gap(self, old: list[AnyStr], new: list[AnyStr], old_offset: int, new_offset: int) -> None:
        """Match the lines between two anchors, with one search after another while the budget lasts."""
        if old == new:
            self._flag(old_offset, new_offset, len(old))
            return
        x = y = 0
        while x < len(old) and y < len(new) and self._steps_left > 0:
            matches, x, y = self._search(old, new, x, y)
            for match_x, match_y, length in matches:
                self._flag(old_offset + match_x, new_offset + match_y, length)

    def _flag(self, x: int, y: int, length: int) -> None:
        self.old_matched[x : x + length] = self.new_matched[y : y + length] = b"\1" * length

    def _search(self, old: list[AnyStr], new: list[AnyStr], x: int, y: int) -> tuple[list[_Match], int, int]:
        """Myers's search from (x, y), cut short if need be. Gives the matches on its best path, and its end."""
        goal = len(old) - len(new)  # The diagonal on which both files end.
        rounds: list[_Round] = []  # Each allows one more edit than the last.
        starts = {x - y: (x, 0)}
        while True:
            reached: _Round = {}
            for diagonal, (x, previous_diagonal) in starts.items():
                y = x - diagonal
                is_equal = x < len(old) and y < len(new) and old[x] == new[y]
                length = _equal_length(old, new, x, y) if is_equal else 0
                self._steps_left -= 1 + length // _EQUAL_LINES_PER_STEP
                reached[diagonal] = (x + length, length, previous_diagonal)
            rounds.append(reached)
            if goal in reached and reached[goal][0] == len(old):
                return _trace_back(rounds, goal)
            if len(rounds) > _EDITS_PER_SEARCH or self._steps_left <= 0:
                return _trace_back(rounds, _furthest_diagonal(reached, goal))
            starts = _after_one_more_edit(reached, len(old), len(new))


def _after_one_more_edit(reached: _Round, old_length: int, new_length: int) -> dict[int, tuple[int, int]]:
    """By diagonal: the furthest x after one more line is removed or added, and the diagonal before that."""
    starts = {diagonal + 1: (x + 1, diagonal) for diagonal, (x, _, _) in reached.items() if x < old_length}
    for diagonal, (x, _, _) in reached.items():
        after_adding = diagonal - 1
        if x - diagonal < new_length and (after_adding not in starts or starts[after_adding][0] <= x):
            starts[after_adding] = (x, diagonal)
    return starts


def _furthest_diagonal(reached: _Round, goal: int) -> int:
    """The diagonal whose path has passed the most lines. Of equals, the one nearest to the goal."""

    def progress(diagonal: int) -> tuple[int, int]:
        x, _, _ = reached[diagonal]
        y = x - diagonal
        return x + y, -abs(diagonal - goal)

    return max(reached, key=progress)


def _trace_back(rounds: list[_Round], last_diagonal: int) -> tuple[list[_Match], int, int]:
    """The matches on the path that ends on this diagonal, and the x and the y of its end."""
    matches = []
    diagonal = last_diagonal
    for reached in reversed(rounds):
        end, length, previous_diagonal = reached[diagonal]
        x = end - length
        matches.append((x, x - diagonal, length))
        diagonal = previous_diagonal
    end_x, _, _ = rounds[-1][last_diagonal]
    return matches, end_x, end_x - last_diagonal


def _anchors(old: list[AnyStr], new: list[AnyStr]) -> list[tuple[int, int]]:
    """The x and the y of the longest chain of lines that each side has exactly once, in the same order."""
    old_counts = Counter(old)
    new_counts = Counter(new)
    y_of_line = {line: y for y, line in enumerate(new) if new_counts[line] == 1 and old_counts[line] == 1}
    pairs = [(x, y_of_line[line]) for x, line in enumerate(old) if line in y_of_line]
    # Patience sorting. A pair's rank is the length of the longest chain that can come before it.
    lowest_y_of_rank: list[int] = []
    ranks = []
    for _, y in pairs:
        rank = bisect_left(lowest_y_of_rank, y)
        if rank == len(lowest_y_of_rank):
            lowest_y_of_rank.append(y)
        else:
            lowest_y_of_rank[rank] = y
        ranks.append(rank)
    chain = []
    wanted_rank = len(lowest_y_of_rank) - 1
    for pair, rank in zip(reversed(pairs), reversed(ranks), strict=True):
        if rank == wanted_rank:
            chain.append(pair)
            wanted_rank -= 1
    return chain[::-1]
