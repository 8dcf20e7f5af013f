"""Running one of the user's commands for a run: judged by the guard, and with its output among the events."""

import asyncio
from collections.abc import Mapping
from typing import NamedTuple

from outrider.core.events import CallOpened, CallStatus, Item, ToolResult, ToolUse
from outrider.core.output_excerpts import Output
from outrider.core.runtime import Env, Stopped
from outrider.host.cursor.api_key import KEY
from outrider.host.git.threads import in_thread
from outrider.host.process.shell_command import run_command
from outrider.host.process.terminate import end_marked
from outrider.host.workspace import Workspace
from outrider.sessions.run.live import LiveRun

CHECK, SET_UP = "check", "set_up"


class Site(NamedTuple):
    """Where commands run. Those of a `quiet` site are left out of the events."""

    top: str
    cwd: str
    workspace: Workspace | None  # None in the user's own checkout.
    quiet: bool = False


class Done(NamedTuple):
    result: ToolResult  # For whoever ran the command to announce.
    excerpt: str  # The part of a failure's output that matters.


def environment_for(env: Env, workspace: Workspace | None) -> dict[str, str]:
    """Blocks. The caller's environment less Cursor's key, as it must be in that workspace."""
    env = {name: value for name, value in env.items() if name != KEY}
    if workspace is None:
        return env
    return workspace.environment(env) | {"ROOT_WORKTREE_PATH": workspace.origin}


async def execute(
    live: LiveRun,
    site: Site,
    tool: str,
    call_id: str,
    command: str,
    timeout_s: float,
    variables: Mapping[str, str],
) -> Done:
    mark = f"{live.run.id}-command"
    if live.recovered:
        await asyncio.to_thread(end_marked, mark)
    given = await live.unless_stopped(live.callers_environment())
    env = await in_thread(environment_for, given, site.workspace)
    code = command
    if site.workspace:
        code = await in_thread(site.workspace.command, command, given, cwd=site.cwd, is_set_up=tool == SET_UP)
    call = ToolUse(call_id, tool, command, {"command": code, "cwd": site.cwd})
    if not site.quiet and call_id not in live.progress.calls:
        opening: list[Item] = [CallOpened(call_id, tool, None), call]
        await live.announce(*opening)
    if refusal := await live.refusal(call):
        return Done(ToolResult(call_id, "refused", refusal), refusal)
    output = Output(live.redactor.text)
    running = asyncio.create_task(
        run_command(code, site.cwd, {**variables, **env}, mark, timeout_s, output.feed)
    )
    try:
        exit_code = await live.unless_stopped(running)
    except (Stopped, asyncio.CancelledError):
        await asyncio.wait([running])
        raise
    return _done(call_id, output, exit_code, timeout_s)


def _done(call_id: str, output: Output, exit_code: int | None, timeout_s: float) -> Done:
    status: CallStatus = "ok" if exit_code == 0 else "failed"
    if exit_code is None:
        ending = f"\n(Ended at its time limit of {timeout_s:g} s.)"
        return Done(ToolResult(call_id, status, output.kept() + ending), output.excerpt() + ending)
    excerpt = f"{output.excerpt()}\n(Exit code {exit_code}.)" if exit_code else ""
    return Done(ToolResult(call_id, status, output.kept(), exit_code), excerpt)
