"""Who must hear of a run, and what they have not heard yet.

An ending's notice commits with the ending, and stays until it is acknowledged. Of a live run, a caller has at
most one digest and one question, which stay once heard, to say where the next begins.
"""

import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import NamedTuple

import msgspec
from msgspec import Struct

from outrider.sessions.store.database import Store
from outrider.sessions.store.rows import RunRow

ENDED = "ended"
QUESTION = "question"
DIGEST = "digest"
EVERY_SESSION = 0

_AUDIENCE = (
    f"SELECT caller FROM subscriptions WHERE session IN (:session, {EVERY_SESSION})"
    " UNION SELECT :sender WHERE :sender IS NOT NULL"
)

Span = tuple[str, str]  # The first and the last of a range of callers' names.


class Detail(Struct, omit_defaults=True):
    question: str | None = None
    number: int = 0  # A digest's place among the run's.
    made: float = 0
    first_seq: int = 0
    next_seq: int = 0
    interval_s: float = 0

    @property
    def quiet(self) -> bool:
        return self.number > 0 and self.first_seq == self.next_seq


class Notice(NamedTuple):
    id: str
    caller: str
    run: str
    topic: str
    detail: Detail
    latest: bool  # No later run of the session has had its turn.


_decode = msgspec.json.Decoder(Detail).decode


def post(store: Store, run: RunRow) -> None:
    """Inside the transaction that ends `run`."""
    store.db.execute("DELETE FROM notices WHERE run = ? AND topic != ?", (run.number, ENDED))
    store.db.execute(
        "INSERT OR IGNORE INTO notices (caller, run, session, topic)"
        f" SELECT caller, :run, :session, :topic FROM ({_AUDIENCE})",
        {"run": run.number, "session": run.session, "sender": run.caller, "topic": ENDED},
    )


def audience(store: Store, run: RunRow) -> list[str]:
    return [
        caller for (caller,) in store.db.execute(_AUDIENCE, {"session": run.session, "sender": run.caller})
    ]


def subscribe(
    store: Store, session: int, caller: str, interval_s: float | None, *, keep: bool
) -> float | None:
    """The interval in force. With `keep`, one that is stored already stays."""
    with store.transaction():
        store.db.execute(
            f"INSERT OR {'IGNORE' if keep else 'REPLACE'} INTO subscriptions VALUES (?, ?, ?, ?)",
            (session, caller, interval_s, time.time()),
        )
        if session != EVERY_SESSION:  # It is now among the caller's own, to list and to wait for.
            store.add_caller(caller, session)
    query = "SELECT interval_s FROM subscriptions WHERE session = ? AND caller = ?"
    stored: float | None = store.db.execute(query, (session, caller)).fetchone()[0]
    return stored


def unsubscribe(store: Store, session: int, caller: str) -> None:
    with store.transaction():
        store.db.execute("DELETE FROM subscriptions WHERE session = ? AND caller = ?", (session, caller))
        store.db.execute(
            f"UPDATE notices SET heard = 1 WHERE caller = ?2 AND topic = ?3 AND ?1 IN (session, {EVERY_SESSION})",
            (session, caller, DIGEST),
        )


def timers(store: Store, span: Span) -> list[tuple[str, str, float, float]]:
    """The caller, the run, the interval and its start, for each subscription to a running session's digests."""
    return store.db.execute(
        "SELECT caller, runs.id, interval_s, since FROM sessions CROSS JOIN subscriptions"
        f" ON subscriptions.session IN (sessions.number, {EVERY_SESSION}) JOIN runs ON runs.number = sessions.run"
        " WHERE sessions.status = 'running' AND interval_s > 0 AND caller BETWEEN ? AND ?",
        span,
    ).fetchall()


def last(store: Store, caller: str, run: RunRow, topic: str) -> tuple[Detail, bool] | None:
    """What the caller was last told on that topic, and whether it was heard."""
    row = store.db.execute(
        "SELECT detail, heard FROM notices WHERE caller = ? AND run = ? AND topic = ?",
        (caller, run.number, topic),
    ).fetchone()
    return (_decode(row[0]), bool(row[1])) if row else None


def replace(store: Store, caller: str, run: RunRow, topic: str, detail: Detail) -> None:
    with store.transaction():
        store.db.execute(
            "INSERT OR REPLACE INTO notices (caller, run, session, topic, detail) VALUES (?, ?, ?, ?, ?)",
            (caller, run.number, run.session, topic, msgspec.json.encode(detail)),
        )


def unheard(store: Store, span: Span) -> Iterator[Notice]:
    """Each caller's, oldest run first."""
    rows = store.db.execute(
        "SELECT notices.id, caller, runs.id, topic, detail, sessions.run = notices.run FROM notices"
        " CROSS JOIN runs ON runs.number = notices.run CROSS JOIN sessions ON sessions.number = notices.session"
        " WHERE caller BETWEEN ? AND ? AND NOT heard ORDER BY caller, notices.run",
        span,
    )
    with closing(rows):
        for name, caller, run, topic, detail, latest in rows:
            yield Notice(name, caller, run, topic, _decode(detail), bool(latest))


def acknowledge(store: Store, ids: Sequence[str]) -> None:
    with store.transaction():
        for name in ids:
            store.db.execute("DELETE FROM notices WHERE id = ? AND topic = ?", (name, ENDED))
            store.db.execute("UPDATE notices SET heard = 1 WHERE id = ?", (name,))


def of_run(store: Store, caller: str, run: RunRow, topic: str) -> list[str]:
    query = "SELECT id FROM notices WHERE caller = ? AND run = ? AND topic = ? AND NOT heard"
    return [name for (name,) in store.db.execute(query, (caller, run.number, topic))]
