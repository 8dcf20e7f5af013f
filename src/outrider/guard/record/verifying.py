"""Checks the record against its hashes, its signed head and any checkpoints. It reads each entry once."""

import sqlite3
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from outrider.core.errors import BrokenRecord, StoreError
from outrider.guard.record import chain, expiry
from outrider.guard.record.signed_head import SignedHead, read_head, read_key
from outrider.guard.record.store import Record
from outrider.host import sqlite

_MOST_PROBLEMS = 20
_RECORD_ERRORS = (BrokenRecord, StoreError, sqlite3.Error)
# One long read would keep the database's log from being emptied.
_PAGE = 10_000
_QUERY = f"""
    SELECT {chain.COLUMNS}, hash, title, CAST(body AS BLOB) FROM entries LEFT JOIN bodies USING (seq)
    WHERE seq > ? ORDER BY seq LIMIT {_PAGE}
"""
_SEQ = chain.FIELDS.index("seq")
_CONVERSATION = chain.FIELDS.index("conversation")
_BODY_HASH = chain.FIELDS.index("body_hash")
_LOWEST_SEQ = -(2**63)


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
        """Check each entry, and yield a sentence for each fault."""
        try:
            with sqlite.explained(self._record.files.database):
                for *values, stored_hash, title, body in self._rows():
                    if problem := self._problem(values, stored_hash, title, body):
                        yield problem
                    self.seq = values[_SEQ]
                    self.hash = stored_hash
                    self.entries += 1
        except (StoreError, sqlite3.Error) as error:
            yield f"The record cannot be read after entry {self.seq}: {str(error)[:300]}"

    def _rows(self) -> Iterator[tuple[Any, ...]]:
        # From the start, this also finds a row that someone has put before the first.
        after = self.seq or _LOWEST_SEQ
        while self._record.exists:
            row = None
            for row in self._record.db.execute(_QUERY, (after,)):
                yield row
            if row is None:
                return
            after = row[_SEQ]

    def _problem(self, values: list[Any], stored_hash: str, title: object, body: bytes | None) -> str:
        seq = values[_SEQ]
        expected_seq = self.seq + 1
        if seq == expected_seq + 1:
            return f"Entry {expected_seq} was removed."
        if seq > expected_seq:
            return f"Entries {expected_seq} to {seq - 1} were removed."
        if chain.link(self.hash, values) != stored_hash:
            return f"Entry {seq} was edited or moved."
        if body is None:
            self.expired += 1
            if not self._has_expired(seq, values[_CONVERSATION]):
                return f"The body of entry {seq} was removed."
        elif chain.body_hash(str(title), body) != values[_BODY_HASH]:
            return f"The body of entry {seq} was edited."
        return ""

    def _has_expired(self, seq: int, conversation: str) -> bool:
        def is_known_to_have() -> bool:
            return seq <= max(self._expired_to.get("", 0), self._expired_to.get(conversation, 0))

        if not is_known_to_have():  # It may have expired since the last look.
            self._expired_to = expiry.last_expired(self._record)
        return is_known_to_have()


def state(record: Record) -> dict[str, Any]:
    """Return how far the chain goes and is signed, and whether the signature holds. It does not read the chain."""
    head = None
    entries = 0
    problems = []
    try:
        entries = record.last_seq()
        head = signed_head(record)
    except _RECORD_ERRORS as error:
        problems.append(str(error))
    return {
        "ok": not problems,
        "entries": max(entries, head.seq if head else 0),
        "signed": head.seq if head else 0,
        "head": head._asdict() if head else None,
        "problems": problems,
    }


def verify(record: Record, checkpoints: Iterable[SignedHead] = ()) -> dict[str, Any]:
    """As `state`, after reading every entry and body."""
    head = None
    problems = []
    walk = Walk(record)
    try:
        head = signed_head(record)
    except _RECORD_ERRORS as error:
        problems.append(str(error))
    problems += islice(walk.problems(), _MOST_PROBLEMS)
    for checkpoint in checkpoints:
        try:
            _check(record, checkpoint, "the checkpoint")
            if head is None or head.key != checkpoint.key:
                problems.append("The record is no longer signed by the checkpoint's key.")
        except _RECORD_ERRORS as error:
            problems.append(str(error))
    return {
        "ok": not problems,
        "entries": walk.entries,
        "signed": head.seq if head else 0,
        "expired": walk.expired,
        "head": head._asdict() if head else None,
        "problems": problems,
    }


def signed_head(record: Record) -> SignedHead | None:
    """Return the signed head, if there ever was one. Raises BrokenRecord unless it is our key's, and in the chain."""
    key = read_key(record.files.key)
    head = read_head(record.files.head)
    if key is None and (head is None or head.seq == 0):
        return None
    # The first signing may have come between the two reads.
    key = key or read_key(record.files.key)
    if key is None or head is None:
        missing = record.files.head if key else record.files.key
        raise BrokenRecord(f"{missing} was removed.")
    if head.key != key.public:
        raise BrokenRecord("The record's head was signed with another key.")
    _check(record, head, "the signed head")
    return head


def _check(record: Record, head: SignedHead, name: str) -> None:
    """Raise BrokenRecord unless `head` is genuine, and names an entry of this chain."""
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
