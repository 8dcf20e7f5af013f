"""Carries out every tool call: checks its arguments, formats each refusal and keeps the reply within its size."""

import asyncio
from collections.abc import Mapping
from typing import Any

from outrider.core import errors
from outrider.core.errors import OutriderError, UsageError
from outrider.core.next_steps import SessionList
from outrider.core.replies import Reminder
from outrider.core.wording import one_line
from outrider.frontends.tools import read_tools, wait
from outrider.frontends.tools.catalogue import TOOLS
from outrider.frontends.tools.replies import next_steps
from outrider.frontends.tools.replies.text import REPLY_BYTES, call_of, clipped, size
from outrider.frontends.tools.tool import Effect, Tool, ToolCaller, ToolReply, find

# For these errors a model has other cures than a person has.
_CURES = {
    errors.TitleTaken: "Choose another title, or continue that session with cursor_send_message.",
    errors.CheckoutBusy: "Use cursor_wait or cursor_stop on that one. A new session with worktree=true, or a"
    " message with mode='plan', can run beside it.",
    errors.SessionBusy: "Use cursor_wait or cursor_stop first.",
    errors.Untrusted: "Only the user can confirm it: ask them to run `outrider trust` there.",
    errors.Unguarded: "Create a session with worktree=true, or ask the user to run `outrider guard install`"
    " (with --project on the local runtime).",
    errors.NeedsConfirmation: "If the user may have edited them, ask. To take them back too, add all=true.",
}
_MAX_REMINDERS = 3
_REPLY_TIMEOUT_S = 45  # Cursor's CLI gives up on a call at 60 s.
_OVERDUE = f"is still being carried out. Do not repeat it.\nits reply: {call_of('wait')}"

# By caller, the calls that outlasted the wait for their reply.
_overdue: dict[str | None, list[asyncio.Task[ToolReply]]] = {}


async def call(caller: ToolCaller, name: str, arguments: Mapping[str, object]) -> ToolReply:
    """Run a tool. If one that changes something takes too long, it goes on, and the next wait gets its reply."""
    try:
        tool = find(TOOLS, name)
        checked = tool.check_arguments(arguments)
    except UsageError as error:
        return ToolReply(str(error), refused=True)
    caller_name = caller.client.pool.caller
    if tool.handler is wait.wait and caller_name in _overdue:
        return await _wait_for_overdue_call(caller_name, checked.get("timeout_s", wait.WAIT_S))
    if tool.effect is Effect.READS:
        return await _run_tool(caller, tool, checked)
    # Twenty worktrees can take minutes, and a race that was cut short would be left half made.
    tool_call = asyncio.create_task(_run_tool(caller, tool, checked), name=name)
    try:
        await asyncio.wait([tool_call], timeout=_REPLY_TIMEOUT_S)
    finally:
        if not tool_call.done():
            _overdue.setdefault(caller_name, []).append(tool_call)
    return tool_call.result() if tool_call.done() else ToolReply(f"{name} {_OVERDUE}")


async def finish_reply(caller: ToolCaller, reply: ToolReply) -> ToolReply:
    """Mark the ending or question in the reply as read, and cut the reply to size.

    A caller that gets no notices is also reminded of the results that it has not read.
    """
    seen = reply.reported
    if seen and not (seen.run and wait.has_ended_or_asks(seen)):
        seen = None
    reminders = ""
    if not caller.gets_notices:
        unread = await caller.client.reminders(_MAX_REMINDERS, seen=seen)
        reminders = "".join(map(_format_reminder, unread))
    elif seen:
        await caller.client.mark_seen(seen)
    if reminders:
        reminders = "\n" + reminders
    return reply._replace(text=clipped(reply.text, REPLY_BYTES - size(reminders)) + reminders)


def _format_reminder(reminder: Reminder) -> str:
    title = one_line(reminder.session, 40)
    return f"\nunread: a run of {title!r} ended ({reminder.status}) — {call_of('wait', reminder.run)}"


async def _run_tool(caller: ToolCaller, tool: Tool, arguments: dict[str, Any]) -> ToolReply:
    try:
        try:
            reply = await tool.handler(caller, **arguments)
            return await finish_reply(caller, reply)
        except errors.UnknownSession as error:
            known_sessions = await read_tools.sessions(caller, arguments.get("scope", "session"))
            text = f"{_unknown_session(error)}\n\n{known_sessions.text}"
    except OutriderError as error:  # From the tool, or from listing the sessions.
        text = _format_error(tool, error)
    return ToolReply(clipped(text, REPLY_BYTES), refused=True)


def _format_error(tool: Tool, error: OutriderError) -> str:
    cause = clipped(error.cause, REPLY_BYTES // 2)
    cure = _CURES.get(type(error)) or next_steps.cure_of(error)
    separator = "" if cause.endswith("\n") else " "
    return f"{tool.error_prefix}{cause}{separator}{cure}".rstrip()


def _unknown_session(error: errors.UnknownSession) -> str:
    """Say that a session is missing in the words that ghost_cursor's callers know."""
    for step in error.steps:
        if isinstance(step, SessionList):
            return f"no session named {step.missing!r}."
    return error.cause


async def _wait_for_overdue_call(caller_name: str | None, timeout_s: float) -> ToolReply:
    pending = _overdue[caller_name]
    oldest = pending[0]
    await asyncio.wait([oldest], timeout=timeout_s)
    if not oldest.done():
        return ToolReply(f"{oldest.get_name()} {_OVERDUE}")
    if oldest in pending:  # Another wait may have taken it meanwhile.
        pending.remove(oldest)
        if not pending:
            del _overdue[caller_name]
    reply = oldest.result()
    text = f"the earlier {oldest.get_name()} replied:\n{reply.text}"
    return reply._replace(text=clipped(text, REPLY_BYTES))
