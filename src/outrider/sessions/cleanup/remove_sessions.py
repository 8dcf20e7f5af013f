"""Removing sessions. One commit makes them vanish and lists them in `removals`; what they leave is then
cleared in short steps, which the next daemon takes up after a kill."""

import asyncio
import json
import os
import shutil
import sqlite3
import threading
import time
from collections.abc import Awaitable, Callable, Collection, Iterator, Sequence
from contextlib import AsyncExitStack, closing, suppress
from typing import NamedTuple

from outrider.core import limits
from outrider.core.capabilities import capabilities_of
from outrider.core.errors import NeedsConfirmation, OutriderError, RepositoryError, SessionBusy, StoreError
from outrider.core.wording import command
from outrider.host import files, sqlite
from outrider.host.content_store import prune
from outrider.host.git import worktrees
from outrider.host.git.stalled_commands import GitStalled
from outrider.host.git.threads import in_thread
from outrider.host.paths import cannot_write
from outrider.host.process.terminate import end_marked
from outrider.sessions.changes import unapplied_work
from outrider.sessions.intake import Intake
from outrider.sessions.store import search
from outrider.sessions.store.eventlog import SEQ_BITS
from outrider.sessions.store.rows import SessionRow
from outrider.sessions.supervisor import Supervisor
from outrider.sessions.workspace import teardown_commands

_SLICE_S = 0.005
_SLICES_A_CHECKPOINT = 20
_STEP_EVENTS, _STEP_BYTES, _STEP_PAGES = 500, 1 << 19, 64
_LOG_WAIT_S = 5
_AGENT_GONE_S = 60
_REWRITTEN_AT_ONCE_BYTES = 8 * limits.MIB

# Erases what others keep of these conversations and runs.
Forget = Callable[[Collection[str], Collection[str]], Awaitable[None]]


class Removed(NamedTuple):
    sessions: list[SessionRow]
    notes: list[str]  # Of teardowns that failed.


