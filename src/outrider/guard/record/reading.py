"""Reads the record's entries, as plain values that JSON can hold."""

from __future__ import annotations

import json

from outrider.core.errors import BrokenRecord, UnknownEntry
from outrider.core.wording import one_line
from outrider.guard.entry import LISTS, TEXTS, Command, Entry, clean
from outrider.guard.record import chain
from outrider.host.sqlite import explained

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Mapping, Sequence
    from typing import Any

    from outrider.guard.record.store import Record

_NAMES = (*chain.FIELDS, "hash", "title")
_SELECT = f"SELECT {', '.join(_NAMES)}"
_FROM = "FROM entries LEFT JOIN bodies USING (seq)"
_MOST_RELATED = 100
_PAGE_ENTRIES = 1000
_PAGE_BYTES = 2 << 20


def log(
    record: Record,
    *,
    conversation: str | None = None,
    run: str | None = None,
    workspaces: Sequence[str] | None = None,
    event: str | None = None,
    verdicts: Sequence[str] = (),
    rule: str | None = None,
    since: float | None = None,
    before: int | None = None,
    limit: int = 50,
) -> list[dict[str, Any]]:
    """Return entries below seq `before`, newest first, without bodies. An expired one's `title` is None."""
    listed_workspaces = None if workspaces is None else json.dumps(workspaces)
    conditions = {
        "conversation = ?": conversation,
        "run = ?": run,
        "workspace IN (SELECT value FROM json_each(?))": listed_workspaces,
        "event = ? COLLATE NOCASE": event,
        "rule = ?": rule,
        "ts_ms >= ?": None if since is None else since * 1000,
        "seq < ?": before,
    }
    if verdicts:
        # Spelled as in the index of flagged entries, so that SQLite uses it.
        rare = "" if "allow" in verdicts else "verdict NOT IN ('', 'allow') AND "
        conditions[f"{rare}verdict IN (SELECT value FROM json_each(?))"] = json.dumps(verdicts)
    where, values = where_clause(conditions)
    query = f"{_SELECT} {_FROM} WHERE {where} ORDER BY seq DESC LIMIT ?"
    return [_head(row) for row in record.rows(query, (*values, limit))]


def count_refusals(record: Record, since: float) -> list[tuple[str, str, int]]:
    """Count the refused calls from that time on. A row is a local ISO date, a rule and its number of calls."""
    query = """
    SELECT date(ts_ms / 1000, 'unixepoch', 'localtime'), rule, count(DISTINCT id) FROM entries
    WHERE verdict NOT IN ('', 'allow') AND verdict = 'block' AND ts_ms >= ? GROUP BY 1, 2
"""
    return record.rows(query, (since * 1000,))


def entry(record: Record, name: str) -> dict[str, Any]:
    """Return the last entry with that id, or start of one, with its body.

    `related` holds the earlier ones with the id, such as the hold before an approval, and the acts about it.
    """
    entry_id = complete_id(record, "SELECT DISTINCT id FROM entries", name.strip().lower(), "entry")
    (last,) = record.rows(f"{_SELECT}, body {_FROM} WHERE id = ? ORDER BY seq DESC LIMIT 1", (entry_id,))
    head = _head(last)
    query = f"{_SELECT} {_FROM} WHERE (id = ?1 OR about = ?1 AND about != '') AND seq != ?2 ORDER BY seq DESC LIMIT ?3"
    related = record.rows(query, (entry_id, head["seq"], _MOST_RELATED))
    return {**with_body(head, last[-1]), "related": [_head(row) for row in reversed(related)]}


def with_body(head: dict[str, Any], body: bytes | None) -> dict[str, Any]:
    """Return an entry with the four parts of its body.

    `entry` and `verdict_details` are None if it was not judged. All four are if it has expired.
    """
    try:
        parts = {} if body is None else dict(json.loads(body))
    except (ValueError, TypeError):
        raise BrokenRecord(
            f"The body of entry {head['seq']} is damaged.", "Run `outrider guard verify`."
        ) from None
    names = {"payload": "payload", "entry": "entry", "verdict_details": "verdict", "notes": "notes"}
    return {**head, "expired": body is None, **{name: parts.get(part) for name, part in names.items()}}


def pages(
    record: Record, after: int = 0, where: str = "1", values: Sequence[object] = ()
) -> Iterator[list[tuple[dict[str, Any], bytes | None]]]:
    """Yield the entries there are now, oldest first, each with its stored body. No read is open between pages."""
    query = f"{_SELECT}, CAST(body AS BLOB) {_FROM} WHERE seq > ? AND seq <= ? AND {where} ORDER BY seq"
    last = record.last_seq()
    while after < last:
        page = []
        room = _PAGE_BYTES
        with explained(record.files.database):
            cursor = record.db.execute(query, (after, last, *values))
            for row in cursor:
                body = row[-1]
                page.append((_head(row), body))
                room -= len(body or b"")
                if room < 0 or len(page) == _PAGE_ENTRIES:
                    break
            cursor.close()
        if not page:
            return
        yield page
        last_head, _ = page[-1]
        after = last_head["seq"]


def judged_entry(stored: Mapping[str, Any]) -> Entry:
    """Return the call as the rules saw it, but redacted."""
    seen = stored["entry"]
    if not seen:
        why = "has expired" if stored["expired"] else "is not a call that was judged"
        raise UnknownEntry(f"Entry {stored['id']} {why}.", "`outrider guard log --refused` lists refusals.")
    call = Entry()
    for name in (*TEXTS, *LISTS, "roots", "user_home", "flaw", "is_contained"):
        if name in seen:
            setattr(call, name, seen[name])
    call.commands = [Command(command["program"], command["args"]) for command in seen["commands"]]
    call.conversation = stored["conversation"]
    return call


def complete_id(record: Record, select: str, start: str, noun: str) -> str:
    """Return the one id from the query `select` that is, or else starts with, `start`."""
    start = clean(start)
    # 1114111 is the last character of Unicode.
    query = f"{select} WHERE id >= ?1 AND id < ?1 || char(1114111) ORDER BY id LIMIT 2"
    ids: list[str] = [name for (name,) in record.rows(query, (start,))] if start else []
    if not ids:
        raise UnknownEntry(
            f"The record has no {noun} {one_line(start, 80)!r}.", "`outrider guard log` shows what it holds."
        )
    if len(ids) > 1 and ids[0] != start:
        raise UnknownEntry(f"More than one {noun} starts with {start!r}.", "Give more of the id.")
    return ids[0]


def where_clause(conditions: Mapping[str, object]) -> tuple[str, list[object]]:
    """Return SQL and its values. Each condition has one `?`, and is left out if its value is None."""
    given = {sql: value for sql, value in conditions.items() if value is not None}
    values = [clean(value) if isinstance(value, str) else value for value in given.values()]
    return " AND ".join(given) or "1", values


def _head(row: Sequence[Any]) -> dict[str, Any]:
    head = dict(zip(_NAMES, row, strict=False))
    head["ts"] = head["ts_ms"] / 1000 if isinstance(head["ts_ms"], int) else 0
    return head
