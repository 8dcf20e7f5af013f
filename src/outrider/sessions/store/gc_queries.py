"""What `gc` asks of the store. Each function blocks, and has a connection of its own so that a thread can call it."""

import re
from collections.abc import Iterable
from contextlib import closing
from typing import NamedTuple

from outrider.host import sqlite
from outrider.sessions.store.database import decode_session
from outrider.sessions.store.eventlog import SEQ_BITS
from outrider.sessions.store.rows import SessionRow

_TOKEN = re.compile(rb'"([0-9a-f]{16})"')


class SizedSession(NamedTuple):
    session: SessionRow
    bytes: int


def ended_before(store_path: str, when: float) -> list[SizedSession]:
    """Return the sessions whose last run ended before then, oldest first, with the size of their events."""
    with closing(sqlite.reader(store_path)) as db:
        rows = db.execute(
            "SELECT record, (SELECT total(length(body)) FROM events"
            f" WHERE id >= number << {SEQ_BITS} AND id < (number + 1) << {SEQ_BITS}) FROM sessions"
            " WHERE updated < ? AND status NOT IN ('created', 'queued', 'running') ORDER BY updated",
            (when,),
        )
        return [SizedSession(decode_session(stored), int(size)) for stored, size in rows]


def named_snapshots(store_path: str, uids: Iterable[str]) -> dict[str, set[str]]:
    """Return, for each of those sessions that exists, the snapshots that its row and its runs name.

    Whatever looks like a token counts, so that a field added later keeps its snapshot.
    """
    query = (
        "SELECT sessions.record, runs.record FROM sessions LEFT JOIN runs ON session = sessions.number"
        " WHERE uid = ?"
    )
    named: dict[str, set[str]] = {}
    with closing(sqlite.reader(store_path)) as db:
        for uid in uids:
            for stored_session, stored_run in db.execute(query, (uid,)):
                tokens = _TOKEN.findall(stored_session + (stored_run or b""))
                named.setdefault(uid, set()).update(token.decode() for token in tokens)
    return named
