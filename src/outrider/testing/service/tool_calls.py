"""Turns tool steps into the frames of the cloud's stream.

Most frames have a twin: an `interaction_update` under the same id, which says the same in other names.
"""

import posixpath
import time
import uuid
from typing import NamedTuple

from outrider.testing.script import SHELL_TIMEOUT_MS, Step
from outrider.testing.service.agents_and_runs import Json
from outrider.testing.service.frames import compact
from outrider.testing.service.stream_history import History
from outrider.testing.workspace import Outcome, cursor_diff

_TWIN_TYPES = {
    "run_terminal_cmd": "shell",
    "read_file": "read",
    "edit_file": "edit",
    "delete_file": "delete",
    "todo_write": "updateTodos",
    "create_plan": "createPlan",
}
_TWIN_ARGS = ("command", "timeout", "path", "todos", "plan")


class Tool(NamedTuple):
    """A tool's name and arguments, as the stream shows them."""

    name: str
    args: Json
    early_args: list[Json | None]  # One for each `running` frame.


def tool_for(step: Step, shown_root: str) -> Tool:
    path = {"path": posixpath.join(shown_root, step.get("path", ""))}
    match step["step"]:
        case "read" | "delete":
            return Tool(f"{step['step']}_file", path, [None, path])
        case "edit":
            args = path | {"streamContent": step["content"]}
            return Tool("edit_file", args, [None, path, args])
        case "todos":
            now = str(time.time_ns() // 1_000_000)
            todos = [
                {"id": str(number), "content": content, "status": f"TODO_STATUS_{status.upper()}"}
                | {"createdAt": now, "updatedAt": now}
                for number, (content, status) in enumerate(step["items"], 1)
            ]
            return Tool("todo_write", {"todos": todos}, [None])
        case "plan":
            plan = {"plan": step["markdown"]}
            return Tool("create_plan", plan, [None, plan])
    command = {
        "command": step["command"],
        "timeout": step.get("timeout_ms", SHELL_TIMEOUT_MS),
        "simpleCommands": step["command"].split()[:1],
        "timeoutBehavior": "TIMEOUT_BEHAVIOR_BACKGROUND",
        "hardTimeout": 86_400_000,
        "description": "Run a command",
    }
    return Tool("run_terminal_cmd", command, [command])


def result_of(tool: Tool, outcome: Outcome) -> Json:
    if outcome.error in ("rejected", "denied"):  # By a worker's hook or rule.
        subject = {name: tool.args.get(name) for name in ("command", "path")}
        return _sparse("rejected", **subject, reason=outcome.message)
    if tool.name == "run_terminal_cmd":
        return _shell_result(tool.args, outcome) | {"isBackground": False}
    path = tool.args["path"]
    before = outcome.before or ""
    if outcome.error == "not_found":
        return {"fileNotFound": {"path": path}}
    if outcome.error:
        return {"error": {"path": path, "error": outcome.message}}
    size = len(before.encode())
    lines = before.count("\n") + 1
    if tool.name == "read_file":
        whole = {"startLine": 1, "endLine": lines}
        return _sparse("success", content=before, totalLines=lines, fileSize=size, path=path, readRange=whole)
    if tool.name == "delete_file":
        size_text = str(size) if size else ""
        return _sparse("success", path=path, deletedFile=path, prevContent=before, fileSize=size_text)
    diff, added, removed = cursor_diff(path, outcome.before, outcome.after or "")
    result = _sparse(
        "success",
        path=path,
        diffString=diff,
        linesAdded=added,
        linesRemoved=removed,
        afterFullFileContent=outcome.after,
        message=f"Wrote {path}",
    )
    if outcome.before is not None:
        result["success"]["beforeFullFileContent"] = before
    return result


def _shell_result(args: Json, outcome: Outcome) -> Json:
    if outcome.error == "timeout":
        return _sparse("timeout", command=args["command"], timeoutMs=args["timeout"])
    if outcome.error == "os_error":
        return _sparse("spawnError", command=args["command"], error=outcome.message)
    return _sparse(
        "failure" if outcome.error else "success",
        command=args["command"],
        exitCode=outcome.exit_code,
        stdout=outcome.stdout,
        stderr=outcome.stderr,
        interleavedOutput=outcome.stdout + outcome.stderr,
        executionTime=outcome.elapsed_ms,
        localExecutionTimeMs=outcome.elapsed_ms,
    )


def rejection(step: Step) -> Json:
    return _sparse("rejected", command=step["command"], reason=step["reason"])


def _sparse(kind: str, **fields: object) -> Json:
    """Return a result without its zero and empty values, which protobuf's JSON leaves out."""
    return {kind: {name: value for name, value in fields.items() if value}}


class Call:
    """Writes the frames of one call."""

    def __init__(self, tool: Tool, history: History, truncate_bytes: int | None) -> None:
        self._tool = tool
        self._history = history
        self._limit = truncate_bytes
        self._id = f"tool_{uuid.uuid4()}"[:-1]
        self._model_call_id = f"serverGenReqId_{uuid.uuid4()}"

    def start(self) -> None:
        *partial, last = self._tool.early_args
        for args in partial:
            self._emit("running", "partial-tool-call", args)
        self._emit("running", "tool-call-started", last)

    def complete(self, result: Json) -> None:
        self._emit("completed", "tool-call-completed", self._tool.args, result)

    def _emit(self, status: str, twin_type: str, args: Json | None, result: Json | None = None) -> None:
        parts = {name: part for name, part in (("args", args), ("result", result)) if part}
        truncated = {name: True for name, part in parts.items() if self._too_large(part)}
        frame: Json = {"callId": self._id, "name": self._tool.name, "status": status}
        frame |= {name: part for name, part in parts.items() if name not in truncated}
        if truncated:
            frame["truncated"] = truncated
        if truncated or not args:
            self._history.emit(("tool_call", frame))
            return
        call: Json = {
            "type": _TWIN_TYPES[self._tool.name],
            "args": {name: args[name] for name in _TWIN_ARGS if name in args},
        }
        if result:
            call["result"] = _twin_result(call["type"], result)
        twin = {"type": twin_type, "callId": self._id, "toolCall": call, "modelCallId": self._model_call_id}
        self._history.emit(("tool_call", frame), ("interaction_update", twin))

    def _too_large(self, part: Json) -> bool:
        return self._limit is not None and len(compact(part).encode(errors="replace")) > self._limit


_TWIN_VALUES: dict[str, Json] = {
    "shell": {"exitCode": 0, "signal": "", "stdout": "", "stderr": "", "executionTime": 0},
    "read": {"content": "", "totalLines": 0, "fileSize": 0},
    "edit": {"linesAdded": 0, "linesRemoved": 0, "diffString": ""},
    "delete": {"fileSize": 0},
}


def _twin_result(type: str, result: Json) -> Json:
    kind, fields = next(iter(result.items()))
    if kind not in ("success", "failure"):
        return {"status": "error", "error": fields}
    value = {name: fields.get(name, zero) for name, zero in _TWIN_VALUES.get(type, {}).items()}
    return {"status": "success", "value": value}
