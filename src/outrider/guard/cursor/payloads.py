"""The payload of any of Cursor's hooks as an entry."""

from __future__ import annotations

import json

from outrider.core import limits
from outrider.guard.entry import Entry, clean
from outrider.guard.entry.tool_calls import from_call

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping

    from outrider.guard.shell.working_folder import Route

# The events whose answer can stop a call.
GATES = (
    *("preToolUse", "beforeShellExecution", "beforeMCPExecution"),
    *("beforeReadFile", "beforeTabFileRead", "subagentStart"),
)
EVENTS = (
    *GATES,
    *("postToolUse", "postToolUseFailure", "afterShellExecution", "afterMCPExecution", "afterFileEdit"),
    *("afterTabFileEdit", "beforeSubmitPrompt", "afterAgentResponse", "afterAgentThought", "stop"),
    *("subagentStop", "sessionStart", "sessionEnd", "preCompact", "workspaceOpen"),
)
# The gates that stand in for preToolUse, which does not start our hook for their tools.
OWN_GATES = {"beforeShellExecution": "Shell", "beforeReadFile": "Read"}
# The events that are about one tool, and hold its input at the top.
_TOOL_OF = {
    **dict.fromkeys(("beforeShellExecution", "afterShellExecution"), "Shell"),
    **dict.fromkeys(("beforeReadFile", "beforeTabFileRead"), "Read"),
    **dict.fromkeys(("afterFileEdit", "afterTabFileEdit"), "Write"),
    **dict.fromkeys(("subagentStart", "subagentStop"), "Task"),
}


def decode(data: bytes) -> dict[str, object]:
    """A hook's stdin as an object. Raises ValueError, with a sentence for the user."""
    if len(data) > limits.HOOK_BYTES:
        raise ValueError(f"The hook's input is larger than {limits.HOOK_BYTES // limits.MIB} MiB.")
    try:
        payload = json.loads(data.decode("utf-8-sig", "replace"))
    except RecursionError:
        raise ValueError("The hook's input is nested too deeply.") from None
    except ValueError:
        raise ValueError(f"The hook's input is {'not JSON' if data.strip() else 'empty'}.") from None
    if not isinstance(payload, dict):
        raise ValueError("The hook's input is not a JSON object.")
    return payload


def from_hook(
    payload: bytes | Mapping[str, object],
    event: str = "",
    *,
    workspace: str = "",
    user_home: str = "",
    start: str = "",
    route: Route | None = None,
) -> Entry:
    """Never raises: input that cannot be understood has a `flaw`, and is refused.

    `event` is the one that the hook was registered for. `workspace` serves if the payload names none.
    `start` is the folder in which the agent began, if that is not the workspace.
    """
    try:
        fields = decode(payload) if isinstance(payload, bytes) else payload
        event = event or clean(fields.get("hook_event_name"))
        event = event[:1].lower() + event[1:]
        tool, arguments = _call(event, fields)
    except ValueError as error:
        entry = Entry(event)
        entry.flaw = str(error)
        return entry
    roots = fields.get("workspace_roots")
    named = roots if isinstance(roots, list) and any(roots) else workspace
    if (stated := clean(fields.get("cwd"))) and not arguments.get("cwd"):
        arguments = {**arguments, "cwd": stated}
    entry = from_call(
        tool,
        arguments,
        start if named else stated,
        named,
        event=event,
        user_home=user_home,
        conversation=clean(fields.get("conversation_id") or fields.get("session_id")),
        call_id=clean(fields.get("tool_use_id") or fields.get("tool_call_id")),
        route=route,
    )
    if (
        event in GATES
        and entry.tool in ("Read", "Write", "Delete")
        and not (entry.reads or entry.writes or entry.deletes)
    ):
        entry.flaw = entry.flaw or f"The {entry.tool} call names no file."
    entry.mcp_server = clean(fields.get("mcp_server_name")) or entry.mcp_server
    entry.model = clean(fields.get("model"))
    entry.permission_mode = clean(fields.get("permission_mode"))
    return entry


def _call(event: str, fields: Mapping[str, object]) -> tuple[str, Mapping[str, object]]:
    if not event:
        raise ValueError("The hook's input names no event.")
    if event in _TOOL_OF:
        return _TOOL_OF[event], {key: fields.get(key) for key in ("command", "file_path")}
    tool, arguments = clean(fields.get("tool_name")), fields.get("tool_input")
    if not tool and event in GATES:
        raise ValueError("The hook's input names no tool.")
    if isinstance(arguments, str):
        try:
            arguments = json.loads(arguments)
        except (ValueError, RecursionError):
            arguments = {"input": arguments}
    if event in GATES and not isinstance(arguments, dict | None):
        raise ValueError("The tool's input is not an object.")
    return f"MCP:{tool}" if "MCP" in event else tool, arguments if isinstance(arguments, dict) else {}
