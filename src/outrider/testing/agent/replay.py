"""Plays a recording of stream-json."""

import json
import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from outrider.testing.agent.failures import Failed, Failure
from outrider.testing.agent.invocation import STDOUT, write
from outrider.testing.agent.print_output import Json, PrintOutput
from outrider.testing.script import delete, edit
from outrider.testing.workspace import perform

_CHUNK_BYTES = 1 << 20
_FILE_TEXT = ("content", "streamContent", "fileText", "beforeFullFileContent", "afterFullFileContent")


def copy(path: str, output: PrintOutput) -> None:
    """Send a recording byte for byte."""
    output.opened = True
    output.finished = True
    with open(path, "rb") as file:
        while chunk := file.read(_CHUNK_BYTES):
            write(STDOUT, chunk)


def replay(path: str, output: PrintOutput, root: Path) -> None:
    """Send a recording as if it were made in `root`, and carry out its edits.

    An excerpt gets a beginning and an end. Where there is no result, the closing text goes to stderr.
    """
    lines = [_event(line) for line in Path(path).read_bytes().splitlines()]
    events = [line for line in lines if isinstance(line, dict)]
    has_result = any(event.get("type") == "result" for event in events)
    error_text = "" if has_result else _pop_closing_text(lines)
    move = _mover(_recorded_root(events), root)
    was_open = output.opened
    if any(map(_is_init, events)):
        output.opened = True
    output.open()
    output.end_segment()
    for line in lines:
        if isinstance(line, bytes):
            write(STDOUT, line + b"\n")
            continue
        if was_open and (_is_init(line) or line.get("type") == "user"):
            continue
        event = _moved(line, move) if line.get("type") in ("system", "tool_call") else line
        _apply(event, root)
        if "session_id" in event:
            event["session_id"] = output.chat
        output.send(event)
    if error_text:
        raise Failed(Failure(error_text))


def _pop_closing_text(lines: list[Json | bytes]) -> str:
    """Remove the lines after the last event, and return their text."""
    closing: list[bytes] = []
    while lines and isinstance(lines[-1], bytes):
        closing.insert(0, lines[-1])
        lines.pop()
    return b"\n".join(closing).decode(errors="replace").strip()


def _event(line: bytes) -> Json | bytes:
    try:
        event = json.loads(line)
    except ValueError:
        return line
    return event if isinstance(event, dict) else line


def _is_init(event: Json) -> bool:
    return event.get("subtype") == "init"


def _calls(event: Json) -> Iterator[tuple[str, Json]]:
    """Yield the name and the body of the event's tool call, if it has one."""
    wrapper = event.get("tool_call")
    if isinstance(wrapper, dict):
        yield from ((key, body) for key, body in wrapper.items() if key.endswith("ToolCall"))


def _recorded_root(events: list[Json]) -> str | None:
    """Return the folder in which the recording was made. For an excerpt, it is guessed from the calls' paths."""
    if cwd := next((event.get("cwd") for event in events if _is_init(event)), None):
        return str(cwd)
    paths: set[str] = set()
    for event in events:
        for _, body in _calls(event):
            args = body.get("args") or {}
            path = args.get("path") or args.get("targetDirectory", "")
            if path.startswith("/"):
                paths.add(path)
    if not paths:
        return None
    if len(paths) == 1:
        return os.path.dirname(paths.pop())
    return os.path.commonpath(list(paths))


def _mover(recorded: str | None, root: Path) -> Callable[[str], str]:
    """Return a function that replaces the recorded folder with `root` in a text."""
    if recorded is None or recorded == "/":
        return str
    # The folder, as a whole path or after the `a/` and `b/` of a diff's header.
    pattern = re.compile(rf"(?<![\w.-]){re.escape(recorded)}(?![\w.-])")
    return lambda text: pattern.sub(lambda _: str(root), text)


def _moved(value: Any, move: Callable[[str], str]) -> Any:
    """Apply `move` to every text in `value`, except the content of files."""
    if isinstance(value, dict):
        return {move(key): item if key in _FILE_TEXT else _moved(item, move) for key, item in value.items()}
    if isinstance(value, list):
        return [_moved(item, move) for item in value]
    return move(value) if isinstance(value, str) else value


def _apply(event: Json, root: Path) -> None:
    """Carry out the edit or the delete that an event reports."""
    for key, body in _calls(event):
        success = (body.get("result") or {}).get("success")
        if success is None:
            continue
        fields = (body.get("args") or {}) | success
        path = (root / fields.get("path", "")).resolve()
        text = fields.get("afterFullFileContent", fields.get("fileText"))
        # A recording may name any file of the machine that made it.
        if not path.is_relative_to(root.resolve()):
            continue
        if key == "deleteToolCall":
            perform(delete(path), root)
        elif key in ("editToolCall", "writeToolCall") and text is not None:
            perform(edit(path, text), root)
