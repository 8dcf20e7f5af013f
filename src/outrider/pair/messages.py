"""Encoding and decoding messages, each of which is a line of JSON. No I/O."""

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
_MESSAGE_START = b'{"seq":'
_MOST_FUSED = 64  # Messages on one line.
# What JSON leaves raw, yet a terminal would obey or a reader would take for the end of a line.
_UNSAFE_TO_PRINT = "[\x7f-\x9f\u2028-\u202e\u2066-\u2069]"


class PairMessage:
    """One message. `line` is its JSON, safe to print. A field that is absent or mistyped is empty, or 0."""

    def __init__(self, line: str, fields: dict[str, Any]) -> None:
        if line.isascii():  # This is much faster than the pattern.
            self.line = line.replace("\x7f", "\\u007f")
        else:
            self.line = re.sub(_UNSAFE_TO_PRINT, _escaped, line)
        self.seq = _sequence_number(fields.get("seq"))
        self.ref = _sequence_number(fields.get("ref"))  # The `seq` of the message that this one answers.
        self.ts = _text(fields.get("ts"))
        self.type = _text(fields.get("type"))
        self.text = _text(fields.get("text"))
        self.patch = _text(fields.get("patch"))


def encode(fields: dict[str, Any]) -> PairMessage:
    """The message with those of these fields that are not None."""
    present = {key: value for key, value in fields.items() if value is not None}
    message = PairMessage(json.dumps(present, ensure_ascii=False, separators=(",", ":")), present)
    try:
        size = len(message.line.encode())
    except UnicodeEncodeError:
        raise PairError("The message is not valid UTF-8.", "Convert it, then send it again.") from None
    if size > MESSAGE_BYTES:
        raise PairError(f"The message is over {MESSAGE_BYTES // MIB} MiB.", "Send it in smaller steps.")
    return message


def decode(line: bytes) -> list[PairMessage | None]:
    """The messages on a line, with None for a damaged part.

    cursor-pair appends straight after what a killed sender left, so a line can hold the two fused.
    """
    if not line.strip():
        return []
    if whole := _parse(line):
        return [whole]
    first, *rest = line.rsplit(_MESSAGE_START, _MOST_FUSED)
    parts = [first, *(_MESSAGE_START + part for part in rest)]
    return [_parse(part) for part in parts if part.strip()]


def _parse(raw: bytes) -> PairMessage | None:
    line = raw.decode("utf-8-sig", "replace").strip()
    try:
        fields = json.loads(line)
    except (ValueError, RecursionError):
        return None
    return PairMessage(line.replace("\r", " "), fields) if isinstance(fields, dict) and fields else None


def _sequence_number(value: object) -> int:
    """The value if it is a whole number above 0 that JavaScript holds exactly, else 0."""
    if isinstance(value, int | float) and 0 < value < 2**53 and value % 1 == 0:
        return int(value)
    return 0


def _text(value: object) -> str:
    return value if isinstance(value, str) else ""


def _escaped(match: re.Match[str]) -> str:
    return f"\\u{ord(match[0]):04x}"
