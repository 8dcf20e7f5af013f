"""Puts events and notices in the shapes that Hermes, and the programs that watch ghost_cursor, expect."""

import time

from outrider.client.race import passed
from outrider.core import allowed_tools, states
from outrider.core.replies import Event, Notice, Result

# ghost_cursor's closed list, in which any other tool is `mcp`.
_GHOST_TOOL_NAMES = {
    **dict.fromkeys((*allowed_tools.READ_ONLY, "web_search", "web_fetch", "fetch"), "search"),
    **dict.fromkeys(("edit", "write", "delete", "apply_agent_diff"), "file-edit"),
    **dict.fromkeys(("shell", "write_shell_stdin"), "shell"),
    **dict.fromkeys(("update_todos", "create_plan"), "plan"),
    "task": "subagent",
    "await": "await",
}
_OUTPUT_CHARS = 200_000
_DIFF_CHARS = 100_000


def envelope(result: Result, event: Event) -> dict[str, object]:
    """Translate one event into ghost_cursor's form, for whoever watches a wait."""
    fields: dict[str, object]
    match event.kind:
        case "content":
            fields = {"delta": event.text, "done": False}
        case "reasoning" | "prompt":
            fields = {"kind": "lifecycle", "event": event.kind, "text": event.text[:_OUTPUT_CHARS]}
        case "tool_use":
            fields = {"id": event.id, "tool": _GHOST_TOOL_NAMES.get(event.tool, "mcp"), "name": event.tool}
            fields |= {"status": "running", "title": event.title}
            fields |= {name: event.input[name] for name in ("path", "command") if name in event.input}
        case "tool_result":
            status = "done" if event.status == "ok" else "error"
            fields = {"id": event.id, "status": status, "output": event.output[:_OUTPUT_CHARS]}
        case "file_diff":
            fields = {name: event[name] for name in ("path", "status", "added", "removed")}
            fields["diff"] = event.diff[:_DIFF_CHARS]
        case _:
            fields = {**event, "kind": "lifecycle", **_lifecycle_fields(result, event)}
    return {
        "source": "ghost",
        "kind": event.kind,
        "attemptId": f"att-{event.run.replace('-', '')[:12]}",
        "seq": event.seq,
    } | fields


def completion_event(notice: Notice, key: str, text: str) -> dict[str, object]:
    """Make a notice into an event for Hermes's completion queue.

    Hermes takes any status but `completed` for a failure, so news of a live run has that status.
    """
    result = notice.result
    elapsed_s = result.elapsed_s or 0
    ended = notice.kind == "ended"
    news = "question" if result.question else "progress"
    label = "cursor" if ended else f"cursor, still running ({news})"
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
        "duration_seconds": round(elapsed_s),
        "completed_at": time.time(),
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
            "duration_ms": round(elapsed_s * 1000),
            "session_id": result.conversation,
        }
    return event


def _lifecycle_fields(result: Result, event: Event) -> dict[str, object]:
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
