"""Implements the tools that look without waiting: `cursor_status`, `cursor_diff` and `cursor_list`."""

from outrider.core.errors import UsageError
from outrider.core.replies import Result
from outrider.core.wording import one_line
from outrider.frontends.tools.replies import layouts, sections, text
from outrider.frontends.tools.replies.text import BODY_BYTES, EN_DASH, PatchOfFile, call_of, lines, paragraphs
from outrider.frontends.tools.tool import ToolCaller, ToolReply

_DIFF_LINE_BYTES = 1500
_MAX_LISTED = 50


async def status(caller: ToolCaller, session: str, scope: str = "session") -> ToolReply:
    """Say how a session stands. `scope` is only for the list that an unknown session is answered with."""
    result = await caller.session(session).status()
    return ToolReply(layouts.status(result), reported=None if caller.gets_notices else result)


async def diff(
    caller: ToolCaller, session: str, path: str | None = None, offset: int = 0, all: bool = False
) -> ToolReply:
    """Show as much of a change as fits, from line `offset` of its patch."""
    result = await caller.session(session).status()
    if not result.run:
        return ToolReply(f"no run yet.\n{sections.next_step(result)}")
    change = await caller.session(result.run).changes(all=all)
    files = text.by_file(change.patch.decode(errors="replace"))
    if path:
        files = _files_under(path, files, result)
    if not files:
        where = f" under {one_line(path, 200)!r}" if path else ""
        return ToolReply(
            lines(f"no files were changed{where}.", sections.notes(change), sections.next_step(result))
        )
    patch = "".join(file.patch for file in files)
    rows = patch.removesuffix("\n").split("\n")
    if not 0 <= offset < len(rows):
        raise UsageError(f"offset must be from 0 to {len(rows) - 1}.", "Leave it out to start at the top.")
    body, shown_rows = _fence_rows_that_fit(rows[offset:])
    end = offset + shown_rows
    if end < len(rows):
        ending = f"more: {call_of('diff', result.run, all=all or None, path=path, offset=end)}"
    else:
        ending = sections.next_step(result)
    which = "all its runs" if all else _state_of_change(result)
    heading = f"diff of {result.session!r} ({which}), lines {offset}{EN_DASH}{end - 1} of {len(rows)}:"
    return ToolReply(lines(heading, body, sections.notes(change), ending))


def _files_under(path: str, files: list[PatchOfFile], result: Result) -> list[PatchOfFile]:
    """Select a file or a folder, which a model may name by its full path."""
    wanted = path.removeprefix(f"{result.worktree}/").removeprefix(f"{result.repo}/")
    wanted = wanted.removeprefix("./").rstrip("/")
    if wanted == ".":
        return files
    return [file for file in files if f"{file.path}/".startswith(f"{wanted}/")]


def _fence_rows_that_fit(rows: list[str]) -> tuple[str, int]:
    """Return the first rows of a patch as a code block, and how many they are."""
    # A fence grows with the backticks inside it, so no one line may fill the whole reply.
    shown = text.fitting((text.clipped(row, _DIFF_LINE_BYTES) for row in rows), BODY_BYTES)
    while True:
        block = text.fenced("\n".join(shown) + "\n")
        if text.size(block) <= BODY_BYTES:
            return block, len(shown)
        shown.pop()


def _state_of_change(result: Result) -> str:
    return f"{result.status}, since undone" if result.undone else result.status


async def sessions(caller: ToolCaller, scope: str = "session", offset: int = 0) -> ToolReply:
    """List the caller's sessions, or with any other scope everyone's."""
    owner = caller.client.pool.caller if scope == "session" else None
    results = await caller.client.list(caller=owner, offset=offset, limit=_MAX_LISTED + 1)
    if not results:
        others = f" of yours; everyone's: {call_of('list', scope='all')}" if owner else ""
        return ToolReply(f"no cursor sessions{others}. To make one: {call_of('create_session')}")
    header = "session\trepo\truntime\tstatus\telapsed\tfiles\tlast_activity"
    rows = text.fitting(map(_session_row, results[:_MAX_LISTED]), BODY_BYTES)
    if len(rows) < len(results):
        ending = f"more: {call_of('list', scope=scope, offset=offset + len(rows))}"
    else:
        ending = f"details: {call_of('status', results[0].session)}"
    return ToolReply(paragraphs(lines(header, *rows), ending))


def _session_row(result: Result) -> str:
    return text.table_row(
        result.session,
        one_line(result.repo, 200),
        f"{result.runtime}:{result.worker}" if result.worker else result.runtime,
        sections.qualified_status(result),
        sections.seconds(result.elapsed_s),
        None if result.files is None else len(result.files),
        sections.seconds(result.last_activity_s),
    )
