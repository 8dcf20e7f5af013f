"""Messages as lines of JSON. Nothing here does I/O."""

from __future__ import annotations

import json
import re

from outrider.core.errors import PairError
from outrider.core.limits import MESSAGE_BYTES, MIB

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

TYPES = ("chat", "diff", "ack", "error")
# The chat with which Cursor's agent opens, under our prompt and under cursor-pair's.
GREETING = "Cursor connected"
# Inside a JSON string the quotes would be escaped, so this opens an object.
_OPENING = b'{"seq":'
_FUSED = 64
# What JSON leaves raw, yet a terminal would obey or a reader would take for the end of a line.
_ACTIVE = "[\x7f-\x9f\u2028-\u202e\u2066-\u2069]"


class Message:
    """`line` is safe to print. A field that is absent, or of the wrong kind, is empty."""

    def __init__(self, line: str, fields: dict[str, Any]) -> None:
        self.line = line.replace("\x7f", "\\u007f") if line.isascii() else re.sub(_ACTIVE, _escaped, line)
        self.seq, self.ref = (_whole(fields.get(key)) for key in ("seq", "ref"))
        self.ts, self.type, self.text, self.patch = (
            value if isinstance(value := fields.get(key), str) else ""
            for key in ("ts", "type", "text", "patch")
        )


def encode(fields: dict[str, Any]) -> Message:
    present = {key: value for key, value in fields.items() if value is not None}
    message = Message(json.dumps(present, ensure_ascii=False, separators=(",", ":")), present)
    try:
        size = len(message.line.encode())
    except UnicodeEncodeError:
        raise PairError("The message is not valid UTF-8.", "Convert it, then send it again.") from None
    if size > MESSAGE_BYTES:
        raise PairError(f"The message is over {MESSAGE_BYTES // MIB} MiB.", "Send it in smaller steps.")
    return message


def decode(line: bytes) -> list[Message | None]:
    """The messages on a line, with None for a damaged part.

    cursor-pair appends straight after what a killed sender left, so a line can hold the two fused.
    """
    if not line.strip():
        return []
    if whole := _parse(line):
        return [whole]
    first, *rest = line.rsplit(_OPENING, _FUSED)
    return [_parse(part) for part in (first, *(_OPENING + part for part in rest)) if part.strip()]


def _parse(raw: bytes) -> Message | None:
    line = raw.decode("utf-8-sig", "replace").strip()
    try:
        fields = json.loads(line)
    except (ValueError, RecursionError):
        return None
    return Message(line.replace("\r", " "), fields) if isinstance(fields, dict) and fields else None


def _whole(value: object) -> int:
    return int(value) if isinstance(value, int | float) and 0 < value < 2**53 and value % 1 == 0 else 0


def _escaped(match: re.Match[str]) -> str:
    return f"\\u{ord(match[0]):04x}"
