"""Runs one of the user's commands for a run: judged by the guard, and with its output among the events."""

import asyncio
from collections.abc import Mapping
from typing import NamedTuple

from outrider.core.events import CallOpened, ToolResult, ToolUse
from outrider.core.output_excerpts import Output
from outrider.core.runtime import Env, Stopped
from outrider.host.cursor.api_key import KEY
from outrider.host.git.threads import in_thread
from outrider.host.process.own_processes import COMMAND_SUFFIX
from outrider.host.process.shell_command import run_command
from outrider.host.process.terminate import end_marked
from outrider.host.workspace import Workspace
from outrider.sessions.run.live import LiveRun

# The names of the tools as which these commands appear among the events.
CHECK = "check"
SET_UP = "set_up"


class Site(NamedTuple):
    """Where commands run."""

    top: str
    cwd: str
    workspace: Workspace | None  # None in the user's own checkout.
    quiet: bool = False  # Its commands are left out of the events.


class CommandResult(NamedTuple):
    event: ToolResult  # For whoever ran the command to announce.
    excerpt: str  # The part of a failure's output that matters.


def environment_for(env: Env, workspace: Workspace | None) -> dict[str, str]:
    """Return the caller's environment less Cursor's key, as it must be in that workspace. It blocks."""
    without_key = {name: value for name, value in env.items() if name != KEY}
    if workspace is None:
        return without_key
    return workspace.environment(without_key) | {"ROOT_WORKTREE_PATH": workspace.origin}


async def execute(
    live: LiveRun,
    site: Site,
    tool: str,
    call_id: str,
    command: str,
    timeout_s: float,
    default_variables: Mapping[str, str],
) -> CommandResult:
    """Announce the command as a call of `tool`, and run it unless the guard refuses. Raises Stopped."""
    mark = live.run.id + COMMAND_SUFFIX
    if live.recovered:  # A command that the last daemon started may still be running.
        await asyncio.to_thread(end_marked, mark)
    callers_env = await live.unless_stopped(live.callers_environment())
    env = await in_thread(environment_for, callers_env, site.workspace)
    script = command
    if site.workspace:
        script = await in_thread(
            site.workspace.command, command, callers_env, cwd=site.cwd, is_set_up=tool == SET_UP
        )

    call = ToolUse(call_id, tool, command, {"command": script, "cwd": site.cwd})
    if not site.quiet and call_id not in live.progress.calls:
        await live.announce(CallOpened(call_id, tool, None), call)
    if refusal := await live.denial_reason(call):
        return CommandResult(ToolResult(call_id, "refused", refusal), refusal)

    output = Output(live.redactor.text)
    running = asyncio.create_task(
        run_command(script, site.cwd, {**default_variables, **env}, mark, timeout_s, output.feed)
    )
    try:
        exit_code = await live.unless_stopped(running)
    except (Stopped, asyncio.CancelledError):
        await asyncio.wait([running])
        raise
    return _result(call_id, output, exit_code, timeout_s)


def _result(call_id: str, output: Output, exit_code: int | None, timeout_s: float) -> CommandResult:
    if exit_code is None:
        ending = f"\n(Ended at its time limit of {timeout_s:g} s.)"
        return CommandResult(ToolResult(call_id, "failed", output.kept() + ending), output.excerpt() + ending)
    if exit_code == 0:
        return CommandResult(ToolResult(call_id, "ok", output.kept(), exit_code), "")
    excerpt = f"{output.excerpt()}\n(Exit code {exit_code}.)"
    return CommandResult(ToolResult(call_id, "failed", output.kept(), exit_code), excerpt)
