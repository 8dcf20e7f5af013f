"""Turns tool steps into the `tool_call` events of stream-json."""

import hashlib
import os
from collections.abc import Callable
from pathlib import Path

from outrider.testing.agent.config import new_id
from outrider.testing.agent.print_output import Json, PrintOutput, now_ms
from outrider.testing.agent.toolbox import BACKGROUND, DENIED, HARD_TIMEOUT_MS, REJECTED, Toolbox
from outrider.testing.script import SHELL_TIMEOUT_MS, Step
from outrider.testing.workspace import Outcome, cursor_diff

TOOL_OF_STEP = {
    "read": "read",
    "edit": "edit",
    "delete": "delete",
    "shell": "shell",
    "refused": "shell",
    "open_call": "shell",
    "todos": "update_todos",
    "plan": "create_plan",
}
_INLINE_READ_BYTES = 10_000  # The true limit is unknown, and below 14 KB.


class ToolCalls:
    """Announces, carries out and reports the tool calls of one run."""

    def __init__(self, output: PrintOutput, toolbox: Toolbox, root: Path) -> None:
        self._output = output
        self._toolbox = toolbox
        self._root = root

    def start(self, step: Step) -> Callable[[], None]:
        """Announce the call, and return what carries it out."""
        if "path" in step:
            step = step | {"path": os.path.normpath(self._root / step["path"])}
        if step["step"] == "plan":
            self._output.query("createPlanRequestQuery")
        call = f"call-{new_id()}\nfc_{new_id()}"
        first, *others = TOOL_OF_STEP[step["step"]].split("_")
        key = first + "".join(map(str.title, others)) + "ToolCall"
        args = self._args(call, step)
        common_fields = {"hookAdditionalContexts": [], "toolCallId": call, "startedAtMs": str(now_ms())}
        self._output.call("started", call, {key: {"args": args}, **common_fields})

        def complete() -> None:
            if step["step"] != "open_call":
                result = self._result(call, step, args)
                body = {"result": result}
                if "success" in result:
                    body = {"args": args} | body
                self._output.call(
                    "completed", call, {key: body, **common_fields, "completedAtMs": str(now_ms())}
                )

        return complete

    def _args(self, call: str, step: Step) -> Json:
        match step["step"]:
            case "read" | "delete":
                return {"path": step["path"]}
            case "edit":
                return {"path": step["path"], "streamContent": step["content"]}
            case "plan":
                return {"plan": step["markdown"]}
            case "todos":
                todos = [
                    {"id": str(number), "content": content, "status": f"TODO_STATUS_{status.upper()}"}
                    for number, (content, status) in enumerate(step["items"], 1)
                ]
                return {"todos": todos, "merge": False}
        return _shell_args(step, call, self._output.chat)

    def _result(self, call: str, step: Step, args: Json) -> Json:
        match step["step"]:
            case "plan":
                return {"success": {}}
            case "todos":
                return {"success": {"todos": args["todos"]}}
            case "refused":
                return _shell_result(step["command"], Outcome(REJECTED, step["reason"]), self._root)
            case "shell":
                return _shell_result(step["command"], self._toolbox.use(call, step), self._root)
        outcome = self._toolbox.use(call, step)
        if outcome.error:
            return _file_failure(step["step"], outcome)
        describe = {"read": _read, "edit": _edited, "delete": _deleted}[step["step"]]
        return {"success": {"path": step["path"], **describe(step["path"], outcome)}}


def _shell_args(step: Step, call: str, chat: str) -> Json:
    command = step["command"]
    name, *words = command.split() or [""]
    parsed = {"name": name, "args": [{"type": "word", "value": word} for word in words], "fullText": command}
    return {
        "command": command,
        "workingDirectory": step.get("cwd", ""),
        "timeout": step.get("timeout_ms", SHELL_TIMEOUT_MS),
        "toolCallId": call,
        "simpleCommands": [name],
        "hasInputRedirect": "<" in command,
        "hasOutputRedirect": ">" in command,
        "parsingResult": {"parsingFailed": False, "executableCommands": [parsed]},
        "fileOutputThresholdBytes": "40000",
        "isBackground": False,
        "skipApproval": False,
        "timeoutBehavior": "TIMEOUT_BEHAVIOR_BACKGROUND",
        "hardTimeout": HARD_TIMEOUT_MS,
        "description": f"Run {name}",
        "closeStdin": True,
        "conversationId": chat,
    }


def _shell_result(command: str, outcome: Outcome, root: Path) -> Json:
    refusal = {"command": command, "workingDirectory": str(root), "isReadonly": False}
    if outcome.error == REJECTED:
        return {"rejected": refusal | {"reason": outcome.message}}
    if outcome.error == DENIED:
        return {"permissionDenied": refusal | {"error": outcome.message}}
    stderr = outcome.stderr or outcome.message
    body = {
        "command": command,
        "workingDirectory": "",
        "exitCode": outcome.exit_code,
        "signal": "",
        "stdout": outcome.stdout,
        "stderr": stderr,
        "executionTime": outcome.elapsed_ms,
        "interleavedOutput": outcome.stdout + stderr,
    }
    key = "success" if outcome.error in (None, BACKGROUND) else "failure"
    return {key: body, "isBackground": outcome.error == BACKGROUND}


def _file_failure(kind: str, outcome: Outcome) -> Json:
    message = outcome.message
    if outcome.error == REJECTED:
        return {"rejected": {"path": "", "reason": message}}
    if outcome.error == DENIED:
        key = "permissionDenied" if kind == "read" else "writePermissionDenied"
        return {key: {"path": "", "error": message}}
    if kind == "read":
        return {"error": {"errorMessage": message}}
    return {"error": {"error": message, "modelVisibleError": message}}


def _read(path: str, outcome: Outcome) -> Json:
    text = outcome.before or ""
    data = text.encode()
    lines = text.count("\n") + 1
    content = {"content": text}
    if len(data) > _INLINE_READ_BYTES:
        content = {"contentBlobId": hashlib.sha256(data).hexdigest()}
    return {
        **content,
        "isEmpty": not text,
        "exceededLimit": False,
        "totalLines": lines,
        "fileSize": len(data),
        "readRange": {"startLine": 1, "endLine": lines},
        "relatedCursorRulePaths": [],
        "relatedCursorRules": [],
    }


def _edited(path: str, outcome: Outcome) -> Json:
    before = outcome.before
    after = outcome.after or ""
    diff, added, removed = cursor_diff(path, before, after)
    old_content = {} if before is None else {"beforeFullFileContent": before}
    return {
        "linesAdded": added,
        "linesRemoved": removed,
        "diffString": diff,
        **old_content,
        "afterFullFileContent": after,
        "message": f"Wrote {path}",
    }


def _deleted(path: str, outcome: Outcome) -> Json:
    """No recording shows a delete; these are the fields that Cursor's cloud gives."""
    text = outcome.before or ""
    return {"deletedFile": path, "fileSize": str(len(text.encode())), "prevContent": text}
