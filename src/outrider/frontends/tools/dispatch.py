"""The one door to the tools: it checks the arguments, words each refusal and keeps a reply within its size."""

import asyncio
from collections.abc import Mapping
from typing import Any

from outrider.core import errors, states
from outrider.core.errors import OutriderError, UsageError
from outrider.core.next_steps import (
    SessionList,
)
from outrider.core.wording import one_line
from outrider.frontends.tools import read_tools, wait
from outrider.frontends.tools.catalogue import TOOLS
from outrider.frontends.tools.replies import next_steps
from outrider.frontends.tools.replies.text import REPLY_BYTES, call_of, clipped, size
from outrider.frontends.tools.tool import Caller, Reply, Tool, find

# For these errors a model has other ways on than a person has.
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
_REMINDERS = 3
_PATIENCE_S = 45  # Cursor's CLI gives up on a call at 60 s.
_OVERDUE = f"is still being carried out. Do not repeat it.\nits reply: {call_of('wait')}"

# By caller, the calls that outlasted the wait for their reply.
_overdue: dict[str | None, list[asyncio.Task[Reply]]] = {}


async def call(caller: Caller, name: str, arguments: Mapping[str, object]) -> Reply:
    try:
        tool = find(TOOLS, name)
        given = tool.checked(arguments)
    except UsageError as error:
        return Reply(str(error), refused=True)
    who = caller.client.pool.caller
    if tool.act is wait.wait and who in _overdue:
        return await _collect(who, given.get("timeout_s", wait.WAIT_S))
    if tool.effect == "reads":
        return await _answer(caller, tool, given)
    # Twenty worktrees can take minutes, and a race that was cut short would be left half made.
    work = asyncio.create_task(_answer(caller, tool, given), name=name)
    try:
        await asyncio.wait([work], timeout=_PATIENCE_S)
    finally:
        if not work.done():
            _overdue.setdefault(who, []).append(work)
    return work.result() if work.done() else Reply(f"{name} {_OVERDUE}")


async def finished(caller: Caller, reply: Reply) -> Reply:
    """What the reply tells is not told again. Where no notice can come later, it also names those unread."""
    told = reply.told
    seen = told if told and told.run and (told.question or told.status not in states.LIVE) else None
    unread = ""
    if not caller.pushed:
        unread = "".join(
            f"\nunread: a run of {one_line(each.session, 40)!r} ended ({each.status}) — {call_of('wait', each.run)}"
            for each in await caller.client.reminders(_REMINDERS, seen=seen)
        )
    elif seen:
        await caller.client.mark_seen(seen)
    unread = "\n" * bool(unread) + unread
    return reply._replace(text=clipped(reply.text, REPLY_BYTES - size(unread)) + unread)


async def _answer(caller: Caller, tool: Tool, given: dict[str, Any]) -> Reply:
    try:
        try:
            return await finished(caller, await tool.act(caller, **given))
        except errors.UnknownSession as error:
            cause = _unknown_session(error)
            text = f"{cause}\n\n{(await read_tools.sessions(caller, given.get('scope', 'session'))).text}"
    except OutriderError as error:
        cure = _CURES.get(type(error)) or next_steps.cure_of(error)
        cause = clipped(error.cause, REPLY_BYTES // 2)
        text = f"{tool.refusal}{cause}{' ' * (cause[-1:] != chr(10))}{cure}".rstrip()
    return Reply(clipped(text, REPLY_BYTES), refused=True)


def _unknown_session(error: errors.UnknownSession) -> str:
    """Say that a session is missing in the words that ghost_cursor's callers know."""
    for step in error.steps:
        if isinstance(step, SessionList):
            return f"no session named {step.missing!r}."
    return error.cause


async def _collect(who: str | None, timeout_s: float) -> Reply:
    pending = _overdue[who]
    await asyncio.wait([work := pending[0]], timeout=timeout_s)
    if not work.done():
        return Reply(f"{work.get_name()} {_OVERDUE}")
    if work in pending:
        pending.remove(work)
        if not pending:
            del _overdue[who]
    reply = work.result()
    return reply._replace(text=clipped(f"the earlier {work.get_name()} replied:\n{reply.text}", REPLY_BYTES))
