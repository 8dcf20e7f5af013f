"""Makes a session's own worktree, and takes it away again if the session is refused."""

import asyncio
import os
import shutil
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from outrider.core.errors import RepositoryError
from outrider.core.next_steps import Option, advice
from outrider.core.runtime import RunLocation
from outrider.host import trust
from outrider.host.content_store import prune
from outrider.host.files import make_folders
from outrider.host.git import worktrees
from outrider.host.git.threads import in_thread
from outrider.host.paths import Home, cannot_write
from outrider.host.process import caller
from outrider.host.settings import default_options, user_settings
from outrider.host.workspace import Workspace
from outrider.sessions.changes import net_change
from outrider.sessions.store.rows import SessionRow, Worktree


@asynccontextmanager
async def in_new_worktree(home: Home, session: SessionRow) -> AsyncIterator[None]:
    """Move a session into a worktree. If the block fails before the session is stored, the worktree goes again."""
    users_location = session.location
    try:
        session.location, session.worktree = await in_thread(_make, home, session)
        yield
    except BaseException:
        is_stored_with_worktree = session.number and session.worktree
        if not is_stored_with_worktree:
            session.location = users_location
            session.worktree = None
            await asyncio.to_thread(worktrees.remove, os.path.join(home.worktrees, session.uid))
            await in_thread(prune.release, home, [session.uid])
            shutil.rmtree(os.path.join(home.sessions, session.uid), ignore_errors=True)
        raise


def _make(home: Home, session: SessionRow) -> tuple[RunLocation, Worktree]:
    origin = session.location.repo
    cwd = session.location.cwd
    if not (cwd and session.location.in_git):
        raise RepositoryError(
            f"{origin} is not a git checkout, so it has no worktrees.",
            advice("Leave out ", Option("worktree"), "."),
        )
    trust.require(home, origin, cwd)
    set_up = trust.set_up_commands(home, origin)
    options = session.options.over(default_options(user_settings(home), origin))
    folder = os.path.join(home.worktrees, session.uid)
    try:
        top = worktrees.with_uncommitted_edits(origin, folder)
        Workspace(home, origin, top).prepare(
            caller.current().env, options.worktree_copy or (), commands=set_up, as_it_stands=True
        )
        inside = os.path.normpath(os.path.join(top, os.path.relpath(cwd, origin)))
        make_folders(inside)
    except OSError as error:
        raise cannot_write(folder, error) from None
    start = net_change.snapshots_of(home, session, top).take()
    return RunLocation(top, inside, in_git=True), Worktree(origin, start)
