"""Signs the chain's head, only ever as a sound continuation of what was signed before."""

import os

from outrider.core.errors import BrokenRecord
from outrider.guard.record import chain
from outrider.guard.record.locks import exclusive
from outrider.guard.record.signed_head import SEED_BYTES, Key, SignedHead, read_key
from outrider.guard.record.store import Record
from outrider.guard.record.verifying import Walk, signed_head
from outrider.host import files, sqlite


def sign(record: Record) -> SignedHead:
    """Check the entries since the last signed head, and sign the newest. Raises BrokenRecord."""
    with exclusive(record.files.signing):
        try:
            return _sign(record)
        except BrokenRecord as error:
            raise BrokenRecord(
                f"{error.cause} Nothing more is signed.",
                f"Restore {record.files.folder}, or move it away to start a new record.",
            ) from None


def _sign(record: Record) -> SignedHead:
    head = signed_head(record) or _begin(record)
    walk = Walk(record, head.seq, head.hash)
    for problem in walk.problems():
        raise BrokenRecord(problem)
    key = read_key(record.files.key) if walk.entries else None
    if key:
        # After a power cut, a head that was ahead of the database would look like a cut tail.
        sqlite.flush(record.files.database)
        head = key.sign(walk.seq, walk.hash)
        head.save(record.files.head)
    return head


def _begin(record: Record) -> SignedHead:
    """Make the key and the first head. The key is saved last, so a key without a head is never the work of a crash."""
    seed = os.urandom(SEED_BYTES)
    head = Key(seed).sign(0, chain.START)
    head.save(record.files.head)
    files.write_whole(record.files.key, seed)
    return head
