"""Sums up an event, a check or a changed file in one line."""

from __future__ import annotations

from outrider.core.wording import READ_AHEAD, one_line

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping
    from typing import Any

_REMARK_CHARS = 200


def summarise_event(kind: str, event: Mapping[str, Any], limit: int = 200) -> str:
    """Return what an event says, in at most `limit` characters."""
    # A piece can be megabytes long, so each is cut before they are joined.
    pieces = [piece[: limit * READ_AHEAD] for piece in _event_pieces(kind, event) if piece]
    return one_line(" ".join(pieces), limit)


def _event_pieces(kind: str, event: Mapping[str, Any]) -> list[str | None]:
    if kind == "tool_use":
        tool = event["tool"].replace("_", " ")
        return [tool] if event["title"] == tool else [tool, event["title"]]
    if kind == "tool_result":
        exit_code = event.get("exit_code")
        failure = f"(exit {exit_code})" if exit_code else None
        return [event["status"], failure, event["output"]]
    if kind == "file_diff":
        return [summarise_file(event)]
    if kind == "decision":
        return [event["verdict"], event["rule"], event.get("text")]
    if kind == "lifecycle":
        details = [event.get(name) for name in ("status", "text", "error", "raw")]
        return [event["event"], *details]
    return [event["text"]]


def check_outcome(check: Mapping[str, Any]) -> str:
    """Return how a check ended, in a word or a short phrase."""
    if check.get("refused"):
        return "REFUSED by the guard"
    if check.get("outdated"):
        return "has no result"
    if check["passed"] is None:
        return "not run"
    return "passed" if check["passed"] else "FAILED"


def check_remarks(check: Mapping[str, Any]) -> list[str]:
    """Return what else is known about a check's result, each as a short phrase."""
    remarks = []
    if cause := check.get("needs_setup"):
        remarks.append(f"it needs set-up: {cause}")
    elif check.get("failed_before"):
        remarks.append("it failed before the change too")
    elif check.get("failed_before") is not None:
        remarks.append("it passed before the change")
    if files := check.get("outdated"):
        remarks.append(f"files kept changing while it ran: {', '.join(files)}")
    if scripts := check.get("scripts_changed"):
        remarks.append(f"the change edits what it runs: {', '.join(scripts)}")
    return [one_line(remark, _REMARK_CHARS) for remark in remarks]


def check_line(outcome: str, check: Mapping[str, Any], limit: int) -> str:
    """Return a check's outcome, command and remarks. `limit` is the most that is shown of the command."""
    line = f"{outcome}: {one_line(check['command'], limit)}"
    remarks = check_remarks(check)
    return f"{line} ({'; '.join(remarks)})" if remarks else line


def summarise_file(file: Mapping[str, Any]) -> str:
    """Return how a file changed, with its counts of lines if they are known."""
    summary = f"{file['status']} {file['path']}"
    if file["added"] is None or file["removed"] is None:
        return summary
    return f"{summary} +{file['added']} -{file['removed']}"
