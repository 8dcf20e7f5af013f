"""A cloud run's server-sent events as our events, each exactly once across any number of connections. No I/O.

Ids are not unique: a frame and its twin share one. So a new connection resumes from the id before the
current one, and what was already taken under the current id is passed over.
"""

import re
from collections.abc import Sequence
from typing import Any
from zlib import crc32

import msgspec
from msgspec import Struct

from outrider.core import json_text
from outrider.core.events import Content, Item, Lifecycle, Prompt, Reasoning, Usage, unrecognised
from outrider.core.json_text import mapping, string
from outrider.runtimes.framing import Framer, oversized
from outrider.runtimes.tool_calls import Calls, read_usage, relative_to

ACTIVE = ("CREATING", "RUNNING", "WAITING_FOR_BACKGROUND_WORK")
VM_ROOT = "/workspace"

_TOOLS = {
    "run_terminal_cmd": "shell",
    "read_file": "read",
    "edit_file": "edit",
    "delete_file": "delete",
    "grep_search": "grep",
    "todo_write": "update_todos",
}
# Twins of the simple frames, and bookkeeping. The commonest come first.
_SILENT_UPDATES = (
    *("text-delta", "token-delta", "thinking-delta", "partial-tool-call", "tool-call-started"),
    *("tool-call-completed", "step-started", "step-completed", "thinking-completed", "model-call-completed"),
    *("tool-call-delta", "shell-tool-call-delta", "shell-output-delta", "tool-requests-listed"),
    *("summary-started", "summary"),
)
_SILENT_DATA = tuple(b'data: {"type":"%s"' % name.encode() for name in _SILENT_UPDATES)
_MCP_TWIN = b'"type":"mcp"'
_ID, _EVENT, _DATA = b"id: ", b"event: ", b"data: "
_UPDATE = b"event: interaction_update"
_TEXTS = {b"event: assistant": Content, b"event: thinking": Reasoning}
_STRAYS_KEPT = 1000


class _Text(Struct, gc=False):
    text: str = ""


_decode_text = msgspec.json.Decoder(_Text).decode


class Position(Struct):
    """All that is needed to go on reading. It holds none of the agent's text."""

    run: str
    first: bytes = b""  # These three are whole `id:` lines.
    previous: bytes = b""
    current: bytes = b""
    taken: list[bytes] = []  # The `event:` lines seen under `current`.
    strays: dict[int, int] = {}  # Unknown frames with no id, counted by checksum.
    calls: dict[str, int] = {}
    prompts: int = 0  # How many messages the stream has echoed.
    opening: int | None = None  # The checksum of the first,
    steers: dict[int, int] = {}  # and the later ones, counted by checksum.
    spoke: bool = False
    ending: str | None = None
    lacking: bool = False  # The run has ended, and the rest of its stream was not to be had.
    usage: Usage = Usage()
    earlier: list[str] = []  # The runs whose work this one carries on.

    def succeeded_by(self, run: str) -> "Position":
        return Position(
            run,
            prompts=self.prompts or 1,
            opening=self.opening,
            steers=self.steers,
            usage=self.usage,
            earlier=[*self.earlier, self.run],
        )

    @property
    def progress(self) -> tuple[bytes, int]:
        """Differs after each new frame that has an id."""
        return self.current, len(self.taken)

    @property
    def resume_id(self) -> str:
        return self.previous[len(_ID) :].decode("latin-1")


