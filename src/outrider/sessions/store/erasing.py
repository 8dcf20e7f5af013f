"""Erasing removed sessions from the store, so that none of their text stays in its files.

One commit makes the sessions vanish and lists them in the table `removals`. Their events and runs are then deleted
in short transactions, between which the daemon goes on answering.
"""

import asyncio
import json
import os
import sqlite3
import threading
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import closing

from outrider.core import limits
from outrider.core.errors import StoreError
from outrider.host import sqlite
from outrider.sessions.store.database import Store
from outrider.sessions.store.eventlog import event_id

_TRANSACTION_S = 0.005
_TRANSACTIONS_A_CHECKPOINT = 20
_EVENTS_A_STEP = 500
_BYTES_A_STEP = 512 * 1024
_PAGES_A_STEP = 64
_LOG_WAIT_S = 5
_LOG_POLL_S = 0.02
_LARGE_STORE_BYTES = 8 * limits.MIB
_INSTRUCTIONS_A_POLL = 10_000  # How often a VACUUM asks whether it must give way.

Steps = Iterator[None]  # Work that yields wherever its transaction may end.


class Eraser:
    """The store's part in removing sessions."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._db = store.db
        self._store_is_wanted = threading.Event()

    @property
    def is_store_large(self) -> bool:
        """Whether rewriting the store would keep writers out for a noticeable time."""
        return os.path.getsize(self._store.path) > _LARGE_STORE_BYTES

    def unlist(self, sessions: Collection[int]) -> None:
        """Make these sessions vanish, in one commit."""
        with self._store.transaction():
            self._db.execute(
                "INSERT INTO removals SELECT number, uid FROM sessions"
                " WHERE number IN (SELECT value FROM json_each(?))",
                (json.dumps(list(sessions)),),
            )
            for table in self._tables_with("session") - {"runs", "removals"}:
                self._db.execute(f"DELETE FROM {table} WHERE session IN (SELECT session FROM removals)")
            self._db.execute("DELETE FROM sessions WHERE number IN (SELECT session FROM removals)")

    def unlisted_sessions(self) -> dict[int, str]:
        """Return the uid, by number, of each session that has vanished and is not erased yet."""
        return dict(self._db.execute("SELECT session, uid FROM removals ORDER BY session DESC"))

    def unlisted_runs(self) -> dict[int, str]:
        """Return the id, by number, of each run of those sessions."""
        query = "SELECT number, id FROM runs WHERE session IN (SELECT session FROM removals)"
        return dict(self._db.execute(query))

    async def erase(self, sessions: Collection[int]) -> None:
        """Overwrite the rows of the unlisted sessions, at a cost that is theirs and not the store's."""
        await self._in_short_transactions(self._delete_rows(sessions))
        with self._store.transaction():
            self._db.execute("DELETE FROM removals")

    def free_pages(self) -> int:
        return int(self._db.execute("PRAGMA freelist_count").fetchone()[0])

    def page_bytes(self) -> int:
        return int(self._db.execute("PRAGMA page_size").fetchone()[0])

    async def shrink(self) -> None:
        """Give back the store's free pages, and empty its log. Both can hold deleted text."""
        await self._in_short_transactions(self._release_pages())
        await asyncio.to_thread(_empty_log, self._store.path)

    async def rewrite(self) -> bool:
        """Write the whole store afresh, and return whether that was finished.

        SQLite can leave a copy of a row in the page that it moves it from, whatever `secure_delete` says, and only
        VACUUM drops those. It keeps writers out, so in a large store it gives way to the first that comes.
        """
        is_large = self.is_store_large
        is_wanted = threading.Event()
        self._store_is_wanted = is_wanted

        def notice_writer(sql: str) -> None:
            if sql.startswith("BEGIN"):
                is_wanted.set()

        self._db.set_trace_callback(notice_writer)
        try:
            finished = await asyncio.to_thread(
                _vacuum, self._store.path, lambda: is_large and is_wanted.is_set()
            )
        finally:
            self._db.set_trace_callback(None)
        if finished:
            await asyncio.to_thread(_empty_log, self._store.path)
        return finished

    def give_way(self) -> None:
        """Cut short the rewriting of a large store."""
        self._store_is_wanted.set()

    def _tables_with(self, column: str) -> set[str]:
        """Ask the store which tables have that column, so that no table added later is forgotten."""
        query = (
            "SELECT tables.name FROM sqlite_master AS tables, pragma_table_info(tables.name) AS columns"
            " WHERE tables.type = 'table' AND columns.name = ?"
        )
        return {name for (name,) in self._db.execute(query, (column,))}

    def _delete_rows(self, sessions: Collection[int]) -> Steps:
        db = self._db
        tables_by_run = self._tables_with("run") - self._tables_with("session") - {"sessions", "events"}
        for session in sessions:
            while ids := self._last_events(session):
                db.execute("DELETE FROM events WHERE id BETWEEN ? AND ?", (ids[-1], ids[0]))
                yield from self._release_pages()
            runs = db.execute("SELECT number FROM runs WHERE session = ?", (session,)).fetchall()
            for (run,) in runs:
                for table in tables_by_run:
                    db.execute(f"DELETE FROM {table} WHERE run = ?", (run,))
                db.execute("DELETE FROM runs WHERE number = ?", (run,))
                yield

    def _last_events(self, session: int) -> list[int]:
        """Return the ids of as many of the session's last events as one step deletes, the newest first."""
        rows = self._db.execute(
            "SELECT id, length(body) FROM events WHERE id >= ? AND id < ? ORDER BY id DESC LIMIT ?",
            (event_id(session, 0), event_id(session + 1, 0), _EVENTS_A_STEP),
        ).fetchall()
        ids = []
        total_bytes = 0
        for row_id, size in rows:
            ids.append(row_id)
            total_bytes += size
            if total_bytes > _BYTES_A_STEP:
                break
        return ids

    def _release_pages(self) -> Steps:
        yield
        while free := self.free_pages():
            # One page a call: Python's sqlite3 takes only the first step of a pragma without columns.
            for _ in range(min(free, _PAGES_A_STEP)):
                self._db.execute("PRAGMA incremental_vacuum(1)").close()
            if self.free_pages() == free:
                return
            yield

    async def _in_short_transactions(self, steps: Steps) -> None:
        transactions = 0
        has_more = True
        while has_more:
            deadline = time.monotonic() + _TRANSACTION_S
            with self._store.transaction():
                has_more = _take_steps_until(deadline, steps)
            transactions += 1
            if transactions % _TRANSACTIONS_A_CHECKPOINT == 0:
                await asyncio.to_thread(sqlite.checkpoint, self._store.path)
            else:
                await asyncio.sleep(0)


