"""Cursor's hook events, and what their payloads say."""

from __future__ import annotations

import json
from contextlib import suppress

from outrider.core import limits
from outrider.guard import hook_events
from outrider.guard.entry import Entry, clean
from outrider.guard.entry.tool_calls import from_call
from outrider.guard.shell_folder.tracking import FAILED, REFUSED, SUCCEEDED, UNFINISHED

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping
    from typing import Any

    from outrider.guard.secrets.withholding import Withholding
    from outrider.guard.shell.working_folder import Route

EVENT_KINDS = {
    "preToolUse": hook_events.TOOL_GATE,
    "beforeShellExecution": hook_events.SHELL_GATE,
    "beforeMCPExecution": hook_events.MCP_GATE,
    "beforeReadFile": hook_events.READ_GATE,
    "beforeTabFileRead": hook_events.COMPLETION_READ_GATE,
    "subagentStart": hook_events.SUBAGENT_GATE,
    "postToolUse": hook_events.TOOL_RESULT,
    "postToolUseFailure": hook_events.TOOL_FAILURE,
    "afterShellExecution": hook_events.REPEATED_RESULT,
    "afterMCPExecution": hook_events.REPEATED_RESULT,
    "afterFileEdit": hook_events.FILE_EDIT,
    "afterTabFileEdit": hook_events.COMPLETION_EDIT,
    "beforeSubmitPrompt": hook_events.PROMPT,
    "afterAgentResponse": hook_events.REPLY,
    "afterAgentThought": hook_events.THOUGHT,
    "stop": hook_events.TURN_END,
    "subagentStop": hook_events.SUBAGENT_END,
    "sessionStart": hook_events.SESSION_START,
    "sessionEnd": hook_events.SESSION_END,
    "preCompact": hook_events.OTHER,
    "workspaceOpen": hook_events.OTHER,
}
EVENTS = tuple(EVENT_KINDS)
GATES = tuple(event for event, kind in EVENT_KINDS.items() if kind in hook_events.GATES)

# The events that are about one tool. Their payloads hold its input at the top, under `_INPUT_KEYS`.
_TOOL_OF = {
    "beforeShellExecution": "Shell",
    "afterShellExecution": "Shell",
    "beforeReadFile": "Read",
    "beforeTabFileRead": "Read",
    "afterFileEdit": "Write",
    "afterTabFileEdit": "Write",
    "subagentStart": "Task",
    "subagentStop": "Task",
}
_INPUT_KEYS = ("command", "file_path")
_OUTPUT_KEYS = ("content", "output", "tool_output", "result_json", "error_message", "diff")
_TITLE_KEYS = ("prompt", "text", "task", "error_message", "reason", "status", "trigger")
_ENDINGS = {
    "completed": "completed",
    "error": "failed",
    "aborted": "cancelled",
    "window_close": "cancelled",
    "user_close": "cancelled",
}


def decode(data: bytes) -> dict[str, object]:
    """Return a hook's stdin as an object. Raises ValueError, with a sentence for the user."""
    if len(data) > limits.HOOK_BYTES:
        raise ValueError(f"The hook's input is larger than {limits.HOOK_BYTES // limits.MIB} MiB.")
    try:
        payload = json.loads(data.decode(errors="replace").removeprefix("\ufeff"))
    except RecursionError:
        raise ValueError("The hook's input is nested too deeply.") from None
    except ValueError:
        flaw = "not JSON" if data.strip() else "empty"
        raise ValueError(f"The hook's input is {flaw}.") from None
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
    """Describe a payload for the rules. Never raises: input that cannot be understood has a `flaw`.

    `event` is the one that the hook was registered for. `workspace` serves if the payload names none.
    `start` is the folder in which the agent began, if that is not the workspace.
    """
    try:
        fields = decode(payload) if isinstance(payload, bytes) else payload
        event = event or clean(fields.get("hook_event_name"))
        event = event[:1].lower() + event[1:]
        tool, arguments = _tool_and_arguments(event, fields)
    except ValueError as error:
        entry = Entry(event)
        entry.flaw = str(error)
        return entry
    named_roots = fields.get("workspace_roots")
    roots = named_roots if isinstance(named_roots, list) and any(named_roots) else workspace
    cwd = clean(fields.get("cwd"))
    if cwd and not arguments.get("cwd"):
        arguments = {**arguments, "cwd": cwd}
    entry = from_call(
        tool,
        arguments,
        start if roots else cwd,
        roots,
        event=event,
        user_home=user_home,
        conversation=clean(fields.get("conversation_id") or fields.get("session_id")),
        call_id=clean(fields.get("tool_use_id") or fields.get("tool_call_id")),
        route=route,
    )
    needs_file = event in GATES and entry.tool in ("Read", "Write", "Delete")
    if needs_file and not (entry.reads or entry.writes or entry.deletes):
        entry.flaw = entry.flaw or f"The {entry.tool} call names no file."
    entry.mcp_server = clean(fields.get("mcp_server_name")) or entry.mcp_server
    entry.model = clean(fields.get("model"))
    entry.permission_mode = clean(fields.get("permission_mode"))
    return entry


