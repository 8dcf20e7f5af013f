"""JSON as other programs write it."""

import json
from typing import Any

import msgspec

_decode = msgspec.json.Decoder().decode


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
    return value if isinstance(value, dict) else {}


def mappings(value: object) -> list[dict[str, Any]]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def string(value: object) -> str:
    return value if isinstance(value, str) else ""


def number(value: object) -> int | None:
    """A whole number; protobuf's JSON writes the 64-bit ones as strings."""
    if isinstance(value, str):
        return int(value) if value.isdecimal() and len(value) < 19 else None
    return int(value) if isinstance(value, int | float) and abs(value) < 1e18 else None
