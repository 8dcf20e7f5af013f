"""The tools that take a change back, or bring it in."""

from outrider.client import aio, changes
from outrider.core.replies import ChangeOperation
from outrider.core.wording import count
from outrider.frontends.tools.replies import sections
from outrider.frontends.tools.replies.text import call_of, line, lines, paragraphs
from outrider.frontends.tools.tool import Caller, Reply


async def undo(caller: Caller, session: str, all: bool = False) -> Reply:
    move = await _move(caller, "moves.undo", vetted=True, session=session, cwd=caller.folder, everything=all)
    if not move.files:
        return Reply(
            "nothing to undo: the run's change is empty, or already gone. A run's id names an earlier one."
            f"\nall that stands: {call_of('diff', session, all=True)}"
        )
    again = "to bring it back" if move.action == "undone" else "to take it back again"
    return Reply(
        paragraphs(
            _moved(move),
            lines("cursor is told with the next message.", f"{again}: {call_of('undo', move.run)}"),
        )
    )


async def apply(caller: Caller, session: str) -> Reply:
    move = await _move(caller, "moves.apply", vetted=True, session=session, cwd=caller.folder)
    return Reply(
        paragraphs(
            _moved(move) if move.files else "nothing new to apply.",
            lines(
                "nothing was staged or committed." if move.files else None,
                f"follow up in this session: {call_of('send_message', session, ...)}",
            ),
        )
    )


async def _move(caller: Caller, method: str, session: str, **params: object) -> ChangeOperation:
    return await aio.drive(caller.client.pool, changes.change_files(method, session, params))


def _moved(move: ChangeOperation) -> str:
    heading = f"{move.action} in {line(move.repo, 300)} ({count(len(move.files), 'file')}):"
    return lines(heading, sections.file_rows(move.files, 4000), sections.notes(move))
