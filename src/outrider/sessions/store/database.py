"""The store: sessions, runs and events in one SQLite file, which only the daemon writes."""

import asyncio
import json
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeVar

import msgspec

from outrider.core import states
from outrider.host import sqlite
from outrider.sessions.store import format_1
from outrider.sessions.store.eventlog import EventLog
from outrider.sessions.store.rows import Progress, RunRow, SessionRow
from outrider.sessions.store.schema import MIGRATIONS
from outrider.sessions.titles import fold

T = TypeVar("T")

_CHECKPOINT_AFTER_S = 0.5
_LONG_LOG_PAGES = 3000
_TITLE_HAS_PREFIX = "folded >= ?1 AND folded < ?1 || char(1114111)"  # That is the last character of Unicode.

_encode = msgspec.json.Encoder().encode
_decode_progress = msgspec.json.Decoder(Progress).decode
_decode_todays_run = msgspec.json.Decoder(RunRow).decode
decode_session = msgspec.json.Decoder(SessionRow).decode


def decode_run(stored: bytes) -> RunRow:
    """Decode a run of any format."""
    try:
        return _decode_todays_run(stored)
    except msgspec.ValidationError:
        return format_1.upgraded_run(stored)


class Attempt(NamedTuple):
    """What a runtime has stored in order to carry on after a restart, as JSON."""

    state: bytes | None
    cursor: bytes | None


class SessionFilter(NamedTuple):
    """Which sessions are wanted. A field that is None admits all."""

    status: str | None = None
    runtime: str | None = None
    repo: str | None = None
    repo_outside: str | None = None  # A folder that the repository is not in.
    work_tree: str | None = None  # Where the agent works, which for a worktree is not `repo`.
    title_contains: str | None = None
    updated_since: float | None = None
    caller: str | None = None  # One who has made the session, sent to it or subscribed to it.
    numbers: Collection[int] | None = None

    def conditions(self) -> dict[str, object]:
        """Return the SQL of each condition, which has one `?`, with the value for that."""
        numbers = None if self.numbers is None else json.dumps(list(self.numbers))
        possible = {
            "status = ?": self.status,
            "runtime = ?": self.runtime,
            "repo = ?": self.repo,
            "instr(repo, ? || '/') != 1": self.repo_outside,
            "json_extract(CAST(record AS TEXT), '$.place.repo') = ?": self.work_tree,
            "instr(folded, ?)": fold(self.title_contains or "") or None,
            "updated >= ?": self.updated_since,
            "number IN (SELECT session FROM callers WHERE caller = ?)": self.caller,
            "number IN (SELECT value FROM json_each(?))": numbers,
        }
        return {sql: value for sql, value in possible.items() if value is not None}


