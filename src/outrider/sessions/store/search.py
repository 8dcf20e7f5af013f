"""Searching sessions. The index catches up when someone searches, so storing an event pays nothing for it."""

import json
import sqlite3
from collections.abc import Collection, Iterable, Sequence
from contextlib import closing
from functools import partial
from itertools import islice
from typing import Any

import msgspec
from msgspec import Struct

from outrider.core import states
from outrider.core.json_text import string
from outrider.host import sqlite
from outrider.host.paths import Home
from outrider.host.search_index import IndexedText, Parts, TextIndex, snippet
from outrider.sessions.store.database import decode_run, decode_session
from outrider.sessions.store.eventlog import KIND_NUMBERS, SEQ_BITS, EventLog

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


_decode = msgspec.json.Decoder(_Body).decode


def find(
    home: Home, words: Sequence[str], uids: Collection[str] | None, kind: str | None, limit: int
) -> list[dict[str, Any]]:
    """Blocks, and is for one thread at a time. The last run's hits come first, and its newest first."""
    with sqlite.explained(home.store), closing(sqlite.reader(home.store)) as db:
        index = TextIndex(home.search)
        found = (
            passage
            for number in _files(db, index, uids)
            for passage in index.find(number, _parts(db, number), words)
            if kind in (None, passage.kind) and (uids is None or passage.source in uids)
        )
        return [
            {"session": decode_session(record).title, "id": each.source, "run": each.origin, "seq": each.seq}
            | {"ts": each.ts, "kind": each.kind, "snippet": snippet(each.text, words)}
            for each in islice(found, limit)
            for (record,) in db.execute("SELECT record FROM sessions WHERE uid = ?", (each.source,))
        ]


def erase(home: Home, runs: Iterable[int]) -> None:
    TextIndex(home.search).erase({run // _RUNS_A_FILE for run in runs})


def _files(db: sqlite3.Connection, index: TextIndex, uids: Collection[str] | None) -> list[int]:
    """The numbers of those that can hold a hit, the newest first."""
    select = f"SELECT DISTINCT number / {_RUNS_A_FILE} FROM runs"
    if uids is None:
        numbers = {number for (number,) in db.execute(select)}
        index.erase(index.numbers() - numbers)  # The store may have been replaced, as by a backup.
    else:
        chosen = "SELECT number FROM sessions WHERE uid IN (SELECT value FROM json_each(?))"
        rows = db.execute(f"{select} WHERE session IN ({chosen})", (json.dumps(list(uids)),))
        numbers = {number for (number,) in rows}
    return sorted(numbers, reverse=True)


def _parts(db: sqlite3.Connection, number: int) -> Parts:
    runs = db.execute(
        "SELECT id, runs.status, session, uid FROM runs CROSS JOIN sessions ON sessions.number = session"
        " WHERE runs.number >= ? AND runs.number < ? ORDER BY runs.number",
        (number * _RUNS_A_FILE, (number + 1) * _RUNS_A_FILE),
    )
    parts = {}
    for run, status, session, uid in runs.fetchall():
        name = f"{run} so far: {EventLog(db).count(session)}" if status in states.LIVE else run
        parts[name] = partial(_passages, db, uid, run)
    return parts


def _passages(db: sqlite3.Connection, uid: str, run_id: str) -> list[IndexedText]:
    """A reply runs on until a call or a prompt, whatever else comes between."""
    run = decode_run(db.execute("SELECT record FROM runs WHERE id = ?", (run_id,)).fetchone()[0])
    base = run.session << SEQ_BITS
    first, last = base + (run.first_seq or 0), base + (1 << SEQ_BITS) - 1
    (last,) = db.execute(_ENDING, (first, last, run.number)).fetchone() or (last,)
    unnamed = dict.fromkeys(file.path for file in run.files or ())
    found: list[tuple[int, float, str, list[str]]] = []
    reply: list[str] | None = None
    for place, ts, number, raw in db.execute(_EVENTS, (first, last, run.number)):
        kind, body = states.KINDS[number], _decode(raw)
        if kind == "content":
            if reply is None:
                found.append((place, ts, kind, reply := []))
            reply.append(body.text or "")
        elif body.event == "ended":
            # What git says the run changed and no event names: the files that its commands wrote.
            found.append((place, ts, kind, ["\n".join(unnamed)]))
        else:
            found.append((place, ts, kind, [_text(kind, body) or ""]))
            if kind == "file_diff":
                unnamed.pop(body.path, None)
            elif kind in ("prompt", "tool_use"):
                reply = None
    return [
        IndexedText(uid, run.id, place - base, ts, kind, text)
        for place, ts, kind, pieces in found
        if (text := "".join(pieces))
    ]


def _text(kind: str, body: _Body) -> str | None:
    if kind == "prompt" or body.event == "plan":
        return body.text
    if body.title is None:
        return body.path
    path = string(body.input and body.input.path)
    return body.title if path.endswith(body.title) else f"{body.title} {path}".rstrip()
