"""Parses a cloud run's server-sent events, each exactly once across any number of connections. No I/O.

Ids are not unique: a frame and its twin share one. So a new connection resumes from the id before the
current one, and what was already taken under the current id is passed over.
"""

import re
from collections.abc import Sequence
from typing import Any
from zlib import crc32

import msgspec
from msgspec import Struct, field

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
_ID = b"id: "
_EVENT = b"event: "
_DATA = b"data: "
_UPDATE = b"event: interaction_update"
_TEXTS = {b"event: assistant": Content, b"event: thinking": Reasoning}
_UNKNOWN_FRAMES_KEPT = 1000


class _Text(Struct, gc=False):
    text: str = ""


_decode_text = msgspec.json.Decoder(_Text).decode


class CloudPosition(Struct):
    """All that is needed to go on reading. It holds none of the agent's text."""

    run: str
    first: bytes = b""  # These three are whole `id:` lines.
    previous: bytes = b""
    current: bytes = b""
    taken: list[bytes] = []  # The `event:` lines seen under `current`.
    # Unknown frames with no id, counted by checksum.
    unknown_frames: dict[int, int] = field(default_factory=dict, name="strays")
    calls: dict[str, int] = {}
    prompts: int = 0  # How many messages the stream has echoed.
    first_prompt: int | None = field(default=None, name="opening")  # The checksum of the first message.
    steers: dict[int, int] = {}  # The later messages, counted by checksum.
    spoke: bool = False  # Some of the agent's answer has been stored.
    ending: str | None = None  # The run's last status, once the stream has given its result.
    # The run has ended, and the rest of its stream was not to be had.
    incomplete: bool = field(default=False, name="lacking")
    usage: Usage = Usage()
    earlier: list[str] = []  # The runs whose work this one carries on.

    def succeeded_by(self, run: str) -> "CloudPosition":
        """Return the start of `run`, which carries on this run's work."""
        return CloudPosition(
            run,
            prompts=self.prompts or 1,
            first_prompt=self.first_prompt,
            steers=self.steers,
            usage=self.usage,
            earlier=[*self.earlier, self.run],
        )

    @property
    def progress(self) -> tuple[bytes, int]:
        """A value that differs after each new frame that has an id."""
        return self.current, len(self.taken)

    @property
    def resume_id(self) -> str:
        """The `Last-Event-ID` for the next connection."""
        return self.previous[len(_ID) :].decode("latin-1")


