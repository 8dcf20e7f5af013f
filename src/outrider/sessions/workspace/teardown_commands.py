"""Runs the `teardown` commands of workspaces that are about to be removed."""

import os
from contextlib import suppress

from outrider.core.errors import OutriderError, RepositoryError
from outrider.core.output_excerpts import Output
from outrider.core.runtime import Env
from outrider.core.wording import one_line
from outrider.host import trust
from outrider.host.git import worktrees
from outrider.host.git.threads import in_thread
from outrider.host.paths import Home
from outrider.host.process import caller
from outrider.host.process.shell_command import run_command
from outrider.host.workspace import Workspace
from outrider.sessions.run.credentials import redactor_for
from outrider.sessions.run.user_commands import environment_for
from outrider.sessions.store.rows import SessionRow

_TIMEOUT_S = 300
_EXCERPT_CHARS = 300


async def of_session(home: Home, session: SessionRow) -> list[str]:
    """Tear down the session's workspaces for the current caller. Return a sentence for each that failed."""
    worktree = session.worktree
    if worktree and worktree.ready and os.path.isdir(session.place.repo):
        workspace = Workspace(home, worktree.origin, session.place.repo)
        if not workspace.is_prepared:  # 0.2.0 set it up, and did not note that beside it.
            workspace.mark_set_up(True)
    return await run_in(home, os.path.join(home.worktrees, session.uid), caller.current().env)


async def run_in(home: Home, folder: str, env: Env) -> list[str]:
    """Tear down each workspace in `folder` that was set up. Return a sentence for each that failed."""
    failures = []
    for origin, path in worktrees.checkouts_in(folder):
        workspace = Workspace(home, origin, path)
        try:
            if workspace.is_set_up and os.path.isdir(path):
                await _tear_down(home, workspace, env)
        except OutriderError as error:
            failures.append(f"The teardown of {path} failed. {error}")
    return failures


async def _tear_down(home: Home, workspace: Workspace, env: Env) -> None:
    commands = await in_thread(trust.teardown_commands, home, workspace.origin)
    if not commands:
        return
    with suppress(RepositoryError):  # The repository may be gone, and a teardown needs no git.
        await in_thread(workspace.refresh, env, commands)
    workspace_env = await in_thread(environment_for, env, workspace)
    for command in commands:
        script = await in_thread(workspace.command, command, env, is_set_up=True)
        output = Output(redactor_for(env).text)
        mark = f"teardown-{os.urandom(8).hex()}"
        exit_code = await run_command(script, workspace.path, workspace_env, mark, _TIMEOUT_S, output.feed)
        if exit_code != 0:
            how = f"ran for over {_TIMEOUT_S} s" if exit_code is None else f"exited with {exit_code}"
            last_words = one_line(output.excerpt()[-_EXCERPT_CHARS:], _EXCERPT_CHARS)
            raise OutriderError(f"`{one_line(command, 200)}` {how}: {last_words or 'no output'}", "")
    await in_thread(workspace.mark_set_up, False)
