"""Finds and frees what `gc` is for. Showing and freeing take the same path, so they cannot disagree."""

import asyncio
import os
import re
from contextlib import suppress
from glob import escape, glob

from outrider.core.errors import RepositoryError
from outrider.core.replies import ExpiredSession, GcReport, SizeTotal
from outrider.host.content_store import prune
from outrider.host.content_store.store import ContentStore
from outrider.host.git import stalled_commands, worktrees
from outrider.host.git.threads import in_thread
from outrider.host.paths import Home, snapshot_folder
from outrider.host.process import caller
from outrider.host.snapshots.folder import SnapshotFolder
from outrider.sessions.changes.unapplied_work import may_hold_work
from outrider.sessions.cleanup.remove_sessions import SessionRemover, delete_all, delete_caches
from outrider.sessions.intake import Intake
from outrider.sessions.store import gc_queries
from outrider.sessions.store.erasing import Eraser
from outrider.sessions.store.gc_queries import SizedSession
from outrider.sessions.supervisor import Supervisor
from outrider.sessions.workspace import teardown_commands

_UID = re.compile(r"[0-9a-f-]{12,36}")


class GarbageCollector:
    """Carries out `gc`."""

    def __init__(self, supervisor: Supervisor, intake: Intake, removal: SessionRemover) -> None:
        self._supervisor = supervisor
        self._intake = intake
        self._removal = removal
        self._home = supervisor.home
        self._store = supervisor.store
        self._eraser = Eraser(supervisor.store)

    async def collect(self, before: float | None, *, dry_run: bool, force: bool) -> GcReport:
        """Free what nothing needs, and the sessions that ended `before` that time. `force` gives up unapplied work."""
        # One repository whose git stands still must not keep all the others from being tidied.
        stalled_commands.current_stall_limit().shorten()
        free_pages = self._eraser.free_pages()
        report = GcReport(
            freed=not dry_run,
            bytes=0,
            sessions=[],
            kept=[],
            kept_worktrees=[],
            folders=SizeTotal(count=0, bytes=0),
            snapshots=SizeTotal(count=0, bytes=0),
            pages=SizeTotal(count=free_pages, bytes=free_pages * self._eraser.page_bytes()),
            notes=[],
        )
        await self._collect_sessions(report, before, dry_run=dry_run, force=force)
        await self._collect_folders(report, dry_run=dry_run, force=force)
        await self._collect_caches(report, dry_run=dry_run)
        for expired in report["sessions"]:
            report["bytes"] += expired["bytes"]
        for total in (report["folders"], report["snapshots"], report["pages"]):
            report["bytes"] += total["bytes"]
        return report

    async def _collect_sessions(
        self, report: GcReport, before: float | None, *, dry_run: bool, force: bool
    ) -> None:
        old = [] if before is None else await asyncio.to_thread(_ended_before, self._home, before)
        going = []
        for session, _ in old:
            if await self._removal.obstacle(session, force=force):
                report["kept"].append(session.title)
            else:
                going.append(session)
        if not dry_run:
            going, report["notes"] = await self._removal.remove(going, unused_since=before, force=force)
            await self._eraser.shrink()
            await self._removal.finish()
        going_uids = {session.uid for session in going}
        for session, size in old:
            if session.uid in going_uids:
                report["sessions"].append(ExpiredSession(session=session.title, id=session.uid, bytes=size))

    async def _collect_folders(self, report: GcReport, *, dry_run: bool, force: bool) -> None:
        """Free the folders that have no session, and the snapshots that their session does not name."""
        counted = {expired["id"] for expired in report["sessions"]}
        spare_snapshots: list[str] = []
        for uid in await asyncio.to_thread(_uids_with_garbage, self._home, counted):
            if self._intake.is_locked(uid):
                continue
            # A session's folder is made, under this lock, before its row.
            async with self._intake.locked(uid):
                session = self._store.session_by_uid(uid)
                if session is None:
                    await self._collect_orphan(report, uid, dry_run=dry_run, force=force)
                elif not self._supervisor.queue(session):
                    spare_snapshots += await asyncio.to_thread(_spare_snapshots, self._home, uid)
        report["snapshots"] = await in_thread(_sweep_content_stores, self._home, spare_snapshots, dry_run)

    async def _collect_caches(self, report: GcReport, *, dry_run: bool) -> None:
        caches = await self._removal.unused_caches()
        report["folders"]["count"] += len(caches)
        report["folders"]["bytes"] += await asyncio.to_thread(_size_of, caches)
        if not dry_run:
            await asyncio.to_thread(delete_caches, caches)

    async def _collect_orphan(self, report: GcReport, uid: str, *, dry_run: bool, force: bool) -> None:
        """Free the folders of a session that the store does not know, as after a damaged store was moved away."""
        if not force:
            with_work = await in_thread(_worktrees_with_work, self._home, uid)
            if with_work:
                report["kept_worktrees"] += with_work
                return
        if not dry_run:
            folder = os.path.join(self._home.worktrees, uid)
            failures = await teardown_commands.run_in(self._home, folder, caller.current().env, uid, None)
            report["notes"] += failures
            if failures and not force:
                return
        report["folders"]["count"] += 1
        report["folders"]["bytes"] += await asyncio.to_thread(_folders_size, self._home, uid)
        if not dry_run:
            await in_thread(_delete_folders, self._home, uid)


