"""Sends entries on, from where the last export to the same place stopped."""

from collections.abc import Callable
from typing import Any

from outrider.guard.record import chain, reading
from outrider.guard.record.store import Record

# Entries, each with its line of JSON.
Lines = list[tuple[dict[str, Any], str]]


def export(
    record: Record, send: Callable[[Lines], None], *, after: int | None = None, destination: str | None = None
) -> int:
    """Give the entries to `send`, which raises unless they arrived. Returns how many did."""
    # Hashed, since an address may hold a password.
    name = chain.digest(destination.encode(errors="replace")) if destination else None
    if after is None:
        earlier = record.rows("SELECT seq FROM exports WHERE destination = ?", (name,))
        after = earlier[0][0] if earlier else 0
    sent = 0
    for page in reading.pages(record, after):
        send([(head, _line(head, body)) for head, body in page])
        sent += len(page)
        if name:
            last_head, _ = page[-1]
            with record.transaction():
                record.db.execute("INSERT OR REPLACE INTO exports VALUES (?, ?)", (name, last_head["seq"]))
    return sent


def _line(head: dict[str, Any], body: bytes | None) -> str:
    """Return an entry as JSON. The body goes in as it was hashed."""
    text = "null" if body is None else body.decode("ascii", "replace")
    return f'{chain.encode(head)[:-1]},"body":{text}}}'
