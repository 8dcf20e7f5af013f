"""Checking the record against its hashes, its signed head and any checkpoints. It reads each entry once."""

import sqlite3
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from outrider.core.errors import BrokenRecord, StoreError
from outrider.guard.record import chain, expiry
from outrider.guard.record.signed_head import Head, read_head, read_key
from outrider.guard.record.store import Record
from outrider.host import sqlite

_PROBLEMS = 20
_TROUBLE = (BrokenRecord, StoreError, sqlite3.Error)
# One long read would keep the database's log from being emptied.
_PAGE = 10_000
_QUERY = f"""
    SELECT {chain.COLUMNS}, hash, title, CAST(body AS BLOB) FROM entries LEFT JOIN bodies USING (seq)
    WHERE seq > ? ORDER BY seq LIMIT {_PAGE}
"""
_CONVERSATION = chain.FIELDS.index("conversation")


class Walk:
    """The entries after `seq`, whose hash is `hash`. Both move on as `problems` is read."""

    def __init__(self, record: Record, seq: int = 0, hash: str = chain.START) -> None:
        self.seq = seq
        self.hash = hash
        self.entries = 0
        self.expired = 0
        self._record = record
        self._expired_to: dict[str, int] = {}

    def problems(self) -> Iterator[str]:
        try:
            with sqlite.explained(self._record.files.database):
                after, seen = self.seq or -(2**63), -1
                while seen < self.entries and self._record.exists:
                    seen = self.entries
                    for row in self._record.db.execute(_QUERY, (after,)):
                        if problem := self._problem(row):
                            yield problem
                        after, self.seq, self.hash = row[0], row[0], row[-3]
                        self.entries += 1
        except (StoreError, sqlite3.Error) as error:
            yield f"The record cannot be read after entry {self.seq}: {str(error)[:300]}"

    def _problem(self, row: tuple[Any, ...]) -> str:
        seq, values, (stored, title, body) = row[0], row[:-3], row[-3:]
        if seq > self.seq + 1:
            first, last = self.seq + 1, seq - 1
            return (
                f"Entry {first} was removed." if first == last else f"Entries {first} to {last} were removed."
            )
        if chain.link(self.hash, values) != stored:
            return f"Entry {seq} was edited or moved."
        if body is None:
            self.expired += 1
            return (
                "" if self._has_expired(seq, row[_CONVERSATION]) else f"The body of entry {seq} was removed."
            )
        return (
            "" if chain.body_hash(str(title), body) == values[-1] else f"The body of entry {seq} was edited."
        )

    def _has_expired(self, seq: int, conversation: str) -> bool:
        def known() -> bool:
            return seq <= max(self._expired_to.get("", 0), self._expired_to.get(conversation, 0))

        if not known():
            self._expired_to = expiry.reach(self._record)
        return known()


def state(record: Record) -> dict[str, Any]:
    """How far the chain goes and is signed, and whether the signature holds. It does not read the chain."""
    head, entries, problems = None, 0, []
    try:
        entries = record.last_seq()
        head = signed_head(record)
    except _TROUBLE as error:
        problems.append(str(error))
    return {
        "ok": not problems,
        "entries": max(entries, head.seq if head else 0),
        "signed": head.seq if head else 0,
        "head": head and head._asdict(),
        "problems": problems,
    }


def verify(record: Record, checkpoints: Iterable[Head] = ()) -> dict[str, Any]:
    """As `state`, after reading every entry and body."""
    head, problems, walk = None, [], Walk(record)
    try:
        head = signed_head(record)
    except _TROUBLE as error:
        problems.append(str(error))
    problems += islice(walk.problems(), _PROBLEMS)
    for checkpoint in checkpoints:
        try:
            _check(record, checkpoint, "the checkpoint")
            if head is None or head.key != checkpoint.key:
                problems.append("The record is no longer signed by the checkpoint's key.")
        except _TROUBLE as error:
            problems.append(str(error))
    return {
        "ok": not problems,
        "entries": walk.entries,
        "signed": head.seq if head else 0,
        "expired": walk.expired,
        "head": head and head._asdict(),
        "problems": problems,
    }


def signed_head(record: Record) -> Head | None:
    """None if nothing was ever signed. Raises BrokenRecord unless the head is our key's, and is in the chain."""
    key, head = read_key(record.files.key), read_head(record.files.head)
    if key is None and (head is None or head.seq == 0):
        return None
    # The first signing may have come between the two reads.
    key = key or read_key(record.files.key)
    if key is None or head is None:
        raise BrokenRecord(f"{record.files.head if key else record.files.key} was removed.")
    if head.key != key.public:
        raise BrokenRecord("The record's head was signed with another key.")
    _check(record, head, "the signed head")
    return head


def _check(record: Record, head: Head, name: str) -> None:
    if not head.is_genuine():
        raise BrokenRecord(f"The signature of {name} is not valid.")
    found = record.rows("SELECT hash FROM entries WHERE seq = ?", (head.seq,))
    if head.seq and not found:
        last = record.last_seq()
        cut = (
            f"The record's tail was cut: it ends at entry {last}"
            if last < head.seq
            else "An entry was removed"
        )
        raise BrokenRecord(f"{cut}, and {name} names entry {head.seq}.")
    if head.seq and found[0][0] != head.hash:
        raise BrokenRecord(f"The record up to entry {head.seq} was rewritten: it does not match {name}.")
