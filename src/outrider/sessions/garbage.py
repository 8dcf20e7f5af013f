"""What `gc` finds and frees. Showing and freeing take the same path, so they cannot disagree."""

import asyncio
import os
import re
import sqlite3
from contextlib import closing, suppress

from msgspec import Struct

from outrider.core.errors import RepositoryError
from outrider.host import sqlite, worktrees
from outrider.host.paths import Home, snapshot_folder
from outrider.host.pruning import Prunable
from outrider.sessions.eventlog import SEQ_BITS
from outrider.sessions.intake import Intake
from outrider.sessions.records import Session
from outrider.sessions.removal import Removal, delete_all
from outrider.sessions.store import decode_session
from outrider.sessions.supervisor import Supervisor

_TOKEN = re.compile(rb'"([0-9a-f]{16})"')
_UID = re.compile(r"[0-9a-f-]{12,36}")


class Heap(Struct):
    count: int = 0
    bytes: int = 0

    def add(self, count: int, size: int) -> None:
        self.count += count
        self.bytes += size


class Old(Struct):
    session: str
    id: str
    bytes: int


class Garbage(Struct):
    freed: bool
    bytes: int
    sessions: list[Old]
    kept: list[str]  # Old enough, but with unapplied work.
    folders: Heap
    snapshots: Heap
    pages: Heap


class Collector:
    def __init__(self, supervisor: Supervisor, intake: Intake, removal: Removal) -> None:
        self._supervisor = supervisor
        self._intake = intake
        self._removal = removal
        self._home = supervisor.home
        self._store = supervisor.store

    async def collect(self, before: float | None, *, dry_run: bool, force: bool) -> Garbage:
        free, page_bytes = (
            self._store.db.execute(f"PRAGMA {name}").fetchone()[0] for name in ("freelist_count", "page_size")
        )
        pages, folders, snapshots = Heap(free, free * page_bytes), Heap(), Heap()
        old = await asyncio.to_thread(_ended_before, self._home, before) if before is not None else []
        sessions = [session for session, _ in old if not await self._removal.obstacle(session, force=force)]
        chosen = {session.uid for session in sessions}
        kept = [session.title for session, _ in old if session.uid not in chosen]
        if not dry_run:
            sessions = await self._removal.remove(sessions, unused_since=before, force=force)
            await self._removal.shrink()
            await self._removal.finish()
        going = {session.uid for session in sessions}
        for uid in await asyncio.to_thread(_untidy, self._home, going):
            # A session's folder is made, under this lock, before its row.
            async with self._intake.alone(uid):
                session = self._store.session("uid", uid)
                if session is None:
                    folders.add(1, await asyncio.to_thread(_drop, self._home, uid, dry_run))
                elif not self._supervisor.queue(session):
                    snapshots.add(*await asyncio.to_thread(_prune, self._home, session, dry_run))
        listed = [Old(session.title, session.uid, size) for session, size in old if session.uid in going]
        total = sum(each.bytes for each in listed) + folders.bytes + snapshots.bytes + pages.bytes
        return Garbage(not dry_run, total, listed, kept, folders, snapshots, pages)


def _ended_before(home: Home, before: float) -> list[tuple[Session, int]]:
    with closing(sqlite.reader(home.store)) as db:
        rows = db.execute(
            "SELECT record, (SELECT total(length(body)) FROM events"
            f" WHERE id >= number << {SEQ_BITS} AND id < (number + 1) << {SEQ_BITS}) FROM sessions"
            " WHERE updated < ? AND status NOT IN ('created', 'queued', 'running') ORDER BY updated",
            (before,),
        )
        found = [(decode_session(record), int(size)) for record, size in rows]
    return [(session, size + _folders_size(home, session.uid)) for session, size in found]


def _untidy(home: Home, going: set[str]) -> list[str]:
    """The folders that have no session, or a snapshot that their session does not name."""
    names = [
        name
        for folder in (home.sessions, home.worktrees)
        if os.path.isdir(folder)
        for name in os.listdir(folder)
    ]
    with closing(sqlite.reader(home.store)) as db:
        return [
            uid
            for uid in filter(_UID.fullmatch, set(names) - going)
            if (wanted := _wanted(db, uid)) is None or _snapshots(home, uid, "/").tokens() - wanted
        ]


def _wanted(db: sqlite3.Connection, uid: str) -> set[str] | None:
    """Whatever looks like a token in the session's records, so that a field added later keeps its snapshot."""
    rows = db.execute(
        "SELECT sessions.record, runs.record FROM sessions LEFT JOIN runs ON session = sessions.number"
        " WHERE uid = ?",
        (uid,),
    ).fetchall()
    found = {token.decode() for row in rows for record in row for token in _TOKEN.findall(record or b"")}
    return found if rows else None


def _snapshots(home: Home, uid: str, top: str) -> Prunable:
    return Prunable(top, snapshot_folder(os.path.join(home.sessions, uid)))


def _prune(home: Home, session: Session, dry_run: bool) -> tuple[int, int]:
    with closing(sqlite.reader(home.store)) as db:
        wanted = _wanted(db, session.uid) or set()
    try:
        return _snapshots(home, session.uid, session.place.repo).prune(wanted, dry_run=dry_run)
    except RepositoryError:  # What cannot be read may be needed.
        return 0, 0


def _drop(home: Home, uid: str, dry_run: bool) -> int:
    size = _folders_size(home, uid)
    if not dry_run:
        worktrees.remove(os.path.join(home.worktrees, uid))
        delete_all([os.path.join(home.sessions, uid)])
    return size


def _folders_size(home: Home, uid: str) -> int:
    return sum(_size(os.path.join(folder, uid)) for folder in (home.sessions, home.worktrees))


def _size(folder: str) -> int:
    size = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(OSError):
                size += os.lstat(os.path.join(parent, name)).st_size
    return size
