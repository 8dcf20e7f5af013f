"""The payloads that Cursor's hooks would have sent, for calls that the guard learns of in another way."""

from outrider.core.events import FileDiff, ToolResult, ToolUse


def of_call(use: ToolUse, run: str) -> dict[str, object]:
    """Return the payload of a preToolUse. The run's id tells equal calls of two runs apart."""
    return {"tool_name": use.tool, "tool_input": use.input, "run": run}


def of_result(tool: str, use: ToolUse, result: ToolResult) -> dict[str, object]:
    """Return the payload of a postToolUse or a postToolUseFailure."""
    payload: dict[str, object] = {"tool_name": tool, "tool_input": use.input, "tool_use_id": use.id}
    if result.exit_code is not None:
        payload["exit_code"] = result.exit_code
    if result.status == "ok":
        payload["tool_output"] = result.output
    else:
        payload["error_message"] = result.output
        payload["failure_type"] = "permission_denied" if result.status == "refused" else "error"
    return payload


def of_edit(call_id: str, edit: FileDiff) -> dict[str, object]:
    """Return the payload of an afterFileEdit."""
    return {"file_path": edit.path, "diff": edit.diff, "tool_use_id": call_id}
