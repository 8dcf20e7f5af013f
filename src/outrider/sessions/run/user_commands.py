"""Runs one of the user's commands for a run: judged by the guard, and with its output among the events."""

import asyncio
import os
from collections.abc import Mapping
from typing import NamedTuple

from msgspec import structs

from outrider.core.events import CallOpened, ToolResult, ToolUse
from outrider.core.output_excerpts import CommandOutput
from outrider.core.runtime import Env, Stopped
from outrider.core.states import SANDBOX_OFF
from outrider.host.cursor.api_key import KEY
from outrider.host.git.threads import in_thread
from outrider.host.process.own_processes import COMMAND_SUFFIX
from outrider.host.process.shell_command import run_command
from outrider.host.process.terminate import end_marked
from outrider.host.sandbox import planning
from outrider.host.sandbox.launch import Launch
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
    blocked: str = ""  # What the sandbox probably kept from it, and the cure.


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

    sandbox = await live.unless_stopped(in_thread(_plan_sandbox, live, site, tool, script, env))
    output = CommandOutput(live.redactor.text)
    running = asyncio.create_task(
        run_command(script, site.cwd, {**default_variables, **env}, mark, timeout_s, output.feed, sandbox)
    )
    try:
        exit_code = await live.unless_stopped(running)
    except (Stopped, asyncio.CancelledError):
        await asyncio.wait([running])
        raise
    result = _result(call_id, output, exit_code, timeout_s)
    if sandbox is None or exit_code == 0:
        return result
    blocked = await asyncio.to_thread(planning.blocked_by, live.home, sandbox, result.excerpt, callers_env)
    return result._replace(blocked=blocked)


def _plan_sandbox(live: LiveRun, site: Site, tool: str, script: str, env: Env) -> Launch | None:
    if live.spec.sandbox.level == SANDBOX_OFF:
        return None
    runs_site = planning.SandboxSite.of_run(live.spec)
    own_site = structs.replace(runs_site, top=site.top, cwd=site.cwd, writable=True)
    if site.top != runs_site.top:  # What git makes in a temporary workspace is not brought out.
        own_site = structs.replace(own_site, passing=os.path.join(runs_site.passing, os.urandom(4).hex()))
    return planning.for_command(live.home, own_site, env, script, is_set_up=tool == SET_UP)


def _result(call_id: str, output: CommandOutput, exit_code: int | None, timeout_s: float) -> CommandResult:
    if exit_code is None:
        ending = f"\n(Ended at its time limit of {timeout_s:g} s.)"
        return CommandResult(
            ToolResult(call_id, "failed", output.head_and_tail() + ending), output.excerpt() + ending
        )
    if exit_code == 0:
        return CommandResult(ToolResult(call_id, "ok", output.head_and_tail(), exit_code), "")
    excerpt = f"{output.excerpt()}\n(Exit code {exit_code}.)"
    return CommandResult(ToolResult(call_id, "failed", output.head_and_tail(), exit_code), excerpt)
