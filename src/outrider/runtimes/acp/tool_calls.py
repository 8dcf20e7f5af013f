"""A tool call as ACP tells of it, piece by piece, in our names. No I/O."""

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
    def __init__(self, id: str) -> None:
        self.id = id
        self.kind = "other"
        self.title = ""
        self.status = "pending"
        self.content: list[Json] = []
        self.raw_output: object = None
        self.opened = False
        self.announced: ToolUse | None = None
        self.allowed = False
        self.proposed: list[Json] = []  # The diffs of its permission request.
        self._raw_input: Json = {}
        self._locations: list[str] = []

    def merge(self, fields: Json) -> None:
        """An update holds only what has changed."""
        if (kind := string(fields.get("kind"))) and kind != "other":
            self.kind = kind
        self.title = string(fields.get("title")) or self.title
        self.status = string(fields.get("status")) or self.status
        self.content = mappings(fields.get("content")) or self.content
        self._raw_input = self._raw_input | mapping(fields.get("rawInput"))
        places = [string(place.get("path")) for place in mappings(fields.get("locations"))]
        self._locations = places or self._locations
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
        given, tool = dict(self._raw_input), self.tool
        if SUBJECT.get(tool) == "path":
            named = [given.pop(key, None) for key in _PATH_KEYS]
            named += *self._locations, *(diff.get("path") for diff in self.proposed + self.diffs)
            if paths := list(dict.fromkeys(filter(None, map(string, named)))):
                given |= {"path": paths[0]} | ({"paths": paths} if paths[1:] else {})
        elif tool == "shell" and isinstance(given.get("command"), list):
            given["command"] = shlex.join(map(str, given["command"]))
        elif tool == "shell" and "command" not in given and self.title[:1] == "`" == self.title[1:][-1:]:
            given["command"] = self.title[1:-1]
        elif tool == "mcp" and (name := string(given.get("toolName"))):
            given.setdefault("name", name)
        return given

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
        texts = (string(mapping(part.get("content")).get("text")) for part in self.content)
        if text := "\n".join(filter(None, texts)):
            return text
        for name in ("content", "output", "error"):
            if isinstance(raw.get(name), str):
                return string(raw[name])
        return string(self.raw_output) or (msgspec.json.encode(raw).decode() if raw else "")

    def use(self, relative: Callable[[str], str]) -> ToolUse:
        tool, title = self.tool, self.subject
        if title and SUBJECT.get(tool) == "path":
            title = relative(title)
        return ToolUse(self.id, tool, title or self.title or tool.replace("_", " "), self.input)