class Removal:
    def __init__(self, supervisor: Supervisor, intake: Intake, forget: Forget) -> None:
        self._forget = forget
        self._wanted = threading.Event()
        self._supervisor = supervisor
        self._intake = intake
        self._home = supervisor.home
        self._store = supervisor.store
        self._db = supervisor.store.db

    async def obstacle(self, session: SessionRow, *, force: bool) -> OutriderError | None:
        """Why the session may not be removed. Every removal asks. `force` gives up unapplied work."""
        if self._supervisor.queue(session):
            return SessionBusy(
                f"{session.title!r} has a live run, so nothing was removed.",
                f"Stop it first with: {command('stop', session.title)}",
            )
        if force or not (now := session.worktree and self._store.session_by_uid(session.uid)):
            return None
        try:
            losses = await in_thread(unapplied_work.losses, self._home, now)
        except (RepositoryError, GitStalled) as error:
            losses = [unapplied_work.Loss(f"perhaps work that was never applied ({error.cause})", error.cure)]
        if not losses:
            return None
        rescues = " ".join(dict.fromkeys(loss.rescue for loss in losses))
        return NeedsConfirmation(
            f"{now.title!r} has {', and '.join(loss.what for loss in losses)}, so nothing was removed.",
            f"{rescues} Or add --force to throw it away.",
        )

    async def remove(
        self, sessions: Sequence[SessionRow], *, unused_since: float | None = None, force: bool = False
    ) -> Removed:
        """The only way by which sessions go: all of them, or none.

        With `unused_since`, one that is in use, was used since then, or has an obstacle is passed over instead.
        """
        if unused_since is not None:
            sessions = [each for each in sessions if not self._intake.is_locked(each.uid)]
        for session in sessions:
            self._intake.hurry(session)
        async with AsyncExitStack() as held:
            for uid in sorted({session.uid for session in sessions}):
                await held.enter_async_context(self._intake.locked(uid))
            if unused_since is not None:
                query = "SELECT number FROM sessions WHERE updated < ?"
                unused = {number for (number,) in self._db.execute(query, (unused_since,))}
                sessions = [each for each in sessions if each.number in unused]
            obstacles = [await self.obstacle(session, force=force) for session in sessions]
            if unused_since is None and (obstacle := next(filter(None, obstacles), None)):
                raise obstacle
            sessions = [
                session for session, obstacle in zip(sessions, obstacles, strict=True) if not obstacle
            ]
            sessions, notes = await self._tear_down(
                sessions, force=force, passing_over=unused_since is not None
            )
            if sessions:
                await self._end_idle_agents(sessions)
                conversations = self._noted() | {each.conversation.id or "" for each in sessions}
                files.write_whole(self._home.removing, "\n".join(conversations).encode())
                self._unlist(sessions)
        try:
            await self._clear_up()
            if os.path.getsize(self._store.path) <= _REWRITTEN_AT_ONCE_BYTES:
                await self._rewrite()
        except StoreError as error:
            cause = f"What removed sessions left has not all been cleared. {error.cause}"
            raise StoreError(cause, f"{error.cure} Then run `outrider gc --yes`.") from None
        return Removed(list(sessions), notes)

    async def finish(self) -> None:
        """Clear all that removed sessions left, in this daemon or an earlier one."""
        await self._clear_up()
        await self._rewrite()

    def give_way(self) -> None:
        """Cut short the rewriting of a large store."""
        self._wanted.set()

    async def _tear_down(self, sessions: Sequence[SessionRow], *, force: bool, passing_over: bool) -> Removed:
        """Without `force`, a session whose teardown fails stays, so that it can be tried again."""
        going, notes = [], []
        for session in sessions:
            failure = ""
            if os.path.isdir(os.path.join(self._home.worktrees, session.uid)):
                failure = " ".join(await teardown_commands.of_session(self._home, session))
            if not failure or force:
                going.append(session)
                notes += [failure] if failure else []
            elif passing_over:
                notes.append(f"{session.title!r} was kept. {failure}")
            else:
                raise NeedsConfirmation(f"Nothing was removed. {failure}", "Mend that, or add --force.")
        return Removed(going, notes)

    async def _end_idle_agents(self, sessions: Sequence[SessionRow]) -> None:
        """An ACP agent outlives its run for a moment, and would save its chat after we had deleted it."""
        query = "SELECT uid FROM sessions WHERE updated > ?"
        recent = {uid for (uid,) in self._db.execute(query, (time.time() - _AGENT_GONE_S,))}
        sessions = [
            session for session in sessions if capabilities_of(session.options.runtime).saves_chat_after_run
        ]
        for uid in recent.intersection(each.uid for each in sessions):
            if (now := self._store.session_by_uid(uid)) and (run := now.conversation.details.get("run")):
                await asyncio.to_thread(end_marked, run)

    async def _clear_up(self) -> None:
        """Overwrite their rows and delete their files, at a cost that is theirs and not the store's."""
        doomed = dict(self._db.execute("SELECT session, uid FROM removals ORDER BY session DESC"))
        if doomed:
            # Were a power cut to bring a session back, its folder must still be there.
            await self._store.flush()
            query = "SELECT number, id FROM runs WHERE session IN (SELECT session FROM removals)"
            runs = dict(self._db.execute(query))
            folders = [os.path.join(self._home.runs, run) for run in runs.values()]
            folders += [os.path.join(self._home.sessions, uid) for uid in doomed.values()]
            await asyncio.to_thread(search.erase, self._home, runs)
            query = "SELECT 1 FROM sessions WHERE conversation = ?"
            gone = [each for each in self._noted() if not self._db.execute(query, (each,)).fetchone()]
            await self._forget(gone, runs.values())
            for uid in doomed.values():
                if os.path.isdir(tree := os.path.join(self._home.worktrees, uid)):
                    await asyncio.to_thread(worktrees.remove, tree)
            await in_thread(prune.release, self._home, set(doomed.values()))
            await asyncio.to_thread(delete_all, folders)
            await self._in_slices(self._clear(list(doomed)))
            with self._store.transaction():
                self._db.execute("DELETE FROM removals")
        if self.unfinished:
            await self.shrink()

    def _noted(self) -> set[str]:
        """The conversations of the sessions being removed, whose own rows go first."""
        return set((files.read_if_there(self._home.removing) or b"").decode(errors="replace").split())

    @property
    def unfinished(self) -> bool:
        """Whether the files may still hold text of a removed session."""
        return os.path.exists(self._home.removing)

    async def shrink(self) -> None:
        """Give back the store's free pages, and empty its log. Both can hold deleted text."""
        await self._in_slices(self._release_pages())
        await asyncio.to_thread(_empty_log, self._store.path)

    async def _rewrite(self) -> None:
        """SQLite can leave a copy of a row in the page that it moves it from, whatever `secure_delete` says, and
        only VACUUM drops those. It keeps writers out, so in a large store it gives way.
        """
        path = self._store.path
        large = os.path.getsize(path) > _REWRITTEN_AT_ONCE_BYTES
        if not self.unfinished or (large and self._supervisor.live):
            return
        self._wanted = wanted = threading.Event()
        self._db.set_trace_callback(lambda sql: wanted.set() if sql.startswith("BEGIN") else None)
        try:
            done = await asyncio.to_thread(_vacuum, path, lambda: large and wanted.is_set())
        finally:
            self._db.set_trace_callback(None)
        if done:
            await asyncio.to_thread(_empty_log, path)
            files.remove(self._home.removing)

    def _unlist(self, sessions: Sequence[SessionRow]) -> None:
        with self._store.transaction():
            self._db.execute(
                "INSERT INTO removals SELECT number, uid FROM sessions"
                " WHERE number IN (SELECT value FROM json_each(?))",
                (json.dumps([session.number for session in sessions]),),
            )
            for table in self._tables_with("session") - {"runs", "removals"}:
                self._db.execute(f"DELETE FROM {table} WHERE session IN (SELECT session FROM removals)")
            self._db.execute("DELETE FROM sessions WHERE number IN (SELECT session FROM removals)")

    def _tables_with(self, column: str) -> set[str]:
        """Asked of the store, so that no table added later is forgotten."""
        query = (
            "SELECT tables.name FROM sqlite_master AS tables, pragma_table_info(tables.name) AS columns"
            " WHERE tables.type = 'table' AND columns.name = ?"
        )
        return {name for (name,) in self._db.execute(query, (column,))}

    def _clear(self, sessions: list[int]) -> Iterator[None]:
        db = self._db
        by_run = self._tables_with("run") - self._tables_with("session") - {"sessions", "events"}
        for session in sessions:
            while span := self._last_events(session):
                db.execute("DELETE FROM events WHERE id BETWEEN ? AND ?", span)
                yield from self._release_pages()
            for (run,) in db.execute("SELECT number FROM runs WHERE session = ?", (session,)).fetchall():
                for table in by_run:
                    db.execute(f"DELETE FROM {table} WHERE run = ?", (run,))
                db.execute("DELETE FROM runs WHERE number = ?", (run,))
                yield

    def _last_events(self, session: int) -> tuple[int, int] | None:
        rows = self._db.execute(
            "SELECT id, length(body) FROM events WHERE id >= ? AND id < ? ORDER BY id DESC LIMIT ?",
            (session << SEQ_BITS, (session + 1) << SEQ_BITS, _STEP_EVENTS),
        ).fetchall()
        room = _STEP_BYTES
        for place, size in rows:
            if (room := room - size) < 0:
                return place, rows[0][0]
        return (rows[-1][0], rows[0][0]) if rows else None

    def _release_pages(self) -> Iterator[None]:
        yield
        while free := self._db.execute("PRAGMA freelist_count").fetchone()[0]:
            # A page a call: Python's sqlite3 takes only the first step of a pragma without columns.
            for _ in range(min(free, _STEP_PAGES)):
                self._db.execute("PRAGMA incremental_vacuum(1)").close()
            if self._db.execute("PRAGMA freelist_count").fetchone()[0] == free:
                return
            yield

    async def _in_slices(self, steps: Iterator[None]) -> None:
        slices, more = 0, True
        while more:
            deadline = time.monotonic() + _SLICE_S
            with self._store.transaction():
                more = any(time.monotonic() > deadline for _ in steps)
            if (slices := slices + 1) % _SLICES_A_CHECKPOINT:
                await asyncio.sleep(0)
            else:
                await asyncio.to_thread(sqlite.checkpoint, self._store.path)


