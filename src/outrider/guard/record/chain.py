"""How entries are hashed. docs/record.md says the same, for those who check an export with their own code."""

from __future__ import annotations

import json

# What hashlib would give us, without the time that it takes to load OpenSSL.
from _blake2 import blake2b

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

# What an entry's hash covers, in order.
FIELDS = (
    *("seq", "id", "ts_ms", "source", "event", "conversation", "run", "workspace", "model"),
    *("cursor_version", "surface", "tool", "verdict", "rule", "about", "body_hash"),
)
COLUMNS = ", ".join(FIELDS)
START = "0" * 64

encode = json.JSONEncoder(separators=(",", ":"), check_circular=False, default=repr).encode


def digest(data: bytes) -> str:
    return blake2b(data, digest_size=32).hexdigest()


def link(previous: str, values: Sequence[object]) -> str:
    """Return an entry's hash, from that of the entry before and its own FIELDS."""
    return digest(f"{previous}{encode(values)}".encode())


def body_hash(title: str, body: bytes) -> str:
    return digest(b"%b\n%b" % (title.encode(), body))