def _ended_before(home: Home, when: float) -> list[SizedSession]:
    """Return those sessions, each with the size of its events and its folders."""
    return [
        SizedSession(session, events_size + _folders_size(home, session.uid))
        for session, events_size in gc_queries.ended_before(home.store, when)
    ]


def _uids_with_garbage(home: Home, counted: set[str]) -> list[str]:
    """Return the uids on disk that have no session, or a snapshot that their session does not name."""
    names = set(prune.sessions_in(home))
    for folder in (home.sessions, home.worktrees):
        if os.path.isdir(folder):
            names.update(os.listdir(folder))
    uids = [name for name in names - counted if _UID.fullmatch(name)]
    named = gc_queries.named_snapshots(home.store, uids)
    return [uid for uid in uids if uid not in named or _snapshot_folder(home, uid).tokens() - named[uid]]


def _snapshot_folder(home: Home, uid: str) -> SnapshotFolder:
    return SnapshotFolder(snapshot_folder(os.path.join(home.sessions, uid)))


def _spare_snapshots(home: Home, uid: str) -> list[str]:
    """Return the files of the snapshots that the session does not name."""
    named = gc_queries.named_snapshots(home.store, [uid]).get(uid, set())
    folder = _snapshot_folder(home, uid)
    return [os.path.join(folder.token_folder(), token) for token in folder.tokens() - named]


def _sweep_content_stores(home: Home, spare_snapshots: list[str], dry_run: bool) -> SizeTotal:
    """Sweep each repository's content store, and those that sessions of format 1 have to themselves."""
    stores = {store.folder: store for store in prune.stores_in(home)}
    for folder in {os.path.dirname(os.path.dirname(path)) for path in spare_snapshots}:
        if folder.startswith(home.sessions):
            stores[folder] = ContentStore.at(folder)
    freed = SizeTotal(count=0, bytes=0)
    for folder, store in stores.items():
        spare_here = [path for path in spare_snapshots if path.startswith(f"{folder}/")]
        with suppress(RepositoryError):  # What cannot be read may be needed.
            size = prune.sweep(store, spare_here, dry_run=dry_run, pins=True)
            if size is not None:
                freed["count"] += len(spare_here)
                freed["bytes"] += size
    return freed


def _worktrees_with_work(home: Home, uid: str) -> list[str]:
    git_files = glob(os.path.join(escape(home.worktrees), uid, "*", ".git"), include_hidden=True)
    tops = [os.path.dirname(git_file) for git_file in git_files]
    try:
        return [top for top in tops if may_hold_work(top)]
    except stalled_commands.GitStalled:
        return tops


def _delete_folders(home: Home, uid: str) -> None:
    worktrees.remove(os.path.join(home.worktrees, uid))
    prune.release(home, [uid])
    delete_all([os.path.join(home.sessions, uid)])


def _folders_size(home: Home, uid: str) -> int:
    return _size_of([os.path.join(home.sessions, uid), os.path.join(home.worktrees, uid)])


def _size_of(folders: list[str]) -> int:
    size = 0
    for folder in folders:
        for parent, _, names in os.walk(folder):
            for name in names:
                with suppress(OSError):
                    size += os.lstat(os.path.join(parent, name)).st_size
    return size
