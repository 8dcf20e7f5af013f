"""Getting a workspace ready for a run: a session's own, or a temporary one for checks."""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from msgspec import structs

from outrider.core.errors import OutriderError, Untrusted
from outrider.core.events import note
from outrider.core.wording import one_line
from outrider.host import trust
from outrider.host.git import readable, worktrees
from outrider.host.git.threads import in_thread
from outrider.host.paths import Home
from outrider.host.snapshots import Snapshots
from outrider.host.workspace import Workspace
from outrider.sessions.lifecycle import Phase
from outrider.sessions.run.live import LiveRun
from outrider.sessions.run.user_commands import SET_UP, Site, execute
from outrider.sessions.workspace import teardown_commands

_LIMIT_S = 1800
# A set-up that was written for an empty worktree finds a copy of the user's environment there.
_VARIABLES = {"UV_VENV_CLEAR": "1"}


class SetUpFailed(OutriderError):
    pass


async def enter(home: Home, live: LiveRun, snapshots: Snapshots, *, is_first_run: bool) -> None:
    """If the session works in a workspace, give the run its environment, and have it set up once."""
    session, tree = live.session, live.session.worktree
    if tree:
        live.workspace = Workspace(home, tree.origin, session.place.repo)
    else:
        live.workspace = await in_thread(Workspace.at, home, session.place.repo)
    if live.workspace is None or live.run.phase is not Phase.PREPARING:
        return
    if tree is None or (tree.ready and live.workspace.is_prepared and live.workspace.is_set_up):
        await refresh(live, live.workspace)
        return
    # A worktree of 0.2.0 has had its set-up, though it was never prepared.
    had_set_up = tree.ready and not live.workspace.is_prepared
    commands = [] if had_set_up else await in_thread(trust.set_up_commands, home, tree.origin)
    before = None
    if commands or not live.workspace.is_prepared:
        # An earlier run's set-up may have failed halfway, and what it made is nobody's change either.
        from_start = not (is_first_run or tree.ready)
        before = tree.start if from_start else await live.unless_stopped(in_thread(snapshots.take))
    await live.announce(*map(note, live.workspace.notes))
    await _run(live, Site(session.place.repo, session.place.repo, live.workspace), commands)
    litter = await live.unless_stopped(in_thread(_made_since, snapshots, before)) if before else {}
    async with live.changing_session() as edited:
        edited.worktree = structs.replace(tree, ready=True)
        edited.check_artifacts = session.check_artifacts | litter


async def refresh(live: LiveRun, workspace: Workspace, *, quiet: bool = False) -> None:
    env = await live.unless_stopped(live.callers_environment())
    notes = await live.unless_stopped(in_thread(workspace.refresh, env, live.run.options.checks or ()))
    if notes and not quiet:
        await live.announce(*map(note, notes))


@asynccontextmanager
async def of_branch(home: Home, live: LiveRun, commit: str) -> AsyncIterator[Site]:
    """A temporary workspace of a commit."""
    commands = await in_thread(trust.set_up_commands, home, live.session.repo)
    async with _temporary(home, live, ".branch", commit, quiet=False) as workspace:
        yield await _ready(live, workspace, commands, quiet=False)


@asynccontextmanager
async def of_snapshot(home: Home, live: LiveRun, snapshots: Snapshots, token: str) -> AsyncIterator[Site]:
    """A temporary workspace with the files of a snapshot. What runs there is left out of the events."""
    commands = []
    # A run in the user's checkout needs no set-up, so nobody has been asked to trust it.
    with suppress(Untrusted):
        commands = await in_thread(trust.set_up_commands, home, live.session.repo)
    async with _temporary(home, live, ".before", None, quiet=True) as workspace:
        await live.unless_stopped(in_thread(snapshots.write_out, token, workspace.path))
        yield await _ready(live, workspace, commands, quiet=True)


@asynccontextmanager
async def _temporary(
    home: Home, live: LiveRun, name: str, commit: str | None, *, quiet: bool
) -> AsyncIterator[Workspace]:
    """It lies in the session's folder of worktrees, so one that a killed daemon left goes with the session."""
    origin, options = live.session.repo, live.run.options
    folder = os.path.join(home.worktrees, live.session.uid, name)
    env = await live.unless_stopped(live.callers_environment())

    def make() -> tuple[Workspace, list[str]]:
        workspace = Workspace(home, origin, worktrees.at_commit(origin, folder, commit))
        copied, checks = options.worktree_copy or (), options.checks or ()
        return workspace, workspace.prepare(env, copied, commands=checks, as_it_stands=commit is None)

    async def remove() -> None:
        failures = await teardown_commands.run_in(home, folder, env)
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


async def _ready(live: LiveRun, workspace: Workspace, commands: list[str], *, quiet: bool) -> Site:
    installs = await live.unless_stopped(in_thread(workspace.install_commands))
    await _run(live, Site(workspace.path, workspace.path, workspace, quiet), [*installs, *commands])
    # A cloud agent works at the top, but the checks were named where the user stood.
    place = live.spec.location
    cwd = os.path.normpath(os.path.join(workspace.path, os.path.relpath(place.cwd or place.repo, place.repo)))
    os.makedirs(cwd, exist_ok=True)
    return Site(workspace.path, cwd, workspace, quiet)


async def _run(live: LiveRun, site: Site, commands: list[str]) -> None:
    assert site.workspace
    await refresh(live, site.workspace, quiet=site.quiet)
    await in_thread(site.workspace.mark_set_up, True)
    for command in commands:
        call_id = f"set-up-{os.urandom(4).hex()}"
        result, excerpt = await execute(live, site, SET_UP, call_id, command, _LIMIT_S, _VARIABLES)
        if not site.quiet:
            await live.announce(result)
        if result.status != "ok":
            raise SetUpFailed(
                f"The worktree's set-up failed at `{one_line(command, 200)}`: {one_line(excerpt[-500:], 500)}",
                "Mend that, or the `setup` setting or .cursor/worktrees.json, and send the message again.",
            )
        # It may have copied or linked an environment of the user's, which the next command must not reach.
        await refresh(live, site.workspace, quiet=site.quiet)


def _made_since(snapshots: Snapshots, before: str) -> dict[str, str]:
    made = snapshots.entries(before, snapshots.take(before))
    return {readable(path): entry.decode() for path, (_, entry) in made.items()}
