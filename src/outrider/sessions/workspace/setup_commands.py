"""Gets a workspace ready for a run: a session's own, or a temporary one for checks."""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from outrider.core.errors import OutriderError, Untrusted
from outrider.core.events import note
from outrider.core.wording import one_line
from outrider.host import trust
from outrider.host.git import worktrees
from outrider.host.git.command import readable
from outrider.host.git.threads import in_thread
from outrider.host.paths import Home
from outrider.host.snapshots.session_snapshots import Snapshots
from outrider.host.workspace import Workspace
from outrider.sessions.lifecycle import Phase
from outrider.sessions.run.live import LiveRun
from outrider.sessions.run.user_commands import SET_UP, Site, execute
from outrider.sessions.store.rows import Worktree
from outrider.sessions.workspace import teardown_commands

_TIMEOUT_S = 1800
_EXCERPT_CHARS = 500
_MEND = "Mend that, or the `setup` setting or .cursor/worktrees.json, and send the message again."
# A set-up that was written for an empty worktree finds a copy of the user's environment there.
_VARIABLES = {"UV_VENV_CLEAR": "1"}


class SetUpFailed(OutriderError):
    """One of a workspace's set-up commands failed, or was refused."""


async def enter(home: Home, live: LiveRun, snapshots: Snapshots, *, is_first_run: bool) -> None:
    """If the session works in a workspace, give the run its environment, and have it set up once."""
    top = live.session.location.repo
    worktree = live.session.worktree
    if worktree:
        workspace: Workspace | None = Workspace(home, worktree.origin, top)
    else:
        workspace = await in_thread(Workspace.at, home, top)
    live.workspace = workspace
    if workspace is None or live.run.phase is not Phase.PREPARING:
        return
    if worktree is None or (worktree.ready and workspace.is_prepared and workspace.is_set_up):
        await refresh(live, workspace)
        return

    # A worktree of 0.2.0 has had its set-up, though it was never prepared.
    had_set_up = worktree.ready and not workspace.is_prepared
    commands = [] if had_set_up else await in_thread(trust.set_up_commands, home, worktree.origin)
    if workspace.is_prepared and not commands:
        before = None  # Nothing will be made.
    elif is_first_run or worktree.ready:
        before = await live.unless_stopped(in_thread(snapshots.take))
    else:
        # An earlier run's set-up may have failed halfway, and what it made is nobody's change either.
        before = worktree.start
    await live.announce(*map(note, workspace.notes))
    await _run_commands(live, Site(top, top, workspace), commands)
    made = await live.unless_stopped(in_thread(_made_since, snapshots, before)) if before else {}
    async with live.changing_session() as session:
        session.worktree = Worktree(worktree.origin, worktree.start, ready=True)
        session.check_artifacts = session.check_artifacts | made


async def refresh(live: LiveRun, workspace: Workspace, *, quiet: bool = False) -> None:
    """Bring the workspace's environment up to date with its files, and announce any notes on that."""
    env = await live.unless_stopped(live.callers_environment())
    notes = await live.unless_stopped(in_thread(workspace.refresh, env, live.run.options.checks or ()))
    if notes and not quiet:
        await live.announce(*map(note, notes))


@asynccontextmanager
async def of_branch(home: Home, live: LiveRun, commit: str) -> AsyncIterator[Site]:
    """Provide a temporary workspace of a commit."""
    commands = await in_thread(trust.set_up_commands, home, live.session.repo)
    async with _temporary(home, live, ".branch", commit, quiet=False) as workspace:
        yield await _set_up_for_checks(live, workspace, commands, quiet=False)


@asynccontextmanager
async def of_snapshot(home: Home, live: LiveRun, snapshots: Snapshots, token: str) -> AsyncIterator[Site]:
    """Provide a temporary workspace with the files of a snapshot. What runs there is left out of the events."""
    commands = []
    # A run in the user's checkout needs no set-up, so nobody has been asked to trust it.
    with suppress(Untrusted):
        commands = await in_thread(trust.set_up_commands, home, live.session.repo)
    async with _temporary(home, live, ".before", None, quiet=True) as workspace:
        await live.unless_stopped(in_thread(snapshots.write_out, token, workspace.path))
        yield await _set_up_for_checks(live, workspace, commands, quiet=True)


@asynccontextmanager
async def _temporary(
    home: Home, live: LiveRun, name: str, commit: str | None, *, quiet: bool
) -> AsyncIterator[Workspace]:
    """Make a workspace in the session's folder of worktrees, so that one left by a kill goes with the session."""
    origin = live.session.repo
    options = live.run.options
    folder = os.path.join(home.worktrees, live.session.uid, name)
    env = await live.unless_stopped(live.callers_environment())

    def make() -> tuple[Workspace, list[str]]:
        workspace = Workspace(home, origin, worktrees.at_commit(origin, folder, commit))
        notes = workspace.prepare(
            env, options.worktree_copy or (), commands=options.checks or (), as_it_stands=commit is None
        )
        return workspace, notes

    async def remove() -> None:
        failures = await teardown_commands.run_in(
            home, folder, env, live.session.uid, live.spec.sandbox.level
        )
        await in_thread(worktrees.remove, folder)
        with suppress(OSError):  # The session's own worktree is there.
            os.rmdir(os.path.dirname(folder))
        await live.announce(*map(note, failures))

    if os.path.exists(folder):
        await remove()
    try:
        workspace, notes = await live.unless_stopped(in_thread(make))
        if not quiet:
            await live.announce(*map(note, notes))
        yield workspace
    except Exception:  # On cancellation the daemon is leaving, and the next one removes it.
        await remove()
        raise
    await remove()


async def _set_up_for_checks(
    live: LiveRun, workspace: Workspace, commands: list[str], *, quiet: bool
) -> Site:
    installs = await live.unless_stopped(in_thread(workspace.install_commands))
    await _run_commands(live, Site(workspace.path, workspace.path, workspace, quiet), [*installs, *commands])
    # A cloud agent works at the top, but the checks were named where the user stood.
    location = live.spec.location
    subfolder = os.path.relpath(location.cwd or location.repo, location.repo)
    cwd = os.path.normpath(os.path.join(workspace.path, subfolder))
    os.makedirs(cwd, exist_ok=True)
    return Site(workspace.path, cwd, workspace, quiet)


async def _run_commands(live: LiveRun, site: Site, commands: list[str]) -> None:
    assert site.workspace
    await refresh(live, site.workspace, quiet=site.quiet)
    await in_thread(site.workspace.mark_set_up, True)
    for command in commands:
        call_id = f"set-up-{os.urandom(4).hex()}"
        event, excerpt, blocked = await execute(live, site, SET_UP, call_id, command, _TIMEOUT_S, _VARIABLES)
        if not site.quiet:
            await live.announce(event)
        if event.status != "ok":
            last_words = one_line(excerpt[-_EXCERPT_CHARS:], _EXCERPT_CHARS)
            raise SetUpFailed(
                f"The worktree's set-up failed at `{one_line(command, 200)}`: {last_words}",
                blocked or _MEND,
            )
        # It may have copied or linked an environment of the user's, which the next command must not reach.
        await refresh(live, site.workspace, quiet=site.quiet)


def _made_since(snapshots: Snapshots, before: str) -> dict[str, str]:
    """Return the files that have changed since that snapshot, in the form of `SessionRow.check_artifacts`."""
    changed = snapshots.compare(before, snapshots.take(before))
    return {readable(path): change.new.decode() for path, change in changed.items()}
