"""Searching sessions. The index catches up when someone searches, so storing an event pays nothing for it.

The index is a folder of numbered files, each of which covers a range of runs.
"""

import json
import sqlite3
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import closing
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct

from outrider.core import replies, states
from outrider.core.json_text import string
from outrider.host import sqlite
from outrider.host.paths import Home
from outrider.host.search_index import IndexedText, Parts, TextIndex, snippet
from outrider.sessions.store.database import decode_run, decode_session
from outrider.sessions.store.eventlog import KIND_NUMBERS, LAST_SEQ, EventLog, event_id
from outrider.sessions.store.rows import RunRow

SEARCHED_KINDS = ("prompt", "content", "tool_use", "tool_result", "file_diff", "lifecycle")
_RUNS_A_FILE = 32
_EVENTS = f"""
    SELECT id, ts, kind, body FROM events WHERE id BETWEEN ? AND ? AND run = ?
    AND +kind IN {tuple(KIND_NUMBERS[kind] for kind in SEARCHED_KINDS)} ORDER BY id
"""
_ENDING = f"""
    SELECT id FROM events WHERE id BETWEEN ? AND ? AND run = ? AND kind = {KIND_NUMBERS["lifecycle"]}
    AND json_extract(CAST(body AS TEXT), '$.event') = 'ended' ORDER BY id LIMIT 1
"""


class _Input(Struct, gc=False):
    path: Any = None


class _Body(Struct, gc=False):
    """The fields of any event that are searched."""

    text: str | None = None
    title: str | None = None
    input: _Input | None = None
    path: str = ""
    event: str = ""


class _Passage(NamedTuple):
    """The searchable text of one event, or of all the fragments of one reply."""

    seq: int
    ts: float
    kind: str
    pieces: list[str]


_decode_body = msgspec.json.Decoder(_Body).decode


def find(
    home: Home, words: Sequence[str], uids: Collection[str] | None, kind: str | None, limit: int
) -> list[replies.SearchHit]:
    """Return the hits in those sessions, or in all, the newest first. It blocks, and is for one thread at a time."""
    with sqlite.explained(home.store), closing(sqlite.reader(home.store)) as db:
        hits = []
        for match in islice(_matches(db, TextIndex(home.search), words, uids, kind), limit):
            row = db.execute("SELECT record FROM sessions WHERE uid = ?", (match.source,)).fetchone()
            if row is None:  # It was removed meanwhile.
                continue
            hits.append(
                replies.SearchHit(
                    session=decode_session(row[0]).title,
                    id=match.source,
                    run=match.origin,
                    seq=match.seq,
                    ts=match.ts,
                    kind=match.kind,
                    snippet=snippet(match.text, words),
                )
            )
        return hits


def erase(home: Home, runs: Iterable[int]) -> None:
    """Delete the index files that cover those runs."""
    TextIndex(home.search).erase({run // _RUNS_A_FILE for run in runs})


def _matches(
    db: sqlite3.Connection,
    index: TextIndex,
    words: Sequence[str],
    uids: Collection[str] | None,
    kind: str | None,
) -> Iterator[IndexedText]:
    for file_number in _file_numbers(db, index, uids):
        for match in index.find(file_number, _parts(db, file_number), words):
            if kind in (None, match.kind) and (uids is None or match.source in uids):
                yield match


def _file_numbers(db: sqlite3.Connection, index: TextIndex, uids: Collection[str] | None) -> list[int]:
    """Return the numbers of the index files that can hold a hit, the newest first."""
    select = f"SELECT DISTINCT number / {_RUNS_A_FILE} FROM runs"
    if uids is None:
        numbers = {number for (number,) in db.execute(select)}
        index.erase(index.numbers() - numbers)  # The store may have been replaced, as by a backup.
    else:
        chosen = "SELECT number FROM sessions WHERE uid IN (SELECT value FROM json_each(?))"
        rows = db.execute(f"{select} WHERE session IN ({chosen})", (json.dumps(list(uids)),))
        numbers = {number for (number,) in rows}
    return sorted(numbers, reverse=True)


def _parts(db: sqlite3.Connection, file_number: int) -> Parts:
    """Return what that index file must hold. A live run's name changes as it grows, so it is indexed again."""
    runs = db.execute(
        "SELECT id, runs.status, session, uid FROM runs CROSS JOIN sessions ON sessions.number = session"
        " WHERE runs.number >= ? AND runs.number < ? ORDER BY runs.number",
        (file_number * _RUNS_A_FILE, (file_number + 1) * _RUNS_A_FILE),
    )
    parts = {}
    for run_id, status, session, uid in runs.fetchall():
        name = f"{run_id} so far: {EventLog(db).count(session)}" if status in states.LIVE else run_id
        parts[name] = partial(_texts_of_run, db, uid, run_id)
    return parts


def _texts_of_run(db: sqlite3.Connection, uid: str, run_id: str) -> list[IndexedText]:
    (stored,) = db.execute("SELECT record FROM runs WHERE id = ?", (run_id,)).fetchone()
    texts = []
    for passage in _passages(db, decode_run(stored)):
        if text := "".join(passage.pieces):
            texts.append(IndexedText(uid, run_id, passage.seq, passage.ts, passage.kind, text))
    return texts


def _passages(db: sqlite3.Connection, run: RunRow) -> list[_Passage]:
    """Read a run's events. A reply runs on until a call or a prompt, whatever else comes between."""
    first_id = event_id(run.session, run.first_seq or 0)
    last_id = event_id(run.session, LAST_SEQ)
    if ending := db.execute(_ENDING, (first_id, last_id, run.number)).fetchone():
        last_id = ending[0]
    # What git says the run changed and no event names: the files that its commands wrote.
    unnamed_files = dict.fromkeys(file.path for file in run.files or ())
    passages = []
    reply: list[str] | None = None
    for row_id, ts, kind_number, stored in db.execute(_EVENTS, (first_id, last_id, run.number)):
        seq = row_id & LAST_SEQ
        kind = states.KINDS[kind_number]
        body = _decode_body(stored)
        if kind == "content":
            if reply is None:
                reply = []
                passages.append(_Passage(seq, ts, kind, reply))
            reply.append(body.text or "")
        elif body.event == "ended":
            passages.append(_Passage(seq, ts, kind, ["\n".join(unnamed_files)]))
        else:
            passages.append(_Passage(seq, ts, kind, [_searched_text(kind, body)]))
            if kind == "file_diff":
                unnamed_files.pop(body.path, None)
            elif kind in ("prompt", "tool_use"):
                reply = None
    return passages


def _searched_text(kind: str, body: _Body) -> str:
    if kind == "prompt" or body.event == "plan":
        return body.text or ""
    if body.title is None:
        return body.path
    path = string(body.input.path) if body.input else ""
    if path.endswith(body.title):
        return body.title
    return f"{body.title} {path}".rstrip()