class StreamParser:
    """Reads one connection. `told` and `steered` are the Launch's: steering messages that are events already."""

    def __init__(
        self, position: Position, root: str = VM_ROOT, told: Sequence[int] = (), steered: int = 0
    ) -> None:
        self.position = position
        self.frames: list[bytes | int] = []
        self.active = False  # Whether the last chunk held a sign of work.
        self.status: str | None = None
        self.prompt: str | None = None
        self.result: dict[str, Any] = {}
        self.error: str | None = None  # The code of an error about the stream.
        self.done = False
        self._told = told
        self._steered = steered
        self._framer = Framer(b"\n\n")
        self._calls = Calls(position.calls, lambda path: relative_to(root, path) or path)
        self._repeats = list(position.taken)
        self._behind = bool(position.current)
        self._from_start = False
        self._strays: dict[int, int] = {}

    @property
    def waiting(self) -> int:
        return self._framer.waiting

    def feed(self, chunk: bytes) -> list[Item]:
        # JSON holds no bare CR, so these can only be line ends.
        self.frames = self._framer.feed(chunk.replace(b"\r", b"") if b"\r" in chunk else chunk)
        items: list[Item] = []
        position = self.position
        started = position.progress
        for frame in self.frames:
            if isinstance(frame, int):
                if self._is_new_stray(frame):
                    items.append(oversized(frame))
                continue
            lines = frame.split(b"\n")
            if len(lines) != 3 or not (frame.startswith(_ID) and lines[2].startswith(_DATA)):
                lines = _fields(lines)
            ident, event, data = lines
            if ident:
                if self._behind and self._is_repeat(ident, event):
                    continue
                if ident == position.current:
                    position.taken.append(event)
                else:
                    position.first = position.first or ident
                    position.previous, position.current, position.taken = position.current, ident, [event]
            if event == _UPDATE and data.startswith(_SILENT_DATA) and _MCP_TWIN not in data:
                continue
            if not self._read(event, data[len(_DATA) :], items) and (
                ident or self._is_new_stray(crc32(frame))
            ):
                items.append(unrecognised(frame))
        self.active = started != position.progress
        return items

    def _is_repeat(self, ident: bytes, event: bytes) -> bool:
        position = self.position
        if ident == position.current:
            self._from_start = False
            if event in self._repeats:
                self._repeats.remove(event)
                return True
        else:
            # The server may have ignored the cursor. Ids are opaque by contract, and ordered in practice.
            self._from_start |= ident == position.first
            here, there = _order(ident), _order(position.current)
            if here < there if here and there else self._from_start:
                return True
        self._behind = False
        return False

    def _is_new_stray(self, checksum: int) -> bool:
        known = self.position.strays
        self._strays[checksum] = seen = self._strays.get(checksum, 0) + 1
        if seen <= known.get(checksum, 0):
            return False
        known[checksum] = seen
        if len(known) > _STRAYS_KEPT:
            self._strays.pop(oldest := next(iter(known)), None)
            del known[oldest]
        return True

    def _read(self, event: bytes, data: bytes, items: list[Item]) -> bool:
        """False if the frame is not understood."""
        try:
            if kind := _TEXTS.get(event):
                if text := _text(data):
                    items.append(kind(text))
                    self.position.spoke |= kind is Content
                return True
            name = event[len(_EVENT) :]
            if name in (b"heartbeat", b"done") or not (name or data):
                self.done |= name == b"done"
                return True
            body = mapping(json_text.loads(data))
        except ValueError:
            return False
        if name == b"tool_call":
            return self._tool_call(body, items)
        if name == b"interaction_update":
            return self._update(body, items)
        if name == b"status":
            self.status = string(body.get("status"))
        elif name == b"result":
            self.result = body
            if (status := string(body.get("status"))) not in ACTIVE:
                self.position.ending = status
        elif name == b"error":
            self.error = string(body.get("code"))
        else:
            return False
        return True

    def _tool_call(self, body: dict[str, Any], items: list[Item]) -> bool:
        call, name, status = string(body.get("callId")), string(body.get("name")), body.get("status")
        if not (call and name and status in ("running", "completed", "error")):
            return False
        # Both may be any JSON value, though only objects have been seen.
        tool, args, result = _TOOLS.get(name, name), body.get("args") or {}, body.get("result") or {}
        if not isinstance(args, dict):
            args = {"value": args}
        if not isinstance(result, dict):
            result = {"success": {"content" if isinstance(result, str) else "value": result}}
        if status == "running":
            items += self._calls.running(call, tool, args)
        else:
            result = None if mapping(body.get("truncated")).get("result") else result
            items += self._calls.completed(call, tool, args, result, failed=status == "error")
        return True

    def _update(self, body: dict[str, Any], items: list[Item]) -> bool:
        kind = body.get("type")
        if kind == "user-message-appended":
            self._echo(string(mapping(body.get("userMessage")).get("text")), items)
        elif kind == "turn-ended":
            self.position.usage += read_usage(body.get("usage"))
        elif kind == "summary-completed":
            items.append(Lifecycle("compacted"))
        elif kind == "tool-call-started":
            self._started_twin(string(body.get("callId")), mapping(body.get("toolCall")), items)
        else:
            return kind in _SILENT_UPDATES
        return True

    def _started_twin(self, call: str, twin: dict[str, Any], items: list[Item]) -> None:
        """An MCP call's server and tool are in its twin, even where its own frame has left them out."""
        if twin.get("type") == "mcp" and call in self.position.calls:
            items += self._calls.running(call, "mcp", mapping(twin.get("args")))

    def _echo(self, text: str, items: list[Item]) -> None:
        """A message that was sent from elsewhere, or never confirmed, is known only by this."""
        position, mark = self.position, checksum(text)
        if self.prompt is None:
            self.prompt = text
        position.prompts += 1
        if position.prompts == 1:
            position.opening = mark
        elif text and position.prompts > 1 + self._steered:
            position.steers[mark] = position.steers.get(mark, 0) + 1
            if mark != position.opening and position.steers[mark] > self._told.count(mark):
                items.append(Prompt(text))


def checksum(message: str) -> int:
    return crc32(message.strip().encode(errors="replace"))


def _text(data: bytes) -> str:
    try:
        return _decode_text(data).text
    except (ValueError, RecursionError):
        return msgspec.convert(json_text.loads(data), _Text).text


def _fields(lines: list[bytes]) -> list[bytes]:
    """Any frame as its `id:` line, if it has an id, its `event:` line and one `data:` line."""
    fields: dict[bytes, list[bytes]] = {}
    for line in lines:
        name, colon, value = line.partition(b":")
        if name not in (b"", b"id", b"event", b"data", b"retry"):
            name, value = b"data", line
        fields.setdefault(name, []).append(value.removeprefix(b" ") if colon else value)
    ident, event = fields.get(b"id", [b""])[-1], fields.get(b"event", [b""])[-1]
    return [ident and _ID + ident, _EVENT + event, _DATA + b"\n".join(fields.get(b"data", []))]


def _order(ident: bytes) -> tuple[int, ...]:
    match = re.fullmatch(rb"id: (\d{1,20})(?:-(\d{1,20}))?", ident)
    return tuple(map(int, match.groups(b"0"))) if match else ()