class Store:
    """The daemon's connection to the store. Call the methods that write inside `transaction`."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.db = sqlite.connect(path, MIGRATIONS)  # Only the modules of this package use it.
        # Checkpoints wait for the disk, so a thread does them. This limit is for when it cannot keep up.
        self.db.execute("PRAGMA wal_autocheckpoint = 32000")
        self.db.execute("PRAGMA journal_size_limit = 67108864")
        self.db.execute("PRAGMA secure_delete = ON")
        self.open_to_streams = asyncio.Event()  # It is cleared while a long log is being emptied.
        self.open_to_streams.set()
        self.events = EventLog(self.db)
        self._checkpoint: asyncio.Task[None] | None = None

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Commit the block's writes together, so that they survive a kill. Nothing inside may await."""
        with sqlite.transaction(self.db, self.path):
            yield
        if self._checkpoint is None:
            self._checkpoint = asyncio.create_task(self._checkpoint_soon())

    async def flush(self) -> None:
        """Make all commits so far survive a power cut too."""
        await asyncio.to_thread(sqlite.flush, self.path)

    def close(self) -> None:
        if self._checkpoint:
            self._checkpoint.cancel()
        self.db.close()

    # Writing

    def add_session(self, session: SessionRow) -> None:
        """Store a new session, and give it its number."""
        title = fold(session.title)
        session.number = self._insert(
            "INSERT INTO sessions (uid, folded, repo, runtime, status, updated) VALUES (?, ?, ?, ?, ?, ?)",
            (session.uid, title, session.repo, session.options.runtime, states.CREATED, session.created),
        )
        self.save_session(session)
        self.add_caller(session.caller, session.number)

    def save_session(self, session: SessionRow) -> None:
        self.db.execute(
            "UPDATE sessions SET folded = ?, conversation = ?, repo = ?, record = ? WHERE number = ?",
            (fold(session.title), session.conversation.id, session.repo, _encode(session), session.number),
        )

    def add_run(self, run: RunRow) -> None:
        """Store a new run, and give it its number."""
        run.number = self._insert(
            "INSERT INTO runs (id, session, status, created, progress) VALUES (?, ?, ?, ?, ?)",
            (run.id, run.session, run.status, run.created, b"{}"),
        )
        self.save_run(run, run.created)
        self.add_caller(run.caller, run.session)

    def save_run(self, run: RunRow, now: float) -> None:
        self.db.execute(
            "UPDATE runs SET status = ?, record = ? WHERE number = ?", (run.status, _encode(run), run.number)
        )
        # A session shows the run whose turn came last.
        if run.has_had_turn:
            self.db.execute(
                "UPDATE sessions SET run = ?, status = ?, updated = ? WHERE number = ?",
                (run.number, run.status, now, run.session),
            )

    def save_progress(self, run: int, progress: Progress, cursor: bytes | None) -> None:
        """Store a run's summary row, and its runtime's reading position unless that is None."""
        self.db.execute(
            "UPDATE runs SET progress = ?, cursor = coalesce(?, cursor) WHERE number = ?",
            (_encode(progress), cursor, run),
        )

    def save_state(self, run: int, state: bytes) -> None:
        self.db.execute("UPDATE runs SET state = ? WHERE number = ?", (state, run))

    def forget_attempt(self, run: int) -> None:
        self.db.execute("UPDATE runs SET state = NULL, cursor = NULL WHERE number = ?", (run,))

    def add_caller(self, caller: str | None, session: int) -> None:
        """Count the session among that caller's own, to list and to wait for."""
        if caller is not None:
            self.db.execute("INSERT OR IGNORE INTO callers VALUES (?, ?)", (caller, session))

    # Reading sessions

    def session_by_uid(self, uid: str) -> SessionRow | None:
        return self._one(decode_session, "SELECT record FROM sessions WHERE uid = ?", uid)

    def session_by_number(self, number: int) -> SessionRow | None:
        return self._one(decode_session, "SELECT record FROM sessions WHERE number = ?", number)

    def session_by_title(self, title: str) -> SessionRow | None:
        return self._one(decode_session, "SELECT record FROM sessions WHERE folded = ?", fold(title))

    def session_by_conversation(self, conversation: str) -> SessionRow | None:
        return self._one(decode_session, "SELECT record FROM sessions WHERE conversation = ?", conversation)

    def sessions_starting(self, prefix: str, limit: int) -> list[SessionRow]:
        """Return the sessions whose titles start with `prefix`."""
        query = f"SELECT record FROM sessions WHERE {_TITLE_HAS_PREFIX} LIMIT ?2"
        return [decode_session(stored) for stored in self._column(query, fold(prefix), limit)]

    def folded_titles(self, prefix: str) -> set[str]:
        """Return the titles that start with `prefix`, in the form in which they are compared."""
        return set(self._column(f"SELECT folded FROM sessions WHERE {_TITLE_HAS_PREFIX}", fold(prefix)))

    def recent_sessions(self, wanted: SessionFilter, offset: int, limit: int) -> list[SessionRow]:
        """Return a page of the wanted sessions, the last used first."""
        conditions = wanted.conditions()
        where = " AND ".join(conditions) or "TRUE"
        query = (
            f"SELECT record FROM sessions WHERE {where} ORDER BY updated DESC, number DESC LIMIT ? OFFSET ?"
        )
        return [decode_session(stored) for stored in self._column(query, *conditions.values(), limit, offset)]

    def session_uids(self, wanted: SessionFilter) -> set[str]:
        conditions = wanted.conditions()
        where = " AND ".join(conditions) or "TRUE"
        return set(self._column(f"SELECT uid FROM sessions WHERE {where}", *conditions.values()))

    def sessions_unused_since(self, when: float) -> set[int]:
        """Return their numbers."""
        return set(self._column("SELECT number FROM sessions WHERE updated < ?", when))

    def last_used(self, session: int) -> float:
        (updated,) = self._column("SELECT updated FROM sessions WHERE number = ?", session)
        return float(updated)

    def recent_repos(self, outside: str, limit: int) -> list[str]:
        """Return the repositories of the sessions, the last used first, less those in the folder `outside`."""
        query = "SELECT repo FROM sessions GROUP BY repo HAVING instr(repo, ?) != 1 ORDER BY max(updated) DESC LIMIT ?"
        return self._column(query, f"{outside}/", limit)

    def conversations(self, among: Collection[str] | None = None) -> list[str]:
        """Return Cursor's ids for the conversations of our sessions: all, or those `among` the given ids."""
        if among is None:
            return self._column("SELECT conversation FROM sessions WHERE conversation IS NOT NULL")
        query = "SELECT conversation FROM sessions WHERE conversation IN (SELECT value FROM json_each(?))"
        return self._column(query, json.dumps(list(among)))

    # Reading runs

    def run(self, run_id: str) -> RunRow | None:
        return self._one(decode_run, "SELECT record FROM runs WHERE id = ?", run_id)

    def shown_run(self, session: int) -> RunRow | None:
        """Return the session's run whose turn came last."""
        query = "SELECT runs.record FROM sessions JOIN runs ON runs.number = run WHERE sessions.number = ?"
        return self._one(decode_run, query, session)

    def runs_of(self, session: int) -> list[RunRow]:
        """Return the session's runs that have had their turn, in that order."""
        runs = map(decode_run, self._column("SELECT record FROM runs WHERE session = ?", session))
        with_turn = [run for run in runs if run.has_had_turn]
        return sorted(with_turn, key=lambda run: run.first_seq or 0)

    def live_runs(self) -> list[RunRow]:
        query = "SELECT record FROM runs WHERE status IN ('queued', 'running') ORDER BY number"
        return [decode_run(stored) for stored in self._column(query)]

    def run_time_span(self) -> tuple[float | None, float | None]:
        """Return when the first run was made, and when the last was."""
        first, last = self.db.execute("SELECT min(created), max(created) FROM runs").fetchone()
        return first, last

    def progress(self, run: int) -> Progress:
        return self._one(_decode_progress, "SELECT progress FROM runs WHERE number = ?", run) or Progress()

    def attempt(self, run: int) -> Attempt:
        return Attempt(*self.db.execute("SELECT state, cursor FROM runs WHERE number = ?", (run,)).fetchone())

    async def _checkpoint_soon(self) -> None:
        await asyncio.sleep(_CHECKPOINT_AFTER_S)
        try:
            log_pages = await asyncio.to_thread(sqlite.checkpoint, self.path)
            if log_pages > _LONG_LOG_PAGES:
                # The log starts over only if nothing was added to it during a checkpoint.
                self.open_to_streams.clear()
                await asyncio.to_thread(sqlite.checkpoint, self.path)
        finally:
            self.open_to_streams.set()
            self._checkpoint = None

    def _insert(self, sql: str, values: tuple[object, ...]) -> int:
        return self.db.execute(sql, values).lastrowid or 0

    def _column(self, sql: str, *values: object) -> list[Any]:
        return [value for (value,) in self.db.execute(sql, values)]

    def _one(self, decode: Callable[[bytes], T], sql: str, value: object) -> T | None:
        row = self.db.execute(sql, (value,)).fetchone()
        return decode(row[0]) if row else None