def _tool_and_arguments(event: str, fields: Mapping[str, object]) -> tuple[str, Mapping[str, object]]:
    if not event:
        raise ValueError("The hook's input names no event.")
    if event in _TOOL_OF:
        return _TOOL_OF[event], {key: fields.get(key) for key in _INPUT_KEYS}
    tool = clean(fields.get("tool_name"))
    if not tool and event in GATES:
        raise ValueError("The hook's input names no tool.")
    if "MCP" in event:
        tool = f"MCP:{tool}"
    arguments = fields.get("tool_input")
    if isinstance(arguments, str):
        try:
            arguments = json.loads(arguments)
        except (ValueError, RecursionError):
            arguments = {"input": arguments}
    if isinstance(arguments, dict):
        return tool, arguments
    if event in GATES and arguments is not None:
        raise ValueError("The tool's input is not an object.")
    return tool, {}


class CursorPayload:
    """Implements `HookPayload`, which describes each method."""

    def __init__(self, fields: Mapping[str, Any]) -> None:
        self._fields = fields

    def _text(self, key: str) -> str:
        return clean(self._fields.get(key))

    def conversation(self) -> str:
        return self._text("conversation_id")

    def parent_conversations(self) -> list[str]:
        return [self._text("parent_conversation_id"), self._text("parent_agent_id")]

    def child_conversation(self) -> str:
        return self._text("child_conversation_id")

    def turn(self) -> str:
        return str(self._fields.get("generation_id"))

    def workspace(self) -> str:
        roots = self._fields.get("workspace_roots")
        return clean(roots[0]) if isinstance(roots, list) and roots else ""

    def version(self) -> str:
        return self._text("cursor_version")

    def surface(self) -> str:
        # No payload says what sent it, but the CLI's versions are dates, and the SDK's is always the same.
        version = self.version()
        major = version.partition(".")[0]
        if not major.isdigit():
            return ""
        if len(major) == len("YYYY"):
            return "cli"
        return "sdk" if version == "1.0.0" else "app"

    def call_id(self) -> str:
        return str(self._fields.get("tool_use_id") or "")

    def tool_name(self) -> str:
        return self._text("tool_name")

    def arguments(self) -> object:
        arguments = self._fields.get("tool_input")
        if isinstance(arguments, str):
            with suppress(ValueError, RecursionError):
                return json.loads(arguments)
        return arguments

    def shown_arguments(self) -> object:
        fields = self._fields
        return fields.get("tool_input") or {key: fields[key] for key in _INPUT_KEYS if key in fields}

    def subagent_task(self) -> object:
        arguments = self.arguments()
        return arguments.get("prompt") if isinstance(arguments, dict) else self._fields.get("task")

    def prompt(self) -> str:
        return self._text("prompt")

    def attachments(self) -> str:
        return str(self._fields.get("attachments") or "")

    def agent_text(self) -> str:
        return self._text("text")

    def title(self) -> str:
        texts = map(self._text, _TITLE_KEYS)
        return next(filter(None, texts), "")

    def output(self) -> str:
        return str(self._fields.get("tool_output") or self._fields.get("error_message") or "")

    def was_refused(self) -> bool:
        return self._fields.get("failure_type") == "permission_denied"

    def shell_outcome(self, *, failed: bool) -> str:
        fields = self._fields
        if failed:
            if self.was_refused():
                return REFUSED
            was_cut_short = fields.get("is_interrupt") or fields.get("failure_type") == "timeout"
            return UNFINISHED if was_cut_short else FAILED
        with suppress(ValueError, TypeError, KeyError, AttributeError):
            # At its timeout a command is not ended, but goes on in the background.
            if fields.get("duration", 0) < fields["tool_input"].get("timeout", float("inf")):
                exit_code = json.loads(fields["tool_output"])["exitCode"]
                return SUCCEEDED if exit_code == 0 else FAILED
        return UNFINISHED

    def ending(self) -> str:
        reported = self._fields.get("status") or self._fields.get("reason")
        return _ENDINGS.get(str(reported), "unknown")

    def without_private_text(self, withholding: Withholding) -> dict[str, object]:
        storable = dict(self._fields)
        hide_output = withholding.without_echoes if self.was_refused() else withholding.output
        for key, value in self._fields.items():
            if key in ("tool_input", "edits"):
                storable[key] = withholding.arguments(value)
            elif not isinstance(value, str):
                continue
            elif key == "command":
                storable[key] = withholding.command(value)
            elif key == "agent_message":
                storable[key] = withholding.agent_text(value)
            elif key in _OUTPUT_KEYS:
                storable[key] = hide_output(value)
        return storable
