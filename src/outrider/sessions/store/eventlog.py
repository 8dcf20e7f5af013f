"""Each session's events: appended once, never renumbered, and paged in time that does not grow with the log."""

import sqlite3
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import NamedTuple

import msgspec
from msgspec import Raw, Struct

from outrider.core import limits
from outrider.core.states import KINDS, STREAMED_KINDS

SEQ_BITS = 40
KIND_NUMBERS = {kind: number for number, kind in enumerate(KINDS)}

_LAST_SEQ = (1 << SEQ_BITS) - 1
_STREAMED = {KIND_NUMBERS[kind] for kind in STREAMED_KINDS}
_FRAGMENTS_JOINED = 5000
_TEXT_OPENS, _TEXT_CLOSES = b',"text":"', b'"}'


class Row(NamedTuple):
    id: int
    run: str
    ts: float
    kind: int
    nth: int
    body: bytes


class Page(Struct):
    events: list[Raw]
    total: int  # Of the session.
    matching: int  # Of the kind asked for.
    next: int  # The offset of the page after.
    previous: int | None  # The offset of the page before, if there is one.


class EventLog:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def append(self, session: int, run: int, now: float, events: Sequence[tuple[str, bytes]]) -> int:
        """Add events, each as its kind and its JSON, inside a transaction. Returns the first one's seq."""
        first_seq = self.count(session)
        counts = {kind: self.count(session, kind) for kind in {kind for kind, _ in events}}
        rows = []
        for place, (kind, body) in enumerate(events, (session << SEQ_BITS) + first_seq):
            rows.append((place, run, now, KIND_NUMBERS[kind], counts[kind], body))
            counts[kind] += 1
        self._db.executemany("INSERT INTO events VALUES (?, ?, ?, ?, ?, ?)", rows)
        return first_seq

    def count(self, session: int, kind: str | None = None) -> int:
        return self._count_before(session, kind, _LAST_SEQ)

    def page(
        self,
        session: int,
        offset: int,
        limit: int,
        kind: str | None,
        run: int | None = None,
        *,
        whole: bool = False,
    ) -> Page:
        """From seq `offset` on, or ending `-offset` events from the end. `whole` joins fragments."""
        total = self.count(session)
        matching = self.count(session, kind) if kind else total
        forward = offset >= 0
        if forward:
            low, high = offset, _LAST_SEQ
        else:
            low, high = 0, self._seq_of(session, kind, matching + offset, matching, total)
        with closing(self.rows(session, low, high, kind, run, forward=forward)) as rows:
            groups, more = _take(rows, limit, whole)
        if not forward:
            groups = [group[::-1] for group in reversed(groups)]
        if not groups:
            return Page([], total, matching, max(total, offset) if forward else 0, None)
        first, last = groups[0][0], groups[-1][-1]
        earlier = first.nth if kind else first.id & _LAST_SEQ
        following = total if forward and not more else (last.id & _LAST_SEQ) + 1
        return Page(
            list(map(_render, groups)),
            total,
            matching,
            following,
            earlier - matching - 1 if earlier else None,
        )

    def rows(
        self,
        session: int,
        low: int,
        high: int | None,
        kind: str | None,
        run: int | None = None,
        *,
        forward: bool = True,
    ) -> sqlite3.Cursor:
        """The fields of each Row from seq `low` to seq `high`."""
        base = session << SEQ_BITS
        return self._db.execute(
            "SELECT events.id, runs.id, ts, kind, nth, body FROM events CROSS JOIN runs ON runs.number = run"
            f" WHERE events.id BETWEEN ? AND ? {_of_kind(kind)} AND (?3 IS NULL OR run = ?3)"
            f" ORDER BY events.id {'' if forward else 'DESC'}",
            (base + min(low, _LAST_SEQ), base + (_LAST_SEQ if high is None else high), run),
        )

    def said(self, session: int, run: int, since: int) -> str:
        """The run's content from seq `since` on; of a very long text, its end."""
        pieces, size = [], 0
        with closing(self.rows(session, since, _LAST_SEQ, "content", run, forward=False)) as rows:
            for *_, body in rows:
                pieces.append(msgspec.json.decode(body)["text"])
                if (size := size + len(pieces[-1])) > limits.SUMMARY_CHARS:
                    return "…" + "".join(reversed(pieces))[1 - limits.SUMMARY_CHARS :]
        return "".join(reversed(pieces))

    def _count_before(self, session: int, kind: str | None, end: int) -> int:
        base = session << SEQ_BITS
        row = self._db.execute(
            f"SELECT {'nth' if kind else 'id - ?1'} + 1 FROM events WHERE id >= ?1 AND id < ?2 {_of_kind(kind)}"
            " ORDER BY id DESC LIMIT 1",
            (base, base + end),
        ).fetchone()
        return int(row[0]) if row else 0

    def _seq_of(self, session: int, kind: str | None, nth: int, matching: int, total: int) -> int:
        """A seq with exactly `nth` + 1 events of that kind at or before it."""
        if kind is None or nth < 0:
            return max(nth, -1)
        if nth == matching - 1:
            return total
        seqs = range(nth, total - matching + nth + 1)
        return seqs[bisect_left(seqs, nth + 1, key=lambda seq: self._count_before(session, kind, seq + 1))]


def _of_kind(kind: str | None) -> str:
    return f"AND kind = {KIND_NUMBERS[kind]}" if kind else ""


def _take(rows: Iterator[tuple[object, ...]], limit: int, whole: bool) -> tuple[list[list[Row]], bool]:
    """The rows of each event or passage on a page, and whether more follow."""
    groups: list[list[Row]] = []
    size = 0
    for taken, row in enumerate(map(Row._make, rows)):
        if size >= limits.PAGE_BYTES or (whole and taken >= max(limit, _FRAGMENTS_JOINED)):
            # A passage that would be cut goes on the next page, unless it fills one by itself.
            cut = whole and len(groups) > 1 and _continues(groups[-1][-1], row)
            return groups[:-1] if cut else groups, True
        if whole and groups and _continues(groups[-1][-1], row):
            groups[-1].append(row)
        elif len(groups) == limit:
            return groups, True
        else:
            groups.append([row])
        size += len(row.body)
    return groups, False


def _continues(row: Row, other: Row) -> bool:
    return (
        row.kind in _STREAMED
        and (row.kind, row.run) == (other.kind, other.run)
        and abs(row.id - other.id) == 1
    )


def _render(group: list[Row]) -> Raw:
    first = group[0]
    body = first.body
    if len(group) > 1:
        # The JSON of two texts joins as the texts do.
        opens = body.index(_TEXT_OPENS) + len(_TEXT_OPENS)
        body = b"".join(
            (body[:opens], *(row.body[opens : -len(_TEXT_CLOSES)] for row in group), _TEXT_CLOSES)
        )
    head = b'{"seq":%d,"run":"%s","ts":%.6f,' % (first.id & _LAST_SEQ, first.run.encode(), first.ts)
    return Raw(head + body[1:])
