"""Runs the `teardown` commands of workspaces that are about to be removed."""

import os
from contextlib import suppress

from outrider.core.errors import OutriderError, RepositoryError
from outrider.core.output_excerpts import CommandOutput
from outrider.core.runtime import Env
from outrider.core.states import SANDBOX_OFF
from outrider.core.wording import one_line
from outrider.host import trust
from outrider.host.git import worktrees
from outrider.host.git.threads import in_thread
from outrider.host.paths import Home
from outrider.host.process import caller
from outrider.host.process.shell_command import run_command
from outrider.host.sandbox import levels, planning
from outrider.host.sandbox.launch import Launch
from outrider.host.workspace import Workspace
from outrider.sessions.run.credentials import redactor_for
from outrider.sessions.run.user_commands import environment_for
from outrider.sessions.store.rows import RunRow, SessionRow

_TIMEOUT_S = 300
_EXCERPT_CHARS = 300


async def of_session(home: Home, session: SessionRow, last_run: RunRow | None) -> list[str]:
    """Tear down the session's workspaces for the current caller. Return a sentence for each that failed."""
    level = last_run.sandbox.level if last_run and last_run.sandbox.is_named else None
    worktree = session.worktree
    if worktree and worktree.ready and os.path.isdir(session.location.repo):
        workspace = Workspace(home, worktree.origin, session.location.repo)
        if not workspace.is_prepared:  # 0.2.0 set it up, and did not note that beside it.
            workspace.mark_set_up(True)
    folder = os.path.join(home.worktrees, session.uid)
    return await run_in(home, folder, caller.current().env, session.uid, level)


async def run_in(home: Home, folder: str, env: Env, uid: str, level: str | None) -> list[str]:
    """Tear down each workspace in `folder` that was set up. Return a sentence for each that failed.

    `uid` is their session's, and `level` the sandbox that was asked for, if any.
    """
    failures = []
    for origin, path in worktrees.checkouts_in(folder):
        workspace = Workspace(home, origin, path)
        try:
            if workspace.is_set_up and os.path.isdir(path):
                await _tear_down(home, workspace, env, os.path.join(home.sessions, uid), level)
        except OutriderError as error:
            failures.append(f"The teardown of {path} failed. {error}")
    return failures


async def _tear_down(
    home: Home, workspace: Workspace, env: Env, session_folder: str, level: str | None
) -> None:
    commands = await in_thread(trust.teardown_commands, home, workspace.origin)
    if not commands:
        return
    with suppress(RepositoryError):  # The repository may be gone, and a teardown needs no git.
        await in_thread(workspace.refresh, env, commands)
    workspace_env = await in_thread(environment_for, env, workspace)
    for command in commands:
        script = await in_thread(workspace.command, command, env, is_set_up=True)
        output = CommandOutput(redactor_for(env).text)
        mark = f"teardown-{os.urandom(8).hex()}"
        sandbox = await in_thread(
            _plan_sandbox, home, workspace, workspace_env, script, session_folder, level
        )
        exit_code = await run_command(
            script, workspace.path, workspace_env, mark, _TIMEOUT_S, output.feed, sandbox
        )
        if exit_code != 0:
            how = f"ran for over {_TIMEOUT_S} s" if exit_code is None else f"exited with {exit_code}"
            last_words = one_line(output.excerpt()[-_EXCERPT_CHARS:], _EXCERPT_CHARS)
            cure = await in_thread(planning.blocked_by, home, sandbox, output.excerpt(), env)
            raise OutriderError(f"`{one_line(command, 200)}` {how}: {last_words or 'no output'}", cure)
    await in_thread(workspace.mark_set_up, False)


def _plan_sandbox(
    home: Home, workspace: Workspace, env: Env, script: str, session_folder: str, asked: str | None
) -> Launch | None:
    level = levels.decide(home, workspace.origin, env, asked).level
    if level == SANDBOX_OFF:
        return None
    lasting = planning.lasting_folder(session_folder)
    site = planning.SandboxSite(
        level=level,
        top=workspace.path,
        cwd=workspace.path,
        repo=workspace.origin,
        lasting=lasting,
        passing=os.path.join(lasting, f"teardown-{os.urandom(4).hex()}"),
    )
    return planning.for_command(home, site, env, script, is_set_up=True)
