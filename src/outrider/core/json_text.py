"""Reads JSON that other programs write, which may be damaged or of an unexpected shape."""

import json
from typing import Any

import msgspec

_decode = msgspec.json.Decoder().decode
# Any whole number of this many digits fits in 64 bits.
_MOST_DIGITS = 18


def loads(data: bytes) -> Any:
    """Decode `data`, or raise ValueError.

    JavaScript writes half of a surrogate pair when it cuts a string, and tools print bytes that are not
    UTF-8. Each becomes U+FFFD, rather than costing the event that holds it.
    """
    try:
        try:
            return _decode(data)
        except ValueError:
            text = json.dumps(json.loads(data.decode(errors="replace")), ensure_ascii=False)
            return _decode(text.encode("utf-16", "surrogatepass").decode("utf-16", "replace"))
    except RecursionError:
        raise ValueError("JSON is nested too deeply") from None


def mapping(value: object) -> dict[str, Any]:
    """Return the value if it is an object, or else an empty one."""
    return value if isinstance(value, dict) else {}


def mappings(value: object) -> list[dict[str, Any]]:
    """Return the objects in a list, or none if the value is no list."""
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def string(value: object) -> str:
    """Return the value if it is text, or else empty text."""
    return value if isinstance(value, str) else ""


def number(value: object) -> int | None:
    """Return the value as a whole number, or None. Protobuf's JSON writes 64-bit numbers as strings."""
    if isinstance(value, str) and value.isdecimal() and len(value) <= _MOST_DIGITS:
        return int(value)
    if isinstance(value, int | float) and abs(value) < 10**_MOST_DIGITS:
        return int(value)
    return None
