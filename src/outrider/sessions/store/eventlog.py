"""Each session's events: appended once, never renumbered, and paged in time that does not grow with the log.

An event's `seq` is its number in its session, from 0. Its id in the table is the session's number and the seq
in one integer, so that a session's events lie together and in order.
"""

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
LAST_SEQ = (1 << SEQ_BITS) - 1
KIND_NUMBERS = {kind: number for number, kind in enumerate(KINDS)}

_STREAMED = {KIND_NUMBERS[kind] for kind in STREAMED_KINDS}
_MOST_FRAGMENTS_JOINED = 5000
_TEXT_OPENS = b',"text":"'
_TEXT_CLOSES = b'"}'


class Row(NamedTuple):
    """One stored event."""

    id: int
    run: str
    ts: float
    kind: int
    nth: int  # Its number among the session's events of that kind.
    body: bytes

    @property
    def seq(self) -> int:
        return self.id & LAST_SEQ


class StoredPage(Struct):
    """Some of a session's events, as JSON, with the way to the pages beside them."""

    events: list[Raw]
    total: int  # How many events the session has.
    matching: int  # How many of them are of the kind asked for.
    next: int  # The offset of the page after.
    previous: int | None  # The offset of the page before, if there is one.


def event_id(session: int, seq: int) -> int:
    """Return the id in the table of that event of that session."""
    return (session << SEQ_BITS) + seq


class EventLog:
    """The table of events. Where a method takes a `kind`, None stands for all kinds."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def append(self, session: int, run: int, now: float, events: Sequence[tuple[str, bytes]]) -> int:
        """Add events, each as its kind and its JSON, inside a transaction. Return the first one's seq."""
        first_seq = self.count(session)
        kinds = {kind for kind, _ in events}
        counts = {kind: self.count(session, kind) for kind in kinds}
        rows = []
        for row_id, (kind, body) in enumerate(events, event_id(session, first_seq)):
            rows.append((row_id, run, now, KIND_NUMBERS[kind], counts[kind], body))
            counts[kind] += 1
        self._db.executemany("INSERT INTO events VALUES (?, ?, ?, ?, ?, ?)", rows)
        return first_seq

    def count(self, session: int, kind: str | None = None) -> int:
        return self._count_before(session, kind, LAST_SEQ)

    def page(
        self,
        session: int,
        offset: int,
        limit: int,
        kind: str | None,
        run: int | None = None,
        *,
        whole: bool = False,
    ) -> StoredPage:
        """Return the page that begins at the seq `offset`, or that ends `-offset` events from the end.

        With `whole`, the fragments of one passage of streamed text are joined into one event.
        """
        total = self.count(session)
        matching = self.count(session, kind) if kind else total
        forward = offset >= 0
        if forward:
            rows = self.rows(session, offset, LAST_SEQ, kind, run)
        else:
            last_seq = self._seq_of(session, kind, matching + offset, matching, total)
            rows = self.rows(session, 0, last_seq, kind, run, forward=False)
        with closing(rows):
            groups, has_more = _fill_page(rows, limit, whole)
        if not groups:
            next_offset = max(total, offset) if forward else 0
            return StoredPage([], total, matching, next_offset, None)
        if not forward:
            groups = [group[::-1] for group in reversed(groups)]

        first = groups[0][0]
        last = groups[-1][-1]
        reached_end = forward and not has_more
        next_offset = total if reached_end else last.seq + 1
        events_before = first.nth if kind else first.seq
        previous_offset = events_before - matching - 1 if events_before else None
        return StoredPage(list(map(_render, groups)), total, matching, next_offset, previous_offset)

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
        """Select the fields of each Row from the seq `low` to the seq `high`, or to the end."""
        first_id = event_id(session, min(low, LAST_SEQ))
        last_id = event_id(session, LAST_SEQ if high is None else high)
        order = "ASC" if forward else "DESC"
        return self._db.execute(
            "SELECT events.id, runs.id, ts, kind, nth, body FROM events CROSS JOIN runs ON runs.number = run"
            f" WHERE events.id BETWEEN ? AND ? {_of_kind(kind)} AND (?3 IS NULL OR run = ?3)"
            f" ORDER BY events.id {order}",
            (first_id, last_id, run),
        )

    def reply_text(self, session: int, run: int, since: int) -> str:
        """Return what the agent said in that run from the seq `since` on. Of a very long text, only the end."""
        pieces = []
        size = 0
        with closing(self.rows(session, since, LAST_SEQ, "content", run, forward=False)) as rows:
            for *_, body in rows:
                piece = msgspec.json.decode(body)["text"]
                pieces.append(piece)
                size += len(piece)
                if size > limits.SUMMARY_CHARS:
                    break
        text = "".join(reversed(pieces))
        if size > limits.SUMMARY_CHARS:
            return "…" + text[1 - limits.SUMMARY_CHARS :]
        return text

    def _count_before(self, session: int, kind: str | None, end_seq: int) -> int:
        """Count by reading the number of the last such event, which takes one look-up."""
        number = "nth" if kind else "id - ?1"
        row = self._db.execute(
            f"SELECT {number} + 1 FROM events WHERE id >= ?1 AND id < ?2 {_of_kind(kind)}"
            " ORDER BY id DESC LIMIT 1",
            (event_id(session, 0), event_id(session, end_seq)),
        ).fetchone()
        return int(row[0]) if row else 0

    def _seq_of(self, session: int, kind: str | None, nth: int, matching: int, total: int) -> int:
        """Find a seq with exactly `nth` + 1 events of that kind at or before it."""
        if kind is None or nth < 0:
            return max(nth, -1)
        if nth == matching - 1:
            return total

        def count_up_to(seq: int) -> int:
            return self._count_before(session, kind, seq + 1)

        of_other_kinds = total - matching
        possible_seqs = range(nth, nth + of_other_kinds + 1)
        return possible_seqs[bisect_left(possible_seqs, nth + 1, key=count_up_to)]


