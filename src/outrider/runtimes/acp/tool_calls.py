"""Gathers an ACP tool call from its updates, and gives it the tool names of our events. No I/O."""

import shlex
from collections.abc import Callable
from typing import Any

import msgspec

from outrider.core.events import ToolUse
from outrider.core.json_text import mapping, mappings, number, string
from outrider.runtimes.tool_calls import SUBJECT

Json = dict[str, Any]

_TOOLS = {"execute": "shell", "move": "edit", "search": "grep", "fetch": "web_fetch"}
# Our own calls have these names, and the guard asks less of them.
_TOOLS |= {"check": "other", "set_up": "other"}
_PATH_KEYS = ("path", "filePath", "filepath", "file_path")


class ToolCall:
    """All that the agent has said so far about one call."""

    def __init__(self, id: str) -> None:
        self.id = id
        self.kind = "other"
        self.title = ""
        self.status = "pending"
        self.content: list[Json] = []
        self.raw_output: object = None
        self.opened = False  # The agent has reported it, and not only asked about it.
        self.announced: ToolUse | None = None  # Its event, once there is one.
        self.allowed = False  # We gave permission.
        self.proposed: list[Json] = []  # The diffs of its permission request.
        self._raw_input: Json = {}
        self._locations: list[str] = []

    def merge(self, fields: Json) -> None:
        """Take in an update, which holds only what has changed."""
        kind = string(fields.get("kind"))
        if kind and kind != "other":
            self.kind = kind
        self.title = string(fields.get("title")) or self.title
        self.status = string(fields.get("status")) or self.status
        self.content = mappings(fields.get("content")) or self.content
        self._raw_input = self._raw_input | mapping(fields.get("rawInput"))
        locations = [string(location.get("path")) for location in mappings(fields.get("locations"))]
        self._locations = locations or self._locations
        if fields.get("rawOutput") is not None:
            self.raw_output = fields["rawOutput"]

    @property
    def tool(self) -> str:
        given = self._raw_input
        if self.kind == "other" and ("providerIdentifier" in given or self.title.startswith("MCP")):
            return "mcp"
        if self.kind in ("search", "fetch") and "searchTerm" in given:
            return "web_search"
        if self.kind == "search" and "globPattern" in given:
            return "glob"
        return _TOOLS.get(self.kind, self.kind)

    @property
    def input(self) -> Json:
        """The arguments, with the call's subject under the name that Cursor's tools use."""
        given = dict(self._raw_input)
        tool = self.tool
        if SUBJECT.get(tool) == "path":
            self._gather_paths(given)
        elif tool == "shell" and isinstance(given.get("command"), list):
            given["command"] = shlex.join(map(str, given["command"]))
        elif tool == "shell" and "command" not in given and _is_in_backticks(self.title):
            given["command"] = self.title[1:-1]
        elif tool == "mcp" and string(given.get("toolName")):
            given.setdefault("name", given["toolName"])
        return given

    def _gather_paths(self, given: Json) -> None:
        """Put the first path that the call names anywhere under `path`, and all of several under `paths`."""
        named = [string(given.pop(key, None)) for key in _PATH_KEYS]
        named += self._locations
        named += [string(diff.get("path")) for diff in self.proposed + self.diffs]
        paths = [path for path in dict.fromkeys(named) if path]
        if paths:
            given["path"] = paths[0]
        if len(paths) > 1:
            given["paths"] = paths

    @property
    def subject(self) -> str:
        """What the call is about, once that has arrived."""
        return string(self.input.get(SUBJECT.get(self.tool, "description")))

    @property
    def diffs(self) -> list[Json]:
        return [part for part in self.content if part.get("type") == "diff" and string(part.get("path"))]

    @property
    def exit_code(self) -> int | None:
        raw = mapping(self.raw_output)
        return number(raw.get("exitCode", mapping(raw.get("metadata")).get("exit")))

    @property
    def output(self) -> str:
        raw = mapping(self.raw_output)
        if "stdout" in raw or "stderr" in raw or "exitCode" in raw:
            return string(raw.get("stdout")) + string(raw.get("stderr"))
        if texts := content_texts(self.content):
            return "\n".join(texts)
        for name in ("content", "output", "error"):
            if isinstance(raw.get(name), str):
                return string(raw[name])
        return msgspec.json.encode(raw).decode() if raw else string(self.raw_output)

    def use(self, relative: Callable[[str], str]) -> ToolUse:
        """Make the call's event. `relative` turns a path into one from the top of the repository."""
        tool = self.tool
        title = self.subject
        if title and SUBJECT.get(tool) == "path":
            title = relative(title)
        return ToolUse(self.id, tool, title or self.title or tool.replace("_", " "), self.input)


def content_texts(content: list[Json]) -> list[str]:
    """List the texts among a call's content blocks."""
    texts = [string(mapping(block.get("content")).get("text")) for block in content]
    return [text for text in texts if text]


def _is_in_backticks(title: str) -> bool:
    return len(title) > 1 and title.startswith("`") and title.endswith("`")