def delete_all(paths: Sequence[str]) -> None:
    """Blocks. Folders and files; a link is not followed."""
    for path in paths:
        try:
            while os.path.lexists(path):
                with suppress(FileNotFoundError):  # An ended run's folder is on its way out already.
                    (shutil.rmtree if os.path.isdir(path) and not os.path.islink(path) else os.unlink)(path)
        except OSError as error:
            raise cannot_write(path, error) from None


def _vacuum(path: str, gives_way: Callable[[], bool]) -> bool:
    with sqlite.explained(path), closing(sqlite.reader(path, "rw")) as db:
        db.execute("PRAGMA synchronous = NORMAL")
        db.execute("PRAGMA wal_autocheckpoint = 0")
        db.set_progress_handler(gives_way, 10_000)
        try:
            db.execute("VACUUM")
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_INTERRUPT:
                raise
            return False
    return True


def _empty_log(path: str) -> None:
    """Blocks. Truncating keeps the writer out, so the work is done first and each try is short."""
    deadline = time.monotonic() + _LOG_WAIT_S
    with sqlite.explained(path), closing(sqlite.reader(path, "rw")) as db:
        db.execute("PRAGMA busy_timeout = 5")
        while time.monotonic() < deadline:
            db.execute("PRAGMA wal_checkpoint(PASSIVE)")
            if not db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
                return
            time.sleep(0.02)
    raise StoreError(
        f"Another program is reading {path}, so deleted text is still in its log.",
        "Close that program.",
    )
