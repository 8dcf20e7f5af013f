"""Takes from a run's stream what hooks would have reported after its calls. That saves a process a call."""

import asyncio
import time
from contextlib import suppress
from typing import NamedTuple

from outrider.core.events import FileDiff, ToolResult, ToolUse
from outrider.daemon.guard.stream_calls import SeenCall, outcome_of
from outrider.guard import dialects, hook_events
from outrider.guard.cursor import stream_payloads
from outrider.guard.entry import Entry
from outrider.guard.entry.tool_calls import from_call
from outrider.guard.run_context import RunContext
from outrider.guard.shell_folder.storage import STORAGE_ERRORS, TrackerFile
from outrider.host.paths import Home

_LAG_S = 1  # How long a result may take to come through the stream.
_POLL_S = 0.01


class CallReport(NamedTuple):
    """What the record stores about the end of a call."""

    payload: dict[str, object]
    entry: Entry


def report_result(context: RunContext, use: ToolUse, result: ToolResult) -> CallReport:
    """Describe a call's result or failure, from the events as they are stored."""
    kind = hook_events.TOOL_RESULT if result.status == "ok" else hook_events.TOOL_FAILURE
    entry = from_call(
        use.tool,
        use.input,
        context.cwd,
        context.tree,
        event=dialects.event_for(kind),
        conversation=context.conversation,
        call_id=use.id,
    )
    return CallReport(stream_payloads.of_result(entry.tool, use, result), entry)


def report_edit(context: RunContext, call_id: str, edit: FileDiff) -> CallReport:
    """Describe the edit that a call has made."""
    entry = from_call(
        "Write",
        {"path": edit.path},
        workspace=context.tree,
        event=dialects.event_for(hook_events.FILE_EDIT),
        conversation=context.conversation,
        call_id=call_id,
    )
    return CallReport(stream_payloads.of_edit(call_id, edit), entry)


def store_shell_outcome(home: Home, context: RunContext, call: SeenCall, result: ToolResult) -> None:
    """Let the hooks know how a command ended, and so where it has left the shell."""
    file = TrackerFile(home, context.cwd, context.conversation)
    with suppress(*STORAGE_ERRORS), file.editing() as tracker:
        tracker.end(call.entry.command, "", outcome_of(result))


async def wait_for_shell_folder(home: Home, context: RunContext) -> None:
    """Wait for the result of a command that changes the folder. If none comes, that command is still running."""
    file = TrackerFile(home, context.cwd, context.conversation)
    deadline = time.monotonic() + _LAG_S
    while file.is_moving() and time.monotonic() < deadline:
        await asyncio.sleep(_POLL_S)
