"""Parses the CLI's stream-json into events. No I/O.

With partial output the CLI sends text as deltas, and then again whole. A whole segment is known by its
markers, and is a repeat exactly when deltas are pending. Before a retry or a query the repeat carries a
delta's markers, so a delta equal to all that is pending is held until the next line says which it was.
"""

import posixpath
import re
from typing import Any
from zlib import crc32

from msgspec import Struct

from outrider.core import json_text
from outrider.core.events import Content, Item, Lifecycle, Reasoning, Usage, unrecognised
from outrider.core.json_text import mapping, mappings, number, string
from outrider.runtimes.framing import Framer, oversized
from outrider.runtimes.tool_calls import Calls, read_usage, relative_to

_AFTER_A_REPEAT = ("retry", "interaction_query")


class CliPosition(Struct):
    """All that is needed to go on reading at `offset`. It holds none of the agent's text."""

    spool: str = ""  # The name of the spool folder that `offset` belongs to.
    offset: int = 0
    pending_bytes: int = 0  # The size and checksum of the deltas since the last whole segment.
    pending_crc: int = 0
    calls: dict[str, int] = {}
    chat: str | None = None
    cwd: str | None = None
    worked: bool = False  # The agent has said or done something.
    finished: bool = False  # The `result` event has come.
    failed: bool = False
    usage: Usage = Usage()


