"""Implements `cursor_undo` and `cursor_apply`, which take a change back or bring it into the user's files."""

from outrider.client import aio, changes
from outrider.core.replies import ChangeOperation
from outrider.core.wording import count
from outrider.frontends.tools.replies import sections
from outrider.frontends.tools.replies.text import call_of, lines, paragraphs, short_line
from outrider.frontends.tools.tool import ToolCaller, ToolReply


async def undo(caller: ToolCaller, session: str, all: bool = False) -> ToolReply:
    change = await _change_files(
        caller, "moves.undo", vetted=True, session=session, cwd=caller.folder, everything=all
    )
    if not change.files:
        return ToolReply(
            "nothing to undo: the run's change is empty, or already gone. A run's id names an earlier one."
            f"\nall that stands: {call_of('diff', session, all=True)}"
        )
    again = "to bring it back" if change.action == "undone" else "to take it back again"
    return ToolReply(
        paragraphs(
            _format_change(change),
            lines("cursor is told with the next message.", f"{again}: {call_of('undo', change.run)}"),
        )
    )


async def apply(caller: ToolCaller, session: str) -> ToolReply:
    change = await _change_files(caller, "moves.apply", vetted=True, session=session, cwd=caller.folder)
    follow_up = f"follow up in this session: {call_of('send_message', session, ...)}"
    if not change.files:
        return ToolReply(paragraphs("nothing new to apply.", follow_up))
    return ToolReply(paragraphs(_format_change(change), lines("nothing was staged or committed.", follow_up)))


async def _change_files(caller: ToolCaller, method: str, session: str, **params: object) -> ChangeOperation:
    return await aio.drive(caller.client.pool, changes.change_files(method, session, params))


def _format_change(change: ChangeOperation) -> str:
    heading = f"{change.action} in {short_line(change.repo, 300)} ({count(len(change.files), 'file')}):"
    return lines(heading, sections.file_rows(change.files, max_bytes=4000), sections.notes(change))
