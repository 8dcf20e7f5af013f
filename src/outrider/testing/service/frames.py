"""Writes and parses server-sent events, in Cursor's form."""

import json
from collections.abc import Iterator
from typing import Any, NamedTuple


class Frame(NamedTuple):
    """One server-sent event."""

    id: str | None
    event: str | None
    data: Any  # Parsed JSON, else the text.


def encode(event: str, data: object, id: str | None = None) -> bytes:
    head = f"id: {id}\n" if id else ""
    return f"{head}event: {event}\ndata: {compact(data)}\n\n".encode(errors="backslashreplace")


def compact(data: object) -> str:
    return json.dumps(data, separators=(",", ":"), ensure_ascii=False)


def parse(stream: str) -> Iterator[Frame]:
    for block in stream.split("\n\n"):
        fields = {}
        for line in block.split("\n"):
            name, _, value = line.partition(": ")
            fields[name] = value
        if "data" in fields:
            yield Frame(fields.get("id"), fields.get("event"), json_or_text(fields["data"]))


def json_or_text(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text