def _take_steps_until(deadline: float, steps: Steps) -> bool:
    """Return whether the time ran out before the steps did."""
    return any(time.monotonic() > deadline for _ in steps)


def _vacuum(path: str, must_give_way: Callable[[], bool]) -> bool:
    with sqlite.explained(path), closing(sqlite.reader(path, "rw")) as db:
        db.execute("PRAGMA synchronous = NORMAL")
        db.execute("PRAGMA wal_autocheckpoint = 0")
        db.set_progress_handler(must_give_way, _INSTRUCTIONS_A_POLL)
        try:
            db.execute("VACUUM")
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_INTERRUPT:
                raise
            return False
    return True


def _empty_log(path: str) -> None:
    """Truncate the write-ahead log. That keeps the writer out, so the work is done first and each try is short."""
    deadline = time.monotonic() + _LOG_WAIT_S
    with sqlite.explained(path), closing(sqlite.reader(path, "rw")) as db:
        db.execute("PRAGMA busy_timeout = 5")
        while time.monotonic() < deadline:
            db.execute("PRAGMA wal_checkpoint(PASSIVE)")
            was_busy = db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]
            if not was_busy:
                return
            time.sleep(_LOG_POLL_S)
    raise StoreError(
        f"Another program is reading {path}, so deleted text is still in its log.",
        "Close that program.",
    )
