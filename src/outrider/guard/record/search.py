"""Searching the record. The index catches up when someone searches, so a hook pays nothing for it."""

import json
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import closing
from functools import partial
from itertools import islice
from typing import Any

from outrider.core.errors import UnknownEntry
from outrider.guard.record import conversations, reading
from outrider.guard.record.locks import turn
from outrider.guard.record.store import Record
from outrider.host import sqlite
from outrider.host.search_index import IndexedText, TextIndex, snippet

_ENTRIES_A_FILE = 1000
# A title that was not cut short says all that a call or an edit is searched for.
_SEARCHED = """
    SELECT seq, id, ts_ms, conversation, event, tool, verdict, title,
        iif(event IN ('beforeSubmitPrompt', 'afterAgentResponse') OR title LIKE '%…', CAST(body AS BLOB), NULL)
    FROM entries CROSS JOIN bodies USING (seq)
    WHERE seq >= ? AND seq < ? AND run = '' AND source = 'hook' AND (
        verdict != '' OR event IN ('beforeSubmitPrompt', 'afterAgentResponse', 'afterFileEdit', 'afterTabFileEdit')
    ) ORDER BY seq
"""


def find(
    record: Record,
    words: Sequence[str],
    *,
    folder: str | None = None,
    conversation: str | None = None,
    delegated: Collection[str] = (),
    kind: str | None = None,
    limit: int = 20,
) -> list[dict[str, Any]]:
    """Newest first. The conversations that were `delegated` are left to the session store."""
    within = None if conversation is None else {conversations.id_of(record, conversation)}
    if folder is not None:
        query = "SELECT id FROM conversations WHERE workspace IN (SELECT value FROM json_each(?))"
        rows = record.rows(query, (json.dumps(conversations.workspaces_of(record, folder)),))
        within = {name for (name,) in rows if within is None or name in within}
    if not record.exists or within == set():
        return []
    left_out = set(delegated)
    with turn(record.files.indexing), sqlite.explained(record.files.database):
        wanted = (
            each
            for each in _matching(record, words)
            if kind in (None, each.kind)
            and (within is None or each.source in within)
            and each.source not in left_out
        )
        found = list(islice(wanted, limit))
    titles = {name: _title(record, name) for name in {each.source for each in found}}
    return [
        {"session": titles[each.source], "id": each.source or None, "run": None, "seq": each.seq}
        | {"ts": each.ts, "kind": each.kind, "snippet": snippet(each.text, words), "entry": each.origin}
        for each in found
    ]


def erase(record: Record, seqs: Iterable[int]) -> None:
    """For one who has the turn at indexing."""
    TextIndex(record.files.index).erase({seq // _ENTRIES_A_FILE for seq in seqs})


def _matching(record: Record, words: Sequence[str]) -> Iterator[IndexedText]:
    index, numbers = TextIndex(record.files.index), range(record.last_seq() // _ENTRIES_A_FILE + 1)
    index.erase(index.numbers().difference(numbers))  # The database may have been replaced.
    for number in reversed(numbers):
        start = number * _ENTRIES_A_FILE
        query = "SELECT hash FROM entries WHERE seq < ? ORDER BY seq DESC LIMIT 1"
        for (last,) in record.rows(query, (start + _ENTRIES_A_FILE,)):
            yield from index.find(number, {str(last): partial(_passages, record, start)}, words)


def _passages(record: Record, start: int) -> Iterator[IndexedText]:
    gates = conversations.HookPairing()
    with closing(record.db.execute(_SEARCHED, (start - gates.APART, start + _ENTRIES_A_FILE))) as rows:
        for seq, name, ts_ms, conversation, event, tool, verdict, title, body in rows:
            head = {"seq": seq, "conversation": conversation, "event": event, "tool": tool}
            head |= {"verdict": verdict, "title": title}
            # An MCP call's second gate adds the server's name.
            if (gates.is_second(head) and tool != "MCP") or seq < start:
                continue
            kind, text = conversations.passage(reading.opened(head, body) if body else head)
            yield IndexedText(conversation, name, seq, ts_ms / 1000, kind, text)


def _title(record: Record, conversation: str) -> str | None:
    try:
        return str(conversations.find(record, conversation)["session"])
    except UnknownEntry:
        return None