def _of_kind(kind: str | None) -> str:
    return f"AND kind = {KIND_NUMBERS[kind]}" if kind else ""


def _fill_page(rows: Iterator[tuple[object, ...]], limit: int, whole: bool) -> tuple[list[list[Row]], bool]:
    """Return the rows of each event or passage that fits on a page, and whether more follow."""
    groups: list[list[Row]] = []
    size = 0
    most_fragments = max(limit, _MOST_FRAGMENTS_JOINED)
    for taken, row in enumerate(map(Row._make, rows)):
        continues_passage = whole and bool(groups) and _are_one_passage(groups[-1][-1], row)
        if size >= limits.PAGE_BYTES or (whole and taken >= most_fragments):
            # A passage that would be cut goes on the next page, unless it fills one by itself.
            if continues_passage and len(groups) > 1:
                groups.pop()
            return groups, True
        if continues_passage:
            groups[-1].append(row)
        elif len(groups) == limit:
            return groups, True
        else:
            groups.append([row])
        size += len(row.body)
    return groups, False


def _are_one_passage(row: Row, other: Row) -> bool:
    return (
        row.kind in _STREAMED
        and row.kind == other.kind
        and row.run == other.run
        and abs(row.id - other.id) == 1
    )


def _render(group: list[Row]) -> Raw:
    """Return the JSON of an event as readers get it, without decoding what is stored."""
    first = group[0]
    body = first.body
    if len(group) > 1:
        # The JSON of two texts joins as the texts do.
        text_start = body.index(_TEXT_OPENS) + len(_TEXT_OPENS)
        texts = [row.body[text_start : -len(_TEXT_CLOSES)] for row in group]
        body = b"".join((body[:text_start], *texts, _TEXT_CLOSES))
    head = b'{"seq":%d,"run":"%s","ts":%.6f,' % (first.id & LAST_SEQ, first.run.encode(), first.ts)
    return Raw(head + body[1:])
