"""Turns Cursor's tool calls into events. The CLI and the cloud wrap the same arguments and results. No I/O."""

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
    """Gives each call one ToolUse and one ToolResult, however many frames describe it.

    `seen` is the part to store. It holds checksums, since arguments can hold secrets.
    `relative` turns a path of the agent's into one from the top of the repository.
    """

    def __init__(self, seen: dict[str, int], relative: Callable[[str], str]) -> None:
        self._seen = seen
        self._relative = relative

    def running(self, call: str, tool: str, args: dict[str, Any]) -> list[Item]:
        """Return the events for a frame that says a call has begun, or adds to its arguments."""
        items: list[Item] = []
        timeout_ms = number(args.get("timeout"))
        if call not in self._seen or timeout_ms:
            items.append(CallOpened(call, tool, timeout_ms / 1000 if timeout_ms else None))
        announced = self._seen.setdefault(call, _UNANNOUNCED)
        if announced == _UNANNOUNCED and _can_announce(tool, args):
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
        """Return the events for a call's end. `result` is None when Cursor left it out for its size."""
        announced = self._seen.pop(call, _UNANNOUNCED)
        key, body = _outcome(result or {})
        exit_code = number(body.get("exitCode"))
        status: CallStatus = "ok"
        if key in _REFUSALS:
            status = "refused"
        elif failed or exit_code or key not in ("success", "") or body.get("isError"):
            status = "failed"

        output = "Cursor left this result out for its size." if result is None else _output(tool, key, body)
        if result and result.get("isBackground"):
            output += IN_THE_BACKGROUND

        use = self._use(call, tool, args or _args_from_result(tool, body))
        items: list[Item] = []
        if announced == _UNANNOUNCED:
            items += [use, ToolResult(call, status, output, exit_code)]
        elif _is_whole(tool, args) and announced != _checksum(use):
            items.append(ToolResult(call, status, output, exit_code, use.title, use.input))
        else:
            items.append(ToolResult(call, status, output, exit_code))

        effect = self._effect(tool, args, body) if status == "ok" else None
        if effect:
            items.append(effect)
        return items

    def _use(self, call: str, tool: str, args: dict[str, Any]) -> ToolUse:
        subject = SUBJECT.get(tool, "description")
        title = string(args.get(subject))
        if subject == "path":
            title = self._relative(title)
        elif tool == "mcp" and not title:
            title = ": ".join(filter(None, (string(args.get(key)) for key in _MCP_NAMES)))
        shown_args = {name: value for name, value in args.items() if name not in _BOOKKEEPING}
        return ToolUse(call, tool, title or tool.replace("_", " "), shown_args)

    def _effect(self, tool: str, args: dict[str, Any], body: dict[str, Any]) -> Item | None:
        """Return the event for what a successful call did: a to-do list, a plan or a changed file."""
        if tool == "update_todos":
            todos = mappings(args.get("todos") or body.get("todos"))
            return todo_list(todos, merge=bool(args.get("merge"))) if todos else None
        if tool == "create_plan":
            plan = string(args.get("plan"))
            return Lifecycle("plan", text=plan) if plan else None
        if tool not in ("edit", "write", "delete"):
            return None
        path = self._relative(string(body.get("path") or args.get("path")))
        if not path:
            return None
        return _deleted_file(path, body) if tool == "delete" else _written_file(path, args, body)


def relative_to(root: str, path: str) -> str | None:
    """Return `path` as seen from `root`, or None if it lies outside."""
    path = posixpath.normpath(path)
    if not (path + "/").startswith(root + "/"):
        return None
    return path[len(root) + 1 :] or "."


def todo_list(entries: list[dict[str, Any]], *, merge: bool) -> Lifecycle:
    return Lifecycle("todos", todos=list(map(_todo, entries)), merge=merge)


def read_usage(usage: object, cost: object = None) -> Usage:
    """Read Cursor's token counts. Its `inputTokens` leaves the cached ones out, and the cloud says 0 until it knows."""
    counts = mapping(usage)
    uncached = number(counts.get("inputTokens")) or 0
    cache_read = number(counts.get("cacheReadTokens")) or 0
    cache_written = number(counts.get("cacheWriteTokens")) or 0
    output = number(counts.get("outputTokens")) or 0
    whole_input = uncached + cache_read + cache_written
    if whole_input + output == 0:
        return Usage()
    charged = mapping(cost).get("chargedCents")
    cents = float(charged) if isinstance(charged, int | float) else None
    return Usage(whole_input, output, cache_read, cents)


def _args_from_result(tool: str, body: dict[str, Any]) -> dict[str, Any]:
    """Recover the subject of a call whose arguments never came, if its result repeats that."""
    subject = SUBJECT.get(tool, "")
    return {subject: body[subject]} if subject in body else {}


def _deleted_file(path: str, body: dict[str, Any]) -> Item:
    was_empty = bool(body) and not number(body.get("fileSize"))
    if "prevContent" in body or was_empty:
        return Edit(path, string(body.get("prevContent")), None)
    return FileDiff(path, "D", 0, None, "")


def _written_file(path: str, args: dict[str, Any], body: dict[str, Any]) -> Item:
    """Describe an edit by the file's whole texts where Cursor gave them, and else by its line counts."""
    before = body.get("beforeFullFileContent")
    after = body.get("afterFullFileContent", args.get("fileText"))
    diff = string(body.get("diffString"))
    # Protobuf's JSON leaves an empty string out, so an absent text is not always an absent file.
    was_emptied = isinstance(before, str) and not body.get("linesAdded")
    if isinstance(after, str) or was_emptied:
        if not isinstance(before, str):
            before = "" if diff.startswith("--- a/") else None
        return Edit(path, before, string(after))
    added = number(body.get("linesAdded"))
    if diff.startswith("--- /dev/null"):
        return FileDiff(path, "A", added, 0, "")
    return FileDiff(path, "M", added, number(body.get("linesRemoved")), "")


def _can_announce(tool: str, args: dict[str, Any]) -> bool:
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
    """Return the one key that names a result's outcome, and what it holds. `success` may be empty."""
    key = "success"
    if key not in result:
        key = next((name for name in result if name != "isBackground"), "")
    body = result.get(key)
    if isinstance(body, str):
        return key, {"message": body}
    return key, mapping(body)


def _output(tool: str, key: str, body: dict[str, Any]) -> str:
    """Find a result's text, which each tool keeps under another name."""
    if tool == "shell" and key in ("success", "failure"):
        streams = string(body.get("stdout")) + string(body.get("stderr"))
        return string(body.get("interleavedOutput")) or streams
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
