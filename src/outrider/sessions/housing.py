"""A session's own worktree: making it, and knowing whether it holds work that the user lacks."""

import asyncio
import os
import shutil
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from outrider.core.errors import RepositoryError
from outrider.core.runtime import Place
from outrider.host import transplant, trust, worktrees
from outrider.host.paths import Home, cannot_write
from outrider.host.settings import default_options, user_settings
from outrider.sessions import changes
from outrider.sessions.records import Session, Worktree


@asynccontextmanager
async def housed(home: Home, session: Session) -> AsyncIterator[None]:
    """Move a new session into a worktree. Unless the session is then stored, the worktree goes again."""
    making = asyncio.create_task(asyncio.to_thread(_make, home, session))
    try:
        await asyncio.shield(making)
        yield
    except BaseException:
        await asyncio.wait([making])
        if not session.number:
            await asyncio.to_thread(worktrees.remove, os.path.join(home.worktrees, session.uid))
            shutil.rmtree(os.path.join(home.sessions, session.uid), ignore_errors=True)
        raise


def _make(home: Home, session: Session) -> None:
    origin, cwd = session.place.repo, session.place.cwd
    if not (cwd and session.place.in_git):
        raise RepositoryError(
            f"{origin} is not a git checkout, so it has no worktrees.", "Leave out --worktree."
        )
    trust.require(home, origin, cwd)
    trust.set_up_commands(home, origin)
    copied = session.options.over(default_options(user_settings(home), origin)).worktree_copy or []
    folder = os.path.join(home.worktrees, session.uid)
    try:
        top = worktrees.as_it_stands(origin, folder, copied)
        os.makedirs(
            inside := os.path.normpath(os.path.join(top, os.path.relpath(cwd, origin))), exist_ok=True
        )
    except OSError as error:
        raise cannot_write(folder, error) from None
    start = changes.snapshots_of(home, session, top).take()
    session.place, session.worktree = Place(top, inside, in_git=True), Worktree(origin, start)


def unapplied_files(home: Home, session: Session) -> list[str]:
    """Blocks. What would be lost with the worktree: all that was never applied, or has since left the user's tree."""
    if (tree := session.worktree) is None or not os.path.isdir(session.place.repo):
        return []
    snapshots, since = changes.snapshots_of(home, session), session.applied or tree.start
    now = changes.now(home, session, since)
    if session.applied and transplant.is_missing(snapshots, tree.start, session.applied, tree.origin):
        since = tree.start
    return [change.path for change in snapshots.changes(since, now)] + nested_work(home, session, now)


def nested_work(home: Home, session: Session, snapshot: str) -> list[str]:
    """The repositories inside the worktree. A submodule that was never checked out holds nothing."""
    folders = (
        os.path.join(session.place.repo, name)
        for name in changes.snapshots_of(home, session).skipped(snapshot)
    )
    return [
        os.path.relpath(path, session.place.repo)
        for path in folders
        if not os.path.isdir(path) or os.listdir(path)
    ]
