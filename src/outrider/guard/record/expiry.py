"""Erases entries' bodies. The erasure is an entry first, so a body that is missing without one shows as tampering."""

import json
import time
from collections.abc import Iterable

from outrider.guard.record.locks import exclusive
from outrider.guard.record.store import Record
from outrider.host import sqlite

_ALL_CONVERSATIONS = ""
_BATCH = 500
_PAUSE_S = 0.005


def last_expired(record: Record) -> dict[str, int]:
    """Return the last seq whose body has expired: in each conversation, and under "" in all."""
    query = """
        SELECT conversation, max(min(CAST(about AS INTEGER), seq)) FROM entries INDEXED BY entries_acts
        WHERE source = 'act' AND event = 'expire' GROUP BY conversation
    """
    return dict(record.rows(query))


def expire_before(record: Record, ts: float) -> int:
    """Erase the bodies up to the first entry that is not older than `ts`. Returns how many."""
    query = "SELECT seq FROM bodies CROSS JOIN entries USING (seq) WHERE ts_ms >= ? ORDER BY seq LIMIT 1"
    last = record.last_seq()
    if not last:
        return 0
    newer = record.rows(query, (ts * 1000,))
    through = newer[0][0] - 1 if newer else last
    return _erase(record, [_ALL_CONVERSATIONS], through, ts)


def expire_conversations(record: Record, conversations: Iterable[str]) -> int:
    """Erase the bodies and the summaries of these conversations. Returns how many bodies."""
    names = list(filter(None, conversations))
    if not (names and record.exists):
        return 0
    record.catch_up()
    erased = _erase(record, names, record.last_seq(), time.time())
    # Last, since after a kill these rows are what leads from a run to its conversations.
    with record.transaction():
        record.db.executemany("DELETE FROM conversations WHERE id = ?", zip(names))
    return erased


def expire_delegated(record: Record, conversations: Iterable[str], runs: Iterable[str]) -> int:
    """Expire these conversations, and every other one of those runs: a subagent has its own."""
    record.catch_up()
    query = "SELECT id FROM conversations WHERE run IN (SELECT value FROM json_each(?))"
    others = (name for (name,) in record.rows(query, (json.dumps(list(runs)),)))
    return expire_conversations(record, {*conversations, *others})


def _erase(record: Record, conversations: list[str], through: int, ts: float) -> int:
    with exclusive(record.files.indexing), sqlite.explained(record.files.database):
        erased = sum(_erase_bodies(record, conversation, through) for conversation in conversations)
        changed = sum(_erase_stopped_calls(record, conversation, ts) for conversation in conversations)
        if erased or changed:
            # The log holds copies. If it is in use, later entries overwrite them.
            record.db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
    return erased


def _erase_stopped_calls(record: Record, conversation: str, ts: float) -> int:
    """Erase stopped calls, since nobody can approve what cannot be read. Grants stay, without their words."""
    chosen = "SELECT id FROM stops WHERE at < :ts AND :id IN ('', conversation) AND title != :gone"
    changes = (
        f"DELETE FROM grants WHERE state = 'requested' AND id IN ({chosen})",
        f"UPDATE grants SET reason = '' WHERE id IN ({chosen})",
        f"DELETE FROM stops WHERE id IN ({chosen}) AND (state = 'waiting' OR id NOT IN (SELECT id FROM grants))",
        f"UPDATE stops SET title = :gone, detail = '', why = '' WHERE id IN ({chosen})",
    )
    values = {"ts": ts, "id": conversation, "gone": "[expired]"}
    with record.transaction():
        return sum(record.db.execute(change, values).rowcount for change in changes)


def _erase_bodies(record: Record, conversation: str, through: int) -> int:
    from outrider.guard.record import search  # Verifying needs this module, and no index.

    source = (
        "entries CROSS JOIN bodies USING (seq) WHERE conversation = :id AND"
        if conversation
        else "bodies WHERE"
    )
    query = f"SELECT seq FROM {source} seq <= :through LIMIT {_BATCH}"
    erased = 0
    while batch := record.rows(query, {"through": through, "id": conversation}):
        if erased:
            time.sleep(_PAUSE_S)  # Hooks write between the batches.
        else:
            record.act("expire", str(through), {"bodies up to entry": through}, conversation=conversation)
        search.erase(record, (seq for (seq,) in batch))
        with record.transaction():
            record.db.executemany("DELETE FROM bodies WHERE seq = ?", batch)
        erased += len(batch)
    return erased
