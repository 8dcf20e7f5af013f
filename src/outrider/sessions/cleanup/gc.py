"""What `gc` finds and frees. Showing and freeing take the same path, so they cannot disagree."""

import asyncio
import os
import re
import sqlite3
from contextlib import closing, suppress
from glob import escape, glob

from msgspec import Struct

from outrider.core import replies
from outrider.core.errors import RepositoryError
from outrider.host import sqlite
from outrider.host.content_store import prune
from outrider.host.content_store.store import ContentStore
from outrider.host.git import stalled_commands, worktrees
from outrider.host.git.threads import in_thread
from outrider.host.paths import Home, snapshot_folder
from outrider.host.process import caller
from outrider.host.snapshots.folder import SnapshotFolder
from outrider.sessions.changes.unapplied_work import may_hold_work
from outrider.sessions.cleanup.remove_sessions import Removal, delete_all
from outrider.sessions.intake import Intake
from outrider.sessions.store.database import decode_session
from outrider.sessions.store.eventlog import SEQ_BITS
from outrider.sessions.store.rows import SessionRow
from outrider.sessions.supervisor import Supervisor
from outrider.sessions.workspace import teardown_commands

_TOKEN = re.compile(rb'"([0-9a-f]{16})"')
_UID = re.compile(r"[0-9a-f-]{12,36}")


class SizeTotal(Struct):
    count: int = 0
    bytes: int = 0

    def add(self, count: int, size: int) -> None:
        self.count += count
        self.bytes += size

    def as_reply(self) -> replies.SizeTotal:
        return replies.SizeTotal(count=self.count, bytes=self.bytes)


class Collector:
    def __init__(self, supervisor: Supervisor, intake: Intake, removal: Removal) -> None:
        self._supervisor = supervisor
        self._intake = intake
        self._removal = removal
        self._home = supervisor.home
        self._store = supervisor.store

    async def collect(self, before: float | None, *, dry_run: bool, force: bool) -> replies.GcReport:
        # One repository whose git stands still must not keep all the others from being tidied.
        stalled_commands.current_patience().shorten()
        free, page_bytes = (
            self._store.db.execute(f"PRAGMA {name}").fetchone()[0] for name in ("freelist_count", "page_size")
        )
        pages, folders = SizeTotal(free, free * page_bytes), SizeTotal()
        old = await asyncio.to_thread(_ended_before, self._home, before) if before is not None else []
        sessions = [session for session, _ in old if not await self._removal.obstacle(session, force=force)]
        chosen = {session.uid for session in sessions}
        kept = [session.title for session, _ in old if session.uid not in chosen]
        notes: list[str] = []
        if not dry_run:
            sessions, notes = await self._removal.remove(sessions, unused_since=before, force=force)
            await self._removal.shrink()
            await self._removal.finish()
        going = {session.uid for session in sessions}
        worktrees_kept: list[str] = []
        spare: list[str] = []
        for uid in await asyncio.to_thread(_untidy, self._home, going):
            if self._intake.is_locked(uid):
                continue
            # A session's folder is made, under this lock, before its row.
            async with self._intake.locked(uid):
                session = self._store.session_by_uid(uid)
                if session:
                    if not self._supervisor.queue(session):
                        spare += await asyncio.to_thread(_spare_snapshots, self._home, uid)
                elif not force and (holding := await in_thread(_holding_work, self._home, uid)):
                    worktrees_kept += holding
                else:
                    failures = [] if dry_run else await self._tear_down(uid)
                    notes += failures
                    if force or not failures:
                        folders.add(1, await in_thread(_drop, self._home, uid, dry_run))
        snapshots = await in_thread(_sweep, self._home, spare, dry_run)
        listed = [
            replies.ExpiredSession(session=session.title, id=session.uid, bytes=size)
            for session, size in old
            if session.uid in going
        ]
        total = sum(each.bytes for each in listed) + folders.bytes + snapshots.bytes + pages.bytes
        return replies.GcReport(
            freed=not dry_run,
            bytes=total,
            sessions=listed,
            kept=kept,
            kept_worktrees=worktrees_kept,
            folders=folders.as_reply(),
            snapshots=snapshots.as_reply(),
            pages=pages.as_reply(),
            notes=notes,
        )

    async def _tear_down(self, uid: str) -> list[str]:
        return await teardown_commands.run_in(
            self._home, os.path.join(self._home.worktrees, uid), caller.current().env
        )


def _ended_before(home: Home, before: float) -> list[tuple[SessionRow, int]]:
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
            for uid in filter(_UID.fullmatch, {*names, *prune.sessions_in(home)} - going)
            if (wanted := _wanted(db, uid)) is None or _snapshot_folder(home, uid).tokens() - wanted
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


def _snapshot_folder(home: Home, uid: str) -> SnapshotFolder:
    return SnapshotFolder(snapshot_folder(os.path.join(home.sessions, uid)))


def _spare_snapshots(home: Home, uid: str) -> list[str]:
    """The files of the snapshots that the session does not name."""
    with closing(sqlite.reader(home.store)) as db:
        wanted = _wanted(db, uid) or set()
    folder = _snapshot_folder(home, uid)
    return [os.path.join(folder.records(), token) for token in folder.tokens() - wanted]


def _sweep(home: Home, spare: list[str], dry_run: bool) -> SizeTotal:
    """Every store: each repository's, and those that sessions of format 1 have to themselves."""
    stores = {store.folder: store for store in prune.stores_in(home)}
    for records in {os.path.dirname(path) for path in spare}:
        if records.startswith(home.sessions):
            stores[os.path.dirname(records)] = ContentStore.at(os.path.dirname(records))
    freed = SizeTotal()
    for folder, store in stores.items():
        its = [path for path in spare if path.startswith(f"{folder}/")]
        with suppress(RepositoryError):  # What cannot be read may be needed.
            size = prune.sweep(store, its, dry_run=dry_run, pins=True)
            if size is not None:
                freed.add(len(its), size)
    return freed


def _holding_work(home: Home, uid: str) -> list[str]:
    """The checkouts of a session that the store does not know, as after a damaged store was moved away."""
    checkouts = glob(os.path.join(escape(home.worktrees), uid, "*", ".git"), include_hidden=True)
    tops = [os.path.dirname(checkout) for checkout in checkouts]
    try:
        return [top for top in tops if may_hold_work(top)]
    except stalled_commands.GitStalled:
        return tops


def _drop(home: Home, uid: str, dry_run: bool) -> int:
    size = _folders_size(home, uid)
    if not dry_run:
        worktrees.remove(os.path.join(home.worktrees, uid))
        prune.release(home, [uid])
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
