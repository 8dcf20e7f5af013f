"""Searches the record. The index catches up when someone searches, so a hook pays nothing for it."""

import json
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import closing
from functools import partial
from itertools import islice

from outrider.core import replies
from outrider.core.errors import UnknownEntry
from outrider.guard import dialects, hook_events
from outrider.guard.record import conversations, reading
from outrider.guard.record.locks import exclusive
from outrider.guard.record.store import Record
from outrider.host import sqlite
from outrider.host.search_index import IndexedText, TextIndex, snippet

_ENTRIES_A_FILE = 1000


def _sql_list(*kinds: str) -> str:
    return ", ".join(f"'{event}'" for event in dialects.events_of(*kinds))


_MESSAGES = _sql_list(hook_events.PROMPT, hook_events.REPLY)
_EDITS = _sql_list(hook_events.FILE_EDIT, hook_events.COMPLETION_EDIT)
# A title that was not cut short says all that a call or an edit is searched for.
_SEARCHED = f"""
    SELECT seq, id, ts_ms, conversation, event, tool, verdict, title,
        iif(event IN ({_MESSAGES}) OR title LIKE '%…', CAST(body AS BLOB), NULL)
    FROM entries CROSS JOIN bodies USING (seq)
    WHERE seq >= ? AND seq < ? AND run = '' AND source = 'hook'
        AND (verdict != '' OR event IN ({_MESSAGES}, {_EDITS}))
    ORDER BY seq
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
) -> list[replies.SearchHit]:
    """Return the hits, newest first. The conversations that were `delegated` are left to the session store."""
    searched = _searched_conversations(record, folder, conversation)
    if not record.exists or searched == set():
        return []
    left_out = set(delegated)

    def is_wanted(hit: IndexedText) -> bool:
        is_searched = searched is None or hit.source in searched
        return kind in (None, hit.kind) and is_searched and hit.source not in left_out

    with exclusive(record.files.indexing), sqlite.explained(record.files.database):
        hits = list(islice(filter(is_wanted, _matching(record, words)), limit))
    titles = {name: _title(record, name) for name in {hit.source for hit in hits}}
    return [
        replies.SearchHit(
            session=titles[hit.source],
            id=hit.source or None,
            run=None,
            seq=hit.seq,
            ts=hit.ts,
            kind=hit.kind,
            snippet=snippet(hit.text, words),
            entry=hit.origin,
        )
        for hit in hits
    ]


def _searched_conversations(record: Record, folder: str | None, conversation: str | None) -> set[str] | None:
    """Return the ids of the conversations to search, or None for all."""
    named = None if conversation is None else {conversations.id_of(record, conversation)}
    if folder is None:
        return named
    query = "SELECT id FROM conversations WHERE workspace IN (SELECT value FROM json_each(?))"
    rows = record.rows(query, (json.dumps(conversations.workspaces_of(record, folder)),))
    in_folder = {name for (name,) in rows}
    return in_folder if named is None else in_folder & named


def erase(record: Record, seqs: Iterable[int]) -> None:
    """Erase the index files that hold these entries. The caller must hold the lock on indexing."""
    TextIndex(record.files.index).erase({seq // _ENTRIES_A_FILE for seq in seqs})


def _matching(record: Record, words: Sequence[str]) -> Iterator[IndexedText]:
    index = TextIndex(record.files.index)
    file_numbers = range(record.last_seq() // _ENTRIES_A_FILE + 1)
    index.erase(index.numbers().difference(file_numbers))  # The database may have been replaced.
    for number in reversed(file_numbers):
        start = number * _ENTRIES_A_FILE
        query = "SELECT hash FROM entries WHERE seq < ? ORDER BY seq DESC LIMIT 1"
        for (last_hash,) in record.rows(query, (start + _ENTRIES_A_FILE,)):
            yield from index.find(number, {str(last_hash): partial(_passages, record, start)}, words)


def _passages(record: Record, start: int) -> Iterator[IndexedText]:
    """Yield the texts for the index file that begins at this seq."""
    gates = conversations.HookPairing()
    with closing(record.db.execute(_SEARCHED, (start - gates.LOOK_BACK, start + _ENTRIES_A_FILE))) as rows:
        for seq, name, ts_ms, conversation, event, tool, verdict, title, body in rows:
            head = {"seq": seq, "conversation": conversation, "event": event, "tool": tool}
            head |= {"verdict": verdict, "title": title}
            # An MCP call's second gate adds the server's name.
            is_repeat = gates.is_second(head) and tool != "MCP"
            if is_repeat or seq < start:
                continue
            kind, text = conversations.passage(reading.with_body(head, body) if body else head)
            yield IndexedText(conversation, name, seq, ts_ms / 1000, kind, text)


def _title(record: Record, conversation: str) -> str | None:
    try:
        return str(conversations.find(record, conversation)["session"])
    except UnknownEntry:
        return None
