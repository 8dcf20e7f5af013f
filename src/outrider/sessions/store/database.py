"""The store: sessions, runs and events in one SQLite file, which only the daemon writes."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

import msgspec

from outrider.core import states
from outrider.host import sqlite
from outrider.sessions.store.eventlog import EventLog
from outrider.sessions.store.rows import Progress, RunRow, SessionRow
from outrider.sessions.store.schema import MIGRATIONS
from outrider.sessions.titles import fold

_encode = msgspec.json.Encoder().encode
decode_session = msgspec.json.Decoder(SessionRow).decode
decode_run = msgspec.json.Decoder(RunRow).decode
decode_progress = msgspec.json.Decoder(Progress).decode

_CHECKPOINT_AFTER_S = 0.5
_LONG_LOG_PAGES = 3000

T = TypeVar("T")


class Store:
    def __init__(self, path: str) -> None:
        self.path = path
        self.db = sqlite.connect(path, MIGRATIONS)
        # Checkpoints wait for the disk, so a thread does them. This is for when it cannot keep up.
        self.db.execute("PRAGMA wal_autocheckpoint = 32000")
        self.db.execute("PRAGMA journal_size_limit = 67108864")
        self.db.execute("PRAGMA secure_delete = ON")
        self.open_to_streams = asyncio.Event()
        self.open_to_streams.set()
        self.events = EventLog(self.db)
        self._checkpoint: asyncio.Task[None] | None = None

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """What commits survives a kill. Nothing inside may await."""
        with sqlite.transaction(self.db, self.path):
            yield
        self._checkpoint = self._checkpoint or asyncio.create_task(self._check_point())

    async def flush(self) -> None:
        """Make all commits so far survive a power cut too."""
        await asyncio.to_thread(sqlite.flush, self.path)

    async def _check_point(self) -> None:
        await asyncio.sleep(_CHECKPOINT_AFTER_S)
        try:
            if await asyncio.to_thread(sqlite.checkpoint, self.path) > _LONG_LOG_PAGES:
                # The log starts over only if nothing was added to it during a checkpoint.
                self.open_to_streams.clear()
                await asyncio.to_thread(sqlite.checkpoint, self.path)
        finally:
            self.open_to_streams.set()
            self._checkpoint = None

    def close(self) -> None:
        if self._checkpoint:
            self._checkpoint.cancel()
        self.db.close()

    def add_session(self, session: SessionRow) -> None:
        session.number = self._insert(
            "INSERT INTO sessions (uid, folded, repo, runtime, status, updated) VALUES (?, ?, ?, ?, ?, ?)",
            (
                session.uid,
                fold(session.title),
                session.repo,
                session.options.runtime,
                states.CREATED,
                session.created,
            ),
        )
        self.save_session(session)
        self._add_caller(session.caller, session.number)

    def save_session(self, session: SessionRow) -> None:
        self.db.execute(
            "UPDATE sessions SET folded = ?, conversation = ?, repo = ?, record = ? WHERE number = ?",
            (fold(session.title), session.conversation.id, session.repo, _encode(session), session.number),
        )

    def add_run(self, run: RunRow) -> None:
        run.number = self._insert(
            "INSERT INTO runs (id, session, status, created, progress) VALUES (?, ?, ?, ?, ?)",
            (run.id, run.session, run.status, run.created, b"{}"),
        )
        self.save_run(run, run.created)
        self._add_caller(run.caller, run.session)

    def save_run(self, run: RunRow, now: float) -> None:
        self.db.execute(
            "UPDATE runs SET status = ?, record = ? WHERE number = ?", (run.status, _encode(run), run.number)
        )
        # A session shows the run whose turn came last.
        if run.first_seq is not None:
            self.db.execute(
                "UPDATE sessions SET run = ?, status = ?, updated = ? WHERE number = ?",
                (run.number, run.status, now, run.session),
            )

    def save_progress(self, run: int, progress: Progress, cursor: bytes | None) -> None:
        self.db.execute(
            "UPDATE runs SET progress = ?, cursor = coalesce(?, cursor) WHERE number = ?",
            (_encode(progress), cursor, run),
        )

    def save_state(self, run: int, state: bytes) -> None:
        self.db.execute("UPDATE runs SET state = ? WHERE number = ?", (state, run))

    def forget_attempt(self, run: int) -> None:
        self.db.execute("UPDATE runs SET state = NULL, cursor = NULL WHERE number = ?", (run,))

    def attempt(self, run: int) -> tuple[bytes | None, bytes | None]:
        """A runtime's state and cursor."""
        state, cursor = self.db.execute("SELECT state, cursor FROM runs WHERE number = ?", (run,)).fetchone()
        return state, cursor

    def session_by_uid(self, uid: str) -> SessionRow | None:
        return self._one(decode_session, "SELECT record FROM sessions WHERE uid = ?", uid)

    def session_by_number(self, number: int) -> SessionRow | None:
        return self._one(decode_session, "SELECT record FROM sessions WHERE number = ?", number)

    def session_by_title(self, title: str) -> SessionRow | None:
        return self._one(decode_session, "SELECT record FROM sessions WHERE folded = ?", fold(title))

    def session_by_conversation(self, conversation: str) -> SessionRow | None:
        return self._one(decode_session, "SELECT record FROM sessions WHERE conversation = ?", conversation)

    def run(self, run: str) -> RunRow | None:
        return self._one(decode_run, "SELECT record FROM runs WHERE id = ?", run)

    def shown_run(self, session: int) -> RunRow | None:
        query = "SELECT runs.record FROM sessions JOIN runs ON runs.number = run WHERE sessions.number = ?"
        return self._one(decode_run, query, session)

    def progress(self, run: int) -> Progress:
        return self._one(decode_progress, "SELECT progress FROM runs WHERE number = ?", run) or Progress()

    def runs_of(self, session: int) -> list[RunRow]:
        """Those that had their turn, in that order."""
        rows = self.db.execute("SELECT record FROM runs WHERE session = ?", (session,))
        runs = (decode_run(record) for (record,) in rows)
        return sorted((run for run in runs if run.first_seq is not None), key=lambda run: run.first_seq or 0)

    def live_runs(self) -> list[RunRow]:
        rows = self.db.execute(
            "SELECT record FROM runs WHERE status IN ('queued', 'running') ORDER BY number"
        )
        return [decode_run(record) for (record,) in rows]

    def sessions_starting(self, prefix: str, limit: int) -> list[SessionRow]:
        rows = self.db.execute(
            "SELECT record FROM sessions WHERE folded >= ?1 AND folded < ?1 || char(1114111) LIMIT ?2",
            (fold(prefix), limit),
        )
        return [decode_session(record) for (record,) in rows]

    def folded_titles(self, prefix: str) -> set[str]:
        query = "SELECT folded FROM sessions WHERE folded >= ?1 AND folded < ?1 || char(1114111)"
        return {title for (title,) in self.db.execute(query, (fold(prefix),))}

    def recent_sessions(self, conditions: dict[str, object], offset: int, limit: int) -> list[SessionRow]:
        """`conditions` maps SQL with one `?` to its value; one whose value is None is left out."""
        given = {sql: value for sql, value in conditions.items() if value is not None}
        rows = self.db.execute(
            f"SELECT record FROM sessions WHERE {' AND '.join(given) or 1}"
            " ORDER BY updated DESC, number DESC LIMIT ? OFFSET ?",
            (*given.values(), limit, offset),
        )
        return [decode_session(record) for (record,) in rows]

    def _add_caller(self, caller: str | None, session: int) -> None:
        if caller is not None:
            self.db.execute("INSERT OR IGNORE INTO callers VALUES (?, ?)", (caller, session))

    def _insert(self, sql: str, values: tuple[object, ...]) -> int:
        return self.db.execute(sql, values).lastrowid or 0

    def _one(self, decode: Callable[[bytes], T], sql: str, value: object) -> T | None:
        row = self.db.execute(sql, (value,)).fetchone()
        return decode(row[0]) if row else None
