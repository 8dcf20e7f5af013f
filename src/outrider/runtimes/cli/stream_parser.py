"""The CLI's stream-json as events. No I/O.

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


class Position(Struct):
    """All that is needed to go on reading at `offset`. It holds none of the agent's text."""

    spool: str = ""
    offset: int = 0
    pending_bytes: int = 0
    pending_crc: int = 0
    calls: dict[str, int] = {}
    chat: str | None = None
    cwd: str | None = None
    worked: bool = False
    finished: bool = False
    failed: bool = False
    usage: Usage = Usage()


class StreamParser:
    def __init__(self, position: Position, repo: str, cwd: str) -> None:
        self.position = position
        self.frames: list[bytes] = []
        self._repo = repo
        self._below = relative_to(repo, cwd) or "."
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
                self._release(items, "")
                items.append(oversized(line))
                self.position.offset += line + 1
            else:
                self._line(line, items)
        return items

    def finish(self) -> list[Item]:
        """The end of the output: a last line may lack its newline."""
        missing = b"\n" if self._lines.waiting else b""
        items = self.feed(missing)
        self._release(items, "")
        self.position.offset -= len(missing)
        return items

    def _line(self, line: bytes, items: list[Item]) -> None:
        try:
            event = mapping(json_text.loads(line))
        except ValueError:
            event = {}
        kind = event.get("type")
        if self._held is not None:
            self._release(items, kind)
        if kind == "assistant":
            self._assistant(event, line, items)
        elif kind == "thinking":
            if text := string(event.get("text")):
                self.position.worked = True
                items.append(Reasoning(text))
        elif not self._other(kind, event, items) and line.strip():
            items.append(unrecognised(line))
        self.frames.append(line)
        # The stored position stays before a held line, so that a restart reads it again.
        if self._held is None:
            self.position.offset += len(line) + 1
        else:
            self._held_bytes = len(line) + 1

    def _assistant(self, event: dict[str, Any], line: bytes, items: list[Item]) -> None:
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
        if "timestamp_ms" not in event or "model_call_id" in event:
            if not position.pending_bytes:
                position.worked = True
                items.append(Content(text))
            position.pending_bytes = position.pending_crc = 0
        elif len(data) == position.pending_bytes and crc32(data) == position.pending_crc:
            self._held = text
        else:
            self._delta(text, data, items)

    def _delta(self, text: str, data: bytes, items: list[Item]) -> None:
        position = self.position
        position.worked = True
        position.pending_bytes += len(data)
        position.pending_crc = crc32(data, position.pending_crc)
        items.append(Content(text))

    def _release(self, items: list[Item], following: object) -> None:
        text, self._held = self._held, None
        if text is None:
            return
        self.position.offset += self._held_bytes
        if following in _AFTER_A_REPEAT:
            self.position.pending_bytes = self.position.pending_crc = 0
        else:
            self._delta(text, text.encode(), items)

    def _other(self, kind: object, event: dict[str, Any], items: list[Item]) -> bool:
        position, subtype = self.position, string(event.get("subtype"))
        if kind == "tool_call":
            return self._tool_call(event, subtype, items)
        if kind == "system" and subtype == "init":
            position.chat = string(event.get("session_id")) or None
            position.cwd = string(event.get("cwd")) or None
            items.append(Lifecycle("connected", text=string(event.get("model"))))
        elif kind == "result":
            position.finished = True
            position.usage = read_usage(event.get("usage"))
            if event.get("is_error") or subtype != "success":
                position.failed = True
                items.append(Lifecycle("error", error=string(event.get("result")) or subtype))
            elif not position.worked and (text := string(event.get("result"))):
                position.worked = True
                items.append(Content(text))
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

    def _tool_call(self, event: dict[str, Any], subtype: str, items: list[Item]) -> bool:
        wrapper = event.get("tool_call")
        tool, body = _unwrap(next(iter(mappings(wrapper)), mapping(wrapper)))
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
        if not path.startswith("/"):
            return path and posixpath.normpath(posixpath.join(self._below, path))
        if inside := relative_to(self._repo, path):
            return inside
        # The CLI may know its folder by another name, as through a link.
        below = relative_to(self.position.cwd, path) if self.position.cwd else None
        return self._relative(below) if below else path


def _unwrap(wrapper: dict[str, Any]) -> tuple[str, dict[str, Any]]:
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
