"""Follows a repository that the user has moved or renamed, to the checkout that a caller stands in."""

import os
from contextlib import suppress
from copy import copy

from outrider.core.errors import RepositoryError, SessionBusy
from outrider.core.runtime import RunLocation
from outrider.host.git import worktrees
from outrider.host.git.command import Git, top_level
from outrider.host.git.threads import in_thread
from outrider.host.paths import Home
from outrider.sessions.changes import net_change
from outrider.sessions.changes.transaction import require_idle
from outrider.sessions.intake import Intake
from outrider.sessions.store.rows import RunRow, SessionRow, Worktree
from outrider.sessions.supervisor import Supervisor


async def followed(supervisor: Supervisor, session: SessionRow, cwd: str | None) -> SessionRow:
    """Return the session with its repository where that is now. Raise if it is gone, and `cwd` is not in it."""
    if not (session.location.cwd and session.location.in_git):
        return session
    old_top = session.repo
    old_is_there = _is_checkout(old_top)
    new_top = None
    if cwd and not (old_is_there and f"{cwd}/".startswith(f"{old_top}/")):
        runs = supervisor.store.runs_of(session.number)
        new_top = await in_thread(_find_new_top, supervisor.home, session, runs, cwd, old_is_there)
    if new_top is None:
        if old_is_there:
            return session
        raise RepositoryError(
            f"The repository of {session.title!r} is no longer at {old_top}.",
            "If you moved it, run this command in its new place.",
        )

    moved = copy(session)
    if session.worktree:
        await in_thread(worktrees.reconnect, session.location.repo, new_top)
        moved.worktree = Worktree(new_top, session.worktree.start, session.worktree.ready)
    else:
        subfolder = os.path.relpath(session.location.cwd, old_top)
        moved.location = RunLocation(new_top, os.path.normpath(os.path.join(new_top, subfolder)), in_git=True)
    with supervisor.store.transaction():
        supervisor.store.save_session(moved)
    return moved


async def followed_if_gone(
    intake: Intake, supervisor: Supervisor, session: SessionRow, cwd: str | None
) -> SessionRow:
    """Follow a repository that is gone if that is possible, for a command that can do without it."""
    if not session.location.in_git or _is_checkout(session.repo):
        return session
    async with intake.locked(session.uid):
        with suppress(RepositoryError, SessionBusy):
            return await followed(supervisor, require_idle(supervisor, session.uid), cwd)
    return session


def _is_checkout(folder: str) -> bool:
    return os.path.exists(os.path.join(folder, ".git"))


def _find_new_top(
    home: Home, session: SessionRow, runs: list[RunRow], cwd: str, old_is_there: bool
) -> str | None:
    """Return the top of the checkout at `cwd`, if that is the session's repository in a new place. It blocks."""
    try:
        top = top_level(cwd)
    except RepositoryError:
        return None
    if top is None or top in (session.repo, session.location.repo):
        return None
    if session.worktree:
        is_same = _has_taken_over_worktree(session, top, old_is_there)
    else:
        is_same = _matches_last_snapshot(home, session, runs, top, old_is_there)
    return top if is_same else None


def _has_taken_over_worktree(session: SessionRow, top: str, old_is_there: bool) -> bool:
    worktree = session.location.repo
    if old_is_there and worktrees.is_recorded(worktree, session.repo):
        return False
    return worktrees.is_recorded(worktree, top)


def _matches_last_snapshot(
    home: Home, session: SessionRow, runs: list[RunRow], top: str, old_is_there: bool
) -> bool:
    """A folder keeps its inode when it is renamed. A copy on another disk is known by its commits."""
    tokens = [run.start_snapshot for run in runs if run.start_snapshot]
    snapshot = net_change.snapshots_of(home, session).load(tokens[-1]) if tokens else None
    if snapshot is None or not snapshot.inode:
        # Nothing says which repository it was. A merge changes only the files that match.
        return not old_is_there
    is_renamed = os.stat(top).st_ino == snapshot.inode
    if not snapshot.head:
        return is_renamed
    has_commit = Git(top).ask("cat-file", "-e", snapshot.head) is not None
    if old_is_there:
        return is_renamed and has_commit
    return is_renamed or has_commit