class CliStreamParser:
    """Turns chunks of the CLI's stdout into events, and advances `position` as it goes."""

    def __init__(self, position: CliPosition, repo: str, cwd: str) -> None:
        self.position = position
        self.frames: list[bytes] = []  # The raw lines of the last chunk, for --debug.
        self._repo = repo
        self._subfolder = relative_to(repo, cwd) or "."
        self._lines = Framer(b"\n")
        self._calls = Calls(position.calls, self._relative)
        self._held: str | None = None
        self._held_bytes = 0

    @property
    def waiting(self) -> int:
        return self._lines.waiting

    def feed(self, chunk: bytes) -> list[Item]:
        items: list[Item] = []
        self.frames = []
        for line in self._lines.feed(chunk):
            if isinstance(line, int):
                self._settle_held(items, "")
                items.append(oversized(line))
                self.position.offset += line + 1
            else:
                self._read_line(line, items)
        return items

    def finish(self) -> list[Item]:
        """Return the events at the end of the output, whose last line may lack its newline."""
        missing = b"\n" if self._lines.waiting else b""
        items = self.feed(missing)
        self._settle_held(items, "")
        self.position.offset -= len(missing)
        return items

    def _read_line(self, line: bytes, items: list[Item]) -> None:
        try:
            event = mapping(json_text.loads(line))
        except ValueError:
            event = {}
        kind = event.get("type")
        if self._held is not None:
            self._settle_held(items, kind)
        if kind == "assistant":
            self._read_assistant(event, line, items)
        elif kind == "thinking":
            if text := string(event.get("text")):
                self.position.worked = True
                items.append(Reasoning(text))
        elif not self._read_other(kind, event, items) and line.strip():
            items.append(unrecognised(line))
        self.frames.append(line)
        # The stored position stays before a held line, so that a restart reads it again.
        if self._held is None:
            self.position.offset += len(line) + 1
        else:
            self._held_bytes = len(line) + 1

    def _read_assistant(self, event: dict[str, Any], line: bytes, items: list[Item]) -> None:
        position = self.position
        try:
            parts = event["message"]["content"]
            text = parts[0]["text"] if len(parts) == 1 else "".join(part.get("text", "") for part in parts)
            data = text.encode()
        except (KeyError, TypeError, AttributeError):
            items.append(unrecognised(line))
            return
        if not text:
            return
        is_whole_segment = "timestamp_ms" not in event or "model_call_id" in event
        if is_whole_segment:
            if not position.pending_bytes:
                position.worked = True
                items.append(Content(text))
            position.pending_bytes = position.pending_crc = 0
        elif len(data) == position.pending_bytes and crc32(data) == position.pending_crc:
            self._held = text
        else:
            self._add_delta(text, data, items)

    def _add_delta(self, text: str, data: bytes, items: list[Item]) -> None:
        position = self.position
        position.worked = True
        position.pending_bytes += len(data)
        position.pending_crc = crc32(data, position.pending_crc)
        items.append(Content(text))

    def _settle_held(self, items: list[Item], following: object) -> None:
        """Settle the held delta. The type of the `following` event shows whether it was a repeat or new text."""
        text = self._held
        self._held = None
        if text is None:
            return
        self.position.offset += self._held_bytes
        if following in _AFTER_A_REPEAT:
            self.position.pending_bytes = self.position.pending_crc = 0
        else:
            self._add_delta(text, text.encode(), items)

    def _read_other(self, kind: object, event: dict[str, Any], items: list[Item]) -> bool:
        """Read an event that is not the agent's text. Return False if it is not understood."""
        position = self.position
        subtype = string(event.get("subtype"))
        if kind == "tool_call":
            return self._read_tool_call(event, subtype, items)
        if kind == "system" and subtype == "init":
            position.chat = string(event.get("session_id")) or None
            position.cwd = string(event.get("cwd")) or None
            items.append(Lifecycle("connected", text=string(event.get("model"))))
        elif kind == "result":
            self._read_result(event, subtype, items)
        elif kind == "error":
            position.failed = True
            said = event.get("message") or mapping(event.get("error")).get("message") or event.get("error")
            items.append(Lifecycle("error", error=str(said or "no detail")))
        elif kind in ("connection", "retry"):
            attempt = number(event.get("attempt"))
            items.append(Lifecycle(str(kind), text=f"{subtype}, attempt {attempt}" if attempt else subtype))
        elif kind == "interaction_query":
            items.append(Lifecycle("query", text=f"{string(event.get('query_type'))} {subtype}"))
        else:
            return kind == "user"
        return True

    def _read_result(self, event: dict[str, Any], subtype: str, items: list[Item]) -> None:
        position = self.position
        position.finished = True
        position.usage = read_usage(event.get("usage"))
        text = string(event.get("result"))
        if event.get("is_error") or subtype != "success":
            position.failed = True
            items.append(Lifecycle("error", error=text or subtype))
        elif text and not position.worked:
            position.worked = True
            items.append(Content(text))

    def _read_tool_call(self, event: dict[str, Any], subtype: str, items: list[Item]) -> bool:
        wrapper = event.get("tool_call")
        listed = mappings(wrapper)  # The wrapper can come alone, or in a list.
        tool, body = _unwrap(listed[0] if listed else mapping(wrapper))
        call = string(event.get("call_id"))
        if not (tool and call and subtype in ("started", "completed")):
            return False
        self.position.worked = True
        args = mapping(body.get("args"))
        if subtype == "started":
            items += self._calls.running(call, tool, args)
        else:
            items += self._calls.completed(call, tool, args, mapping(body.get("result")))
        return True

    def _relative(self, path: str) -> str:
        """Return the agent's path as seen from the top of the repository, or unchanged if it lies outside."""
        if not path.startswith("/"):
            return posixpath.normpath(posixpath.join(self._subfolder, path)) if path else ""
        if inside := relative_to(self._repo, path):
            return inside
        # The CLI may know its folder by another name, as through a link.
        below = relative_to(self.position.cwd, path) if self.position.cwd else None
        return self._relative(below) if below else path


def _unwrap(wrapper: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    """Return a tool call's name and body, from `{"shellToolCall": ...}` or from `{"function": ...}`."""
    for key, body in wrapper.items():
        if key.endswith("ToolCall"):
            return re.sub("(?=[A-Z])", "_", key.removesuffix("ToolCall")).lower(), mapping(body)
    function = mapping(wrapper.get("function"))
    args = function.get("arguments")
    if isinstance(args, str):
        try:
            args = json_text.loads(args.encode())
        except ValueError:
            args = {"arguments": args}
    return string(function.get("name")), {"args": args, "result": function.get("result")}
