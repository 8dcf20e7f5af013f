"""Following a repository that the user has moved or renamed, to the checkout that a caller stands in."""

import os
from contextlib import suppress

from msgspec import structs

from outrider.core.errors import RepositoryError, SessionBusy
from outrider.core.runtime import RunLocation
from outrider.host.git import Git, top_level, worktrees
from outrider.host.git.threads import in_thread
from outrider.host.paths import Home
from outrider.sessions.changes import net_change
from outrider.sessions.changes.transaction import idle
from outrider.sessions.intake import Intake
from outrider.sessions.store.rows import RunRow, SessionRow
from outrider.sessions.supervisor import Supervisor


async def followed(supervisor: Supervisor, session: SessionRow, cwd: str | None) -> SessionRow:
    """The session, with its repository where that is now. Raises if it is gone, and `cwd` is not in it."""
    old = session.repo
    if not (session.place.cwd and session.place.in_git):
        return session
    is_there = os.path.exists(os.path.join(old, ".git"))
    if is_there and (cwd is None or f"{cwd}/".startswith(f"{old}/")):
        return session
    runs = supervisor.store.runs_of(session.number)
    top = await in_thread(_new_top, supervisor.home, session, runs, cwd, is_there) if cwd else None
    if top is None:
        if is_there:
            return session
        raise RepositoryError(
            f"The repository of {session.title!r} is no longer at {old}.",
            "If you moved it, run this command in its new place.",
        )
    if session.worktree:
        await in_thread(worktrees.reconnect, session.place.repo, top)
        moved = structs.replace(session, worktree=structs.replace(session.worktree, origin=top))
    else:
        inside = os.path.normpath(os.path.join(top, os.path.relpath(session.place.cwd, old)))
        moved = structs.replace(session, place=RunLocation(top, inside, in_git=True))
    with supervisor.store.transaction():
        supervisor.store.save_session(moved)
    return moved


async def followed_if_gone(
    intake: Intake, supervisor: Supervisor, session: SessionRow, cwd: str | None
) -> SessionRow:
    """For a command that can do without the repository. It never raises."""
    if not session.place.in_git or os.path.exists(os.path.join(session.repo, ".git")):
        return session
    async with intake.locked(session.uid):
        with suppress(RepositoryError, SessionBusy):
            return await followed(supervisor, idle(supervisor, session.uid), cwd)
    return session


def _new_top(home: Home, session: SessionRow, runs: list[RunRow], cwd: str, old_is_there: bool) -> str | None:
    """Blocks. A folder keeps its inode when it is renamed. A copy on another disk is known by its commits."""
    try:
        top = top_level(cwd)
    except RepositoryError:
        return None
    if top is None or top in (session.repo, session.place.repo):
        return None
    if session.worktree:
        is_lost = not (old_is_there and worktrees.is_recorded(session.place.repo, session.repo))
        return top if is_lost and worktrees.is_recorded(session.place.repo, top) else None
    opening = next((run.start_snapshot for run in reversed(runs) if run.start_snapshot), None)
    snapshot = net_change.snapshots_of(home, session).load(opening) if opening else None
    if snapshot is None or not snapshot.inode:
        # Nothing says which repository it was. A merge changes only the files that match.
        return None if old_is_there else top
    has_commit = not snapshot.head or Git(top).ask("cat-file", "-e", snapshot.head) is not None
    is_renamed = os.stat(top).st_ino == snapshot.inode
    if old_is_there:
        return top if is_renamed and has_commit else None
    return top if is_renamed or (snapshot.head and has_commit) else None