class CloudStreamParser:
    """Reads one connection. `stored_steers` are the SendIntent's: steering messages that are events already."""

    def __init__(
        self, position: CloudPosition, root: str = VM_ROOT, stored_steers: Sequence[int] = ()
    ) -> None:
        self.position = position
        self.frames: list[bytes | int] = []
        self.active = False  # Whether the last chunk held a sign of work.
        self.status: str | None = None
        self.prompt: str | None = None
        self.result: dict[str, Any] = {}
        self.error: str | None = None  # The code of an error about the stream.
        self.done = False
        self._stored_steers = stored_steers
        self._framer = Framer(b"\n\n")
        self._calls = Calls(position.calls, lambda path: relative_to(root, path) or path)
        self._repeats = list(position.taken)  # The frames under the current id that will come again.
        self._behind = bool(position.current)  # No new frame has come on this connection yet.
        self._from_start = False  # The server is replaying the stream from its first frame.
        self._unknown_frames: dict[int, int] = {}  # As in `CloudPosition`, but for this connection only.

    @property
    def waiting(self) -> int:
        return self._framer.waiting

    def feed(self, chunk: bytes) -> list[Item]:
        # JSON holds no bare CR, so these can only be line ends.
        if b"\r" in chunk:
            chunk = chunk.replace(b"\r", b"")
        self.frames = self._framer.feed(chunk)
        items: list[Item] = []
        position = self.position
        started = position.progress
        for frame in self.frames:
            if isinstance(frame, int):
                if self._is_new_without_id(frame):
                    items.append(oversized(frame))
                continue
            lines = frame.split(b"\n")
            # Nearly every frame is exactly an id, an event and its data, and needs no further parsing.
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
                    position.previous = position.current
                    position.current = ident
                    position.taken = [event]
            if event == _UPDATE and data.startswith(_SILENT_DATA) and _MCP_TWIN not in data:
                continue
            if self._read(event, data[len(_DATA) :], items):
                continue
            if ident or self._is_new_without_id(crc32(frame)):
                items.append(unrecognised(frame))
        self.active = started != position.progress
        return items

    def _is_repeat(self, ident: bytes, event: bytes) -> bool:
        """Whether an earlier connection has already given this frame."""
        position = self.position
        if ident == position.current:
            self._from_start = False
            if event in self._repeats:
                self._repeats.remove(event)
                return True
        else:
            # The server may have ignored the cursor. Ids are opaque by contract, and ordered in practice.
            self._from_start |= ident == position.first
            here = _order(ident)
            there = _order(position.current)
            is_earlier = here < there if here and there else self._from_start
            if is_earlier:
                return True
        self._behind = False
        return False

    def _is_new_without_id(self, checksum: int) -> bool:
        """Count a frame that has no id, and say whether it has now come more often than on any earlier connection."""
        known = self.position.unknown_frames
        self._unknown_frames[checksum] = seen = self._unknown_frames.get(checksum, 0) + 1
        if seen <= known.get(checksum, 0):
            return False
        known[checksum] = seen
        if len(known) > _UNKNOWN_FRAMES_KEPT:
            oldest = next(iter(known))
            self._unknown_frames.pop(oldest, None)
            del known[oldest]
        return True

    def _read(self, event: bytes, data: bytes, items: list[Item]) -> bool:
        """Add one frame's events to `items`. Return False if the frame is not understood."""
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
            return self._read_tool_call(body, items)
        if name == b"interaction_update":
            return self._read_update(body, items)
        if name == b"status":
            self.status = string(body.get("status"))
        elif name == b"result":
            self.result = body
            status = string(body.get("status"))
            if status not in ACTIVE:
                self.position.ending = status
        elif name == b"error":
            self.error = string(body.get("code"))
        else:
            return False
        return True

    def _read_tool_call(self, body: dict[str, Any], items: list[Item]) -> bool:
        call = string(body.get("callId"))
        name = string(body.get("name"))
        status = body.get("status")
        if not (call and name and status in ("running", "completed", "error")):
            return False
        tool = _TOOLS.get(name, name)
        # Both may be any JSON value, though only objects have been seen.
        args = body.get("args") or {}
        result = body.get("result") or {}
        if not isinstance(args, dict):
            args = {"value": args}
        if not isinstance(result, dict):
            key = "content" if isinstance(result, str) else "value"
            result = {"success": {key: result}}
        if status == "running":
            items += self._calls.running(call, tool, args)
        else:
            result = None if mapping(body.get("truncated")).get("result") else result
            items += self._calls.completed(call, tool, args, result, failed=status == "error")
        return True

    def _read_update(self, body: dict[str, Any], items: list[Item]) -> bool:
        kind = body.get("type")
        if kind == "user-message-appended":
            self._read_echo(string(mapping(body.get("userMessage")).get("text")), items)
        elif kind == "turn-ended":
            self.position.usage += read_usage(body.get("usage"))
        elif kind == "summary-completed":
            items.append(Lifecycle("compacted"))
        elif kind == "tool-call-started":
            self._read_started_twin(string(body.get("callId")), mapping(body.get("toolCall")), items)
        else:
            return kind in _SILENT_UPDATES
        return True

    def _read_started_twin(self, call: str, twin: dict[str, Any], items: list[Item]) -> None:
        """Take an MCP call's server and tool from its twin frame, since its own frame can leave them out."""
        if twin.get("type") == "mcp" and call in self.position.calls:
            items += self._calls.running(call, "mcp", mapping(twin.get("args")))

    def _read_echo(self, text: str, items: list[Item]) -> None:
        """Count a message that the stream echoes. One sent from elsewhere, or never confirmed, is known only so."""
        position = self.position
        text_checksum = checksum(text)
        if self.prompt is None:
            self.prompt = text
        position.prompts += 1
        if position.prompts == 1:
            position.first_prompt = text_checksum
        elif text:
            position.steers[text_checksum] = position.steers.get(text_checksum, 0) + 1
            if text_checksum != position.first_prompt and position.steers[
                text_checksum
            ] > self._stored_steers.count(text_checksum):
                items.append(Prompt(text))


def checksum(message: str) -> int:
    """Return the number by which a message is recognised in its echo, without storing its text."""
    return crc32(message.strip().encode(errors="replace"))


def _text(data: bytes) -> str:
    try:
        return _decode_text(data).text
    except (ValueError, RecursionError):
        return msgspec.convert(json_text.loads(data), _Text).text


def _fields(lines: list[bytes]) -> list[bytes]:
    """Bring any frame into three lines: its `id:` line or nothing, its `event:` line and one `data:` line."""
    fields: dict[bytes, list[bytes]] = {}
    for line in lines:
        name, colon, value = line.partition(b":")
        if name not in (b"", b"id", b"event", b"data", b"retry"):
            name = b"data"
            value = line
        fields.setdefault(name, []).append(value.removeprefix(b" ") if colon else value)
    ident = fields.get(b"id", [b""])[-1]
    event = fields.get(b"event", [b""])[-1]
    id_line = _ID + ident if ident else b""
    return [id_line, _EVENT + event, _DATA + b"\n".join(fields.get(b"data", []))]


def _order(ident: bytes) -> tuple[int, ...]:
    """Return the numbers in an `id:` line, for comparing. An id of another form has none."""
    match = re.fullmatch(rb"id: (\d{1,20})(?:-(\d{1,20}))?", ident)
    return tuple(map(int, match.groups(b"0"))) if match else ()
