"""What hooks would have reported after a run's calls, taken from its stream. That spares a process a call."""

import asyncio
import time
from contextlib import suppress

from outrider.core.events import FileDiff, ToolResult, ToolUse
from outrider.daemon.guard.stream_calls import SeenCall, outcome_of
from outrider.guard.entry import Entry
from outrider.guard.entry.tool_calls import from_call
from outrider.guard.run_context import RunContext
from outrider.guard.shell_folder.storage import TROUBLE, TrailFile
from outrider.host.paths import Home

Report = tuple[dict[str, object], Entry]

_LAG_S = 1  # How long a result may take to come through the stream.
_LOOK_S = 0.01


def of_result(orders: RunContext, use: ToolUse, result: ToolResult) -> Report:
    """The payload and the entry of a postToolUse or a postToolUseFailure, from the events as they are stored."""
    entry = from_call(
        use.tool,
        use.input,
        orders.cwd,
        orders.tree,
        event="postToolUse" if result.status == "ok" else "postToolUseFailure",
        conversation=orders.conversation,
        call_id=use.id,
    )
    payload: dict[str, object] = {"tool_name": entry.tool, "tool_input": use.input, "tool_use_id": use.id}
    if result.exit_code is not None:
        payload["exit_code"] = result.exit_code
    if result.status == "ok":
        payload["tool_output"] = result.output
    else:
        failure = "permission_denied" if result.status == "refused" else "error"
        payload |= {"error_message": result.output, "failure_type": failure}
    return payload, entry


def of_edit(orders: RunContext, call_id: str, edit: FileDiff) -> Report:
    """Those of an afterFileEdit."""
    entry = from_call(
        "Write",
        {"path": edit.path},
        workspace=orders.tree,
        event="afterFileEdit",
        conversation=orders.conversation,
        call_id=call_id,
    )
    return {"file_path": edit.path, "diff": edit.diff, "tool_use_id": call_id}, entry


def tell_trail(home: Home, orders: RunContext, call: SeenCall, result: ToolResult) -> None:
    """Let the hooks know how a command ended, and so where it has left the shell."""
    with suppress(*TROUBLE), TrailFile(home, orders.cwd, orders.conversation).changed() as trail:
        trail.end(call.entry.command, "", outcome_of(result))


async def shell_at_rest(home: Home, orders: RunContext) -> None:
    """Wait for the result of a command that changes the folder. If none comes, that command is still running."""
    file, deadline = TrailFile(home, orders.cwd, orders.conversation), time.monotonic() + _LAG_S
    while file.is_moving() and time.monotonic() < deadline:
        await asyncio.sleep(_LOOK_S)
