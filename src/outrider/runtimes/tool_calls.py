"""Cursor's tool calls as events. The CLI and the cloud wrap the same arguments and results. No I/O."""

import posixpath
from collections.abc import Callable
from typing import Any
from zlib import crc32

import msgspec

from outrider.core.events import (
    CallOpened,
    CallStatus,
    Edit,
    FileDiff,
    Item,
    Lifecycle,
    Todo,
    ToolResult,
    ToolUse,
    Usage,
)
from outrider.core.json_text import mapping, mappings, number, string

# The argument that says what a call is about. A call is announced once this has arrived.
SUBJECT = {
    "shell": "command",
    "read": "path",
    "edit": "path",
    "write": "path",
    "delete": "path",
    "ls": "path",
    "grep": "pattern",
    "glob": "globPattern",
    "sem_search": "query",
    "web_search": "searchTerm",
    "web_fetch": "url",
    "fetch": "url",
    "task": "description",
    "mcp": "name",
}
# Cursor's own bookkeeping, which repeats the command several times over.
_BOOKKEEPING = frozenset(
    ("toolCallId", "conversationId", "parsingResult", "simpleCommands", "fileOutputThresholdBytes")
)
_REFUSALS = ("rejected", "permissionDenied", "readPermissionDenied", "writePermissionDenied")
_MCP_NAMES = ("providerIdentifier", "toolName")  # The server and its tool.
_UNANNOUNCED = -1
IN_THE_BACKGROUND = "\n(The command goes on in the background.)"


class Calls:
    """Gives each call one ToolUse and one ToolResult, however many frames tell of it.

    `seen` is the part to store. It holds checksums, since arguments can hold secrets.
    """

    def __init__(self, seen: dict[str, int], relative: Callable[[str], str]) -> None:
        self._seen = seen
        self._relative = relative

    def running(self, call: str, tool: str, args: dict[str, Any]) -> list[Item]:
        items: list[Item] = []
        timeout_ms = number(args.get("timeout"))
        if call not in self._seen or timeout_ms:
            items.append(CallOpened(call, tool, timeout_ms / 1000 if timeout_ms else None))
        if self._seen.setdefault(call, _UNANNOUNCED) == _UNANNOUNCED and _tells_the_call(tool, args):
            use = self._use(call, tool, args)
            self._seen[call] = _checksum(use)
            items.append(use)
        return items

    def completed(
        self,
        call: str,
        tool: str,
        args: dict[str, Any],
        result: dict[str, Any] | None,
        *,
        failed: bool = False,
    ) -> list[Item]:
        """`result` is None when Cursor left it out for its size."""
        announced = self._seen.pop(call, _UNANNOUNCED)
        key, body = _outcome(result or {})
        exit_code = number(body.get("exitCode"))
        status: CallStatus = "refused" if key in _REFUSALS else "ok"
        if status == "ok" and (failed or exit_code or key not in ("success", "") or body.get("isError")):
            status = "failed"
        output = "Cursor left this result out for its size." if result is None else _output(tool, key, body)
        if result and result.get("isBackground"):
            output += IN_THE_BACKGROUND
        subject = SUBJECT.get(tool, "")
        use = self._use(call, tool, args or ({subject: body[subject]} if subject in body else {}))
        items: list[Item] = []
        if announced == _UNANNOUNCED:
            items += use, ToolResult(call, status, output, exit_code)
        elif _is_whole(tool, args) and announced != _checksum(use):
            items.append(ToolResult(call, status, output, exit_code, use.title, use.input))
        else:
            items.append(ToolResult(call, status, output, exit_code))
        if status == "ok" and (effect := self._effect(tool, args, body)):
            items.append(effect)
        return items

    def _use(self, call: str, tool: str, args: dict[str, Any]) -> ToolUse:
        subject = SUBJECT.get(tool, "description")
        title = string(args.get(subject))
        if subject == "path":
            title = self._relative(title)
        elif tool == "mcp" and not title:
            title = ": ".join(filter(None, (string(args.get(key)) for key in _MCP_NAMES)))
        kept = {name: value for name, value in args.items() if name not in _BOOKKEEPING}
        return ToolUse(call, tool, title or tool.replace("_", " "), kept)

    def _effect(self, tool: str, args: dict[str, Any], body: dict[str, Any]) -> Item | None:
        if tool == "update_todos" and (todos := mappings(args.get("todos") or body.get("todos"))):
            return todo_list(todos, merge=bool(args.get("merge")))
        if tool == "create_plan" and (plan := string(args.get("plan"))):
            return Lifecycle("plan", text=plan)
        if tool not in ("edit", "write", "delete"):
            return None
        if not (path := self._relative(string(body.get("path") or args.get("path")))):
            return None
        if tool == "delete":
            if "prevContent" in body or (body and not number(body.get("fileSize"))):
                return Edit(path, string(body.get("prevContent")), None)
            return FileDiff(path, "D", 0, None, "")
        before, after = (
            body.get("beforeFullFileContent"),
            body.get("afterFullFileContent", args.get("fileText")),
        )
        # Protobuf's JSON leaves an empty string out, so an absent text is not always an absent file.
        existed = string(body.get("diffString")).startswith("--- a/")
        if isinstance(after, str) or (isinstance(before, str) and not body.get("linesAdded")):
            return Edit(path, before if isinstance(before, str) else "" if existed else None, string(after))
        created = string(body.get("diffString")).startswith("--- /dev/null")
        removed = 0 if created else number(body.get("linesRemoved"))
        return FileDiff(path, "A" if created else "M", number(body.get("linesAdded")), removed, "")


