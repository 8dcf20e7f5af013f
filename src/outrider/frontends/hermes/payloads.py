"""Events and notices in the shapes that Hermes, and the programs that watch ghost_cursor, expect."""

import time

from outrider.client.race import passed
from outrider.core import agent_tools, states
from outrider.core.replies import Event, Notice, Result

# ghost_cursor's closed list, in which any other tool is `mcp`.
_TOOLS = {
    **dict.fromkeys((*agent_tools.READ_ONLY, "web_search", "web_fetch", "fetch"), "search"),
    **dict.fromkeys(("edit", "write", "delete", "apply_agent_diff"), "file-edit"),
    **dict.fromkeys(("shell", "write_shell_stdin"), "shell"),
    **dict.fromkeys(("update_todos", "create_plan"), "plan"),
    "task": "subagent",
    "await": "await",
}
_OUTPUT_CHARS = 200_000
_DIFF_CHARS = 100_000


def envelope(result: Result, event: Event) -> dict[str, object]:
    fields: dict[str, object]
    match event.kind:
        case "content":
            fields = {"delta": event.text, "done": False}
        case "reasoning" | "prompt":
            fields = {"kind": "lifecycle", "event": event.kind, "text": event.text[:_OUTPUT_CHARS]}
        case "tool_use":
            fields = {"id": event.id, "tool": _TOOLS.get(event.tool, "mcp"), "name": event.tool}
            fields |= {"status": "running", "title": event.title}
            fields |= {name: event.input[name] for name in ("path", "command") if name in event.input}
        case "tool_result":
            status = "done" if event.status == "ok" else "error"
            fields = {"id": event.id, "status": status, "output": event.output[:_OUTPUT_CHARS]}
        case "file_diff":
            fields = {name: event[name] for name in ("path", "status", "added", "removed")}
            fields["diff"] = event.diff[:_DIFF_CHARS]
        case _:
            fields = {**event, "kind": "lifecycle", **_lifecycle(result, event)}
    return {
        "source": "ghost",
        "kind": event.kind,
        "attemptId": f"att-{event.run.replace('-', '')[:12]}",
        "seq": event.seq,
    } | fields


def queued(notice: Notice, key: str, text: str) -> dict[str, object]:
    """An event for the completion queue. Hermes calls any status but `completed` a failure, so news has that."""
    result, now = notice.result, time.time()
    ended = notice.kind == "ended"
    label = "cursor" if ended else f"cursor, still running ({'question' if result.question else 'progress'})"
    event = {
        "type": "async_delegation",
        "session_key": key,
        "delegation_id": f"{result.session}#{notice.kind}-{notice.id}",
        "status": result.status if ended else states.COMPLETED,
        "summary": text,
        "goal": f"{label}: {result.task}",
        "role": "cursor",
        "model": result.model or "default",
        "api_calls": 0,
        "duration_seconds": round(result.elapsed_s or 0),
        "completed_at": now,
        "cursor_job_id": result.run,
        "cursor_session_id": result.conversation,
    }
    if "number" in notice:
        event["cursor_progress_update"] = notice.number
    if ended:
        event["result"] = {
            **{name: result[name] for name in ("status", "repo", "summary", "session", "model", "error")},
            "success": passed(result),
            "checks": result.checks,
            "files_changed": result.files or [],
            "files_changed_count": len(result.files or ()),
            "duration_ms": round((result.elapsed_s or 0) * 1000),
            "session_id": result.conversation,
        }
    return event


def _lifecycle(result: Result, event: Event) -> dict[str, object]:
    match event.get("event", event.kind):
        case "started":
            return {
                "event": "run.started",
                "model": result.model,
                "cwd": result.worktree or result.repo,
                "harness_session_id": result.conversation,
                "runtime": result.runtime,
                "worker": result.worker,
                "agents_ui_url": result.url,
                "run_id": event.run,
            }
        case "ended":
            return {"event": "run.completed" if event.get("status") == states.COMPLETED else "run.failed"}
        case name:
            return {"event": name}
