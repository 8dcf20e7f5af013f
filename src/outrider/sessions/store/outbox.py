"""The tables of subscriptions and notices: who must be told of a run, and what they have not acknowledged.

An ending's notice commits with the ending, and stays until it is acknowledged. Of a live run, a caller has at
most one digest and one question, which stay once acknowledged, to say where the next begins.
"""

import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import NamedTuple

import msgspec
from msgspec import Struct

from outrider.sessions.store.database import Store
from outrider.sessions.store.rows import RunRow

# The topics of notices.
ENDED = "ended"
QUESTION = "question"
DIGEST = "digest"

EVERY_SESSION = 0  # In a subscription, this stands in for a session's number.

_AUDIENCE = (
    f"SELECT caller FROM subscriptions WHERE session IN (:session, {EVERY_SESSION})"
    " UNION SELECT :sender WHERE :sender IS NOT NULL"
)

CallerRange = tuple[str, str]  # The first and the last of a range of callers' names.


class Detail(Struct, omit_defaults=True):
    """What a notice says besides its topic: a question's id, or a digest's other fields."""

    question: str | None = None
    number: int = 0  # Which of the run's digests it is, from 1.
    made: float = 0
    first_seq: int = 0  # It covers the events from this seq up to `next_seq`.
    next_seq: int = 0
    interval_s: float = 0

    @property
    def quiet(self) -> bool:
        """Whether it is a digest of no events."""
        return self.number > 0 and self.first_seq == self.next_seq


class NoticeRow(NamedTuple):
    id: str
    caller: str
    run: str
    topic: str
    detail: Detail
    latest: bool  # No later run of the session has had its turn.


class LastNotice(NamedTuple):
    detail: Detail
    is_acknowledged: bool


class Timer(NamedTuple):
    """A caller's subscription to the digests of a running run."""

    caller: str
    run: str
    interval_s: float
    since: float


_decode_detail = msgspec.json.Decoder(Detail).decode


def post_ending(store: Store, run: RunRow) -> None:
    """Replace the run's other notices by that of its end, inside the transaction that ends it."""
    store.db.execute("DELETE FROM notices WHERE run = ? AND topic != ?", (run.number, ENDED))
    store.db.execute(
        "INSERT OR IGNORE INTO notices (caller, run, session, topic)"
        f" SELECT caller, :run, :session, :topic FROM ({_AUDIENCE})",
        {"run": run.number, "session": run.session, "sender": run.caller, "topic": ENDED},
    )


def audience(store: Store, run: RunRow) -> list[str]:
    """Return the callers who are told of the run: its sender, and the subscribers."""
    rows = store.db.execute(_AUDIENCE, {"session": run.session, "sender": run.caller})
    return [caller for (caller,) in rows]


def subscribe(
    store: Store, session: int, caller: str, interval_s: float | None, *, keep: bool
) -> float | None:
    """Subscribe the caller, and return the interval in force. With `keep`, one that is stored already stays."""
    on_conflict = "IGNORE" if keep else "REPLACE"
    with store.transaction():
        store.db.execute(
            f"INSERT OR {on_conflict} INTO subscriptions VALUES (?, ?, ?, ?)",
            (session, caller, interval_s, time.time()),
        )
        if session != EVERY_SESSION:
            store.add_caller(caller, session)
    query = "SELECT interval_s FROM subscriptions WHERE session = ? AND caller = ?"
    stored: float | None = store.db.execute(query, (session, caller)).fetchone()[0]
    return stored


def unsubscribe(store: Store, session: int, caller: str) -> None:
    """End the subscription, and drop its digests that are waiting."""
    with store.transaction():
        store.db.execute("DELETE FROM subscriptions WHERE session = ? AND caller = ?", (session, caller))
        store.db.execute(
            f"UPDATE notices SET heard = 1 WHERE caller = ?2 AND topic = ?3 AND ?1 IN (session, {EVERY_SESSION})",
            (session, caller, DIGEST),
        )


def timers(store: Store, callers: CallerRange) -> list[Timer]:
    rows = store.db.execute(
        "SELECT caller, runs.id, interval_s, since FROM sessions CROSS JOIN subscriptions"
        f" ON subscriptions.session IN (sessions.number, {EVERY_SESSION}) JOIN runs ON runs.number = sessions.run"
        " WHERE sessions.status = 'running' AND interval_s > 0 AND caller BETWEEN ? AND ?",
        callers,
    )
    return [Timer(*row) for row in rows]


def last(store: Store, caller: str, run: RunRow, topic: str) -> LastNotice | None:
    """Return what the caller was last told of the run on that topic."""
    row = store.db.execute(
        "SELECT detail, heard FROM notices WHERE caller = ? AND run = ? AND topic = ?",
        (caller, run.number, topic),
    ).fetchone()
    if row is None:
        return None
    detail, is_acknowledged = row
    return LastNotice(_decode_detail(detail), bool(is_acknowledged))


def replace(store: Store, caller: str, run: RunRow, topic: str, detail: Detail) -> None:
    """Post a notice in place of the caller's last on that run and topic."""
    with store.transaction():
        store.db.execute(
            "INSERT OR REPLACE INTO notices (caller, run, session, topic, detail) VALUES (?, ?, ?, ?, ?)",
            (caller, run.number, run.session, topic, msgspec.json.encode(detail)),
        )


def unacknowledged(store: Store, callers: CallerRange) -> Iterator[NoticeRow]:
    """Yield the waiting notices of each caller in the range, the oldest run first."""
    rows = store.db.execute(
        "SELECT notices.id, caller, runs.id, topic, detail, sessions.run = notices.run FROM notices"
        " CROSS JOIN runs ON runs.number = notices.run CROSS JOIN sessions ON sessions.number = notices.session"
        " WHERE caller BETWEEN ? AND ? AND NOT heard ORDER BY caller, notices.run",
        callers,
    )
    with closing(rows):
        for notice_id, caller, run, topic, detail, latest in rows:
            yield NoticeRow(notice_id, caller, run, topic, _decode_detail(detail), bool(latest))


def acknowledge(store: Store, ids: Sequence[str]) -> None:
    with store.transaction():
        for notice_id in ids:
            store.db.execute("DELETE FROM notices WHERE id = ? AND topic = ?", (notice_id, ENDED))
            store.db.execute("UPDATE notices SET heard = 1 WHERE id = ?", (notice_id,))


def of_run(store: Store, caller: str, run: RunRow, topic: str) -> list[str]:
    """Return the ids of the caller's waiting notices on that run and topic."""
    query = "SELECT id FROM notices WHERE caller = ? AND run = ? AND topic = ? AND NOT heard"
    return [notice_id for (notice_id,) in store.db.execute(query, (caller, run.number, topic))]