def relative_to(root: str, path: str) -> str | None:
    path = posixpath.normpath(path)
    return path[len(root) + 1 :] or "." if (path + "/").startswith(root + "/") else None


def todo_list(entries: list[dict[str, Any]], *, merge: bool) -> Lifecycle:
    return Lifecycle("todos", todos=list(map(_todo, entries)), merge=merge)


def read_usage(usage: object, cost: object = None) -> Usage:
    """Cursor's `inputTokens` leaves the cached ones out, and the cloud says 0 until it knows."""
    fresh, read, written, output = (
        number(mapping(usage).get(name)) or 0
        for name in ("inputTokens", "cacheReadTokens", "cacheWriteTokens", "outputTokens")
    )
    if not fresh + read + written + output:
        return Usage()
    cents = mapping(cost).get("chargedCents")
    return Usage(
        fresh + read + written, output, read, float(cents) if isinstance(cents, int | float) else None
    )


def _tells_the_call(tool: str, args: dict[str, Any]) -> bool:
    """Whether enough of the arguments have arrived to announce the call."""
    if tool == "mcp":
        return bool(args.get("toolName"))
    return bool(args.get(SUBJECT[tool]) if tool in SUBJECT else args)


def _is_whole(tool: str, args: dict[str, Any]) -> bool:
    """Whether a completed call's arguments may replace those announced. An MCP call's can be only a part."""
    if tool == "mcp":
        return "toolName" in args and "args" in args
    return bool(args)


def _checksum(use: ToolUse) -> int:
    return crc32(msgspec.json.encode(use.input))


def _outcome(result: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    """A result's one outcome key, and what it holds. `success` may be empty."""
    key = "success" if "success" in result else next((key for key in result if key != "isBackground"), "")
    body = result.get(key)
    return key, {"message": body} if isinstance(body, str) else mapping(body)


def _output(tool: str, key: str, body: dict[str, Any]) -> str:
    if tool == "shell" and key in ("success", "failure"):
        return string(body.get("interleavedOutput")) or string(body.get("stdout")) + string(
            body.get("stderr")
        )
    for name in ("content", "reason", "errorMessage", "error", "message", "resultForModel"):
        if text := string(body.get(name)):
            return text
    if parts := mappings(body.get("content")):
        return "\n".join(string(mapping(part.get("text")).get("text") or part.get("text")) for part in parts)
    if key in _REFUSALS:
        return "Cursor refused the call and gave no reason."
    if key != "success":
        return f"{key} {msgspec.json.encode(body).decode()}" if body else key
    if tool in ("edit", "write", "delete", "read") or not body:
        return ""
    return msgspec.json.encode(body).decode()


def _todo(todo: dict[str, Any]) -> Todo:
    status = string(todo.get("status")).removeprefix("TODO_STATUS_").lower()
    return Todo(string(todo.get("id")), string(todo.get("content")), status or "pending")
