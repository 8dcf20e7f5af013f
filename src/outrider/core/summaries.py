"""An event, a check or a changed file, on one line."""

from __future__ import annotations

from outrider.core.wording import one_line

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping
    from typing import Any


def gist(kind: str, event: Mapping[str, Any], limit: int = 200) -> str:
    if kind == "tool_use":
        tool, title = event["tool"].replace("_", " "), event["title"]
        words = [tool, title if title != tool else None]
    elif kind == "tool_result":
        code = event.get("exit_code")
        words = [event["status"], code and f"(exit {code})", event["output"]]
    elif kind == "file_diff":
        words = [changed(event)]
    elif kind == "decision":
        words = [event["verdict"], event["rule"], event.get("text")]
    elif kind == "lifecycle":
        words = [event["event"], *(event.get(name) for name in ("status", "text", "error", "raw"))]
    else:
        words = [event["text"]]
    return one_line(" ".join(word[: limit * 8] for word in words if word), limit)


def check_verdict(check: Mapping[str, Any]) -> str:
    if check.get("refused"):
        return "REFUSED by the guard"
    if check.get("outdated"):
        return "has no result"
    return {True: "passed", False: "FAILED", None: "not run"}[check["passed"]]


def check_remarks(check: Mapping[str, Any]) -> list[str]:
    """What else is known about a check's result, each as a short phrase."""
    remarks = []
    if cause := check.get("needs_setup"):
        remarks.append(f"it needs set-up: {cause}")
    elif check.get("failed_before") is not None:
        remarks.append(
            "it failed before the change too" if check["failed_before"] else "it passed before the change"
        )
    if files := check.get("outdated"):
        remarks.append(f"files kept changing while it ran: {', '.join(files)}")
    if scripts := check.get("scripts_changed"):
        remarks.append(f"the change edits what it runs: {', '.join(scripts)}")
    return [one_line(remark, 200) for remark in remarks]


def check_line(verdict: str, check: Mapping[str, Any], limit: int) -> str:
    """`limit` is the most that is shown of the command."""
    line = f"{verdict}: {one_line(check['command'], limit)}"
    remarks = check_remarks(check)
    return f"{line} ({'; '.join(remarks)})" if remarks else line


def changed(file: Mapping[str, Any]) -> str:
    counted = file["added"] is not None and file["removed"] is not None
    return f"{file['status']} {file['path']}" + (f" +{file['added']} -{file['removed']}" if counted else "")
