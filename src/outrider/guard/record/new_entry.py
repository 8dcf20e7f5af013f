"""An entry before it has its place in the chain: named, cut to size and redacted. No I/O."""

from __future__ import annotations

import marshal
import os
import time
from functools import lru_cache

from outrider.core import limits
from outrider.core.redaction import REDACTED, Redactor
from outrider.core.wording import one_line
from outrider.guard.cursor.payloads import decode
from outrider.guard.entry import Entry, clean
from outrider.guard.record import chain

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping
    from typing import Any

    from outrider.guard.policy.verdict import Verdict
    from outrider.guard.secrets.withholding import Withholding

    Payload = bytes | Mapping[str, object]

_ID_CHARS = 16
_SMALL_CHARS = 16_384
_TITLE_CHARS = 200
_MESSAGES = ("prompt", "text", "command")
# Redaction sees this far past a cut, so that the cut leaves no half of a secret.
_MARGIN_CHARS = 8192
_TITLE_KEYS = ("prompt", "text", "task", "error_message", "reason", "status", "trigger")


class NewEntry:
    def __init__(self, head: dict[str, Any], title: str, body: bytes, call: bool = False) -> None:
        self.id: str = head["id"]
        self.head = head
        self.title = title
        self.body = body
        self.call = call  # Whether its sender gave the call an id.


def entry_id(payload: Payload, entry: Entry) -> str:
    """The same for the same delivery, in any process and whatever the verdict."""
    return _id(_fields(payload), entry)


def of_call(
    payload: Payload,
    entry: Entry,
    verdict: Verdict | None = None,
    *,
    secrets: Iterable[str] = (),
    private: Withholding | None = None,
    source: str = "hook",
    run: str = "",
    notes: Mapping[str, object] | None = None,
    ts: float | None = None,
) -> NewEntry:
    """`source` is hook, acp, check or stream. `verdict` is None for what was not judged.

    `notes` are kept beside the payload. `ts` is when the hook began, if that was not just now.
    `private` takes out the content of a file that holds secrets.
    """
    fields = _fields(payload)
    name = _id(fields, entry)
    if private:
        fields, entry = private.payload(fields), private.entry()
    if verdict and verdict.stops and (entry.tool == "Read" or "Read" in entry.event):
        fields = {key: value for key, value in fields.items() if key != "content"}
    version = clean(fields.get("cursor_version"))
    head = {
        "source": source,
        "event": entry.event,
        "conversation": entry.conversation,
        "run": run,
        "workspace": entry.workspace,
        "model": entry.model,
        "cursor_version": version,
        "surface": surface(version),
        "tool": entry.tool,
        "verdict": verdict.action if verdict else "",
        "rule": verdict.rule if verdict else "",
    }
    body: dict[str, object] = {"payload": fields}
    if verdict:
        unseen = {"effects": entry.effects, "roots": entry.roots, "user_home": entry.user_home}
        body |= {"entry": {**entry.fields(), **unseen, "flaw": entry.flaw}, "verdict": verdict.fields()}
    if notes:
        body["notes"] = dict(notes)
    draft = _draft(name, ts, head, _title(fields, entry), body, secrets)
    draft.call = bool(entry.call_id)
    return draft


def of_act(
    event: str, about: str, details: Mapping[str, object], head: dict[str, str], secrets: Iterable[str]
) -> NewEntry:
    title = ", ".join(f"{key}: {value}" for key, value in details.items() if value not in ("", None))
    head = {**head, "source": "act", "event": event, "about": about}
    return _draft(os.urandom(_ID_CHARS // 2).hex(), None, head, title, {"payload": dict(details)}, secrets)


def is_small(payload: Payload) -> bool:
    """Whether it is sure to be drafted in a moment. Finding out is as quick, however large it is."""
    room, left = _SMALL_CHARS, list[object]([payload])
    while left and room > 0:
        value = left.pop()
        if isinstance(value, str | bytes):
            room -= len(value)
        elif isinstance(value, dict | list) and (room := room - 16 * len(value)) > 0:
            left += [*value, *value.values()] if isinstance(value, dict) else value
    return room > 0


def surface(cursor_version: str) -> str:
    """No payload says what sent it, but the CLI's versions are dates, and the SDK's is always the same."""
    major = cursor_version.partition(".")[0]
    if not major.isdigit():
        return ""
    return "cli" if len(major) == 4 else "sdk" if cursor_version == "1.0.0" else "app"


def _fields(payload: Payload) -> dict[str, object]:
    if not isinstance(payload, bytes):
        return dict(payload)
    try:
        return decode(payload)
    except ValueError:
        # It could be a file whose read was refused.
        return {"unreadable_bytes": len(payload), "hash": chain.digest(payload)}


def _id(fields: dict[str, object], entry: Entry) -> str:
    known = (entry.event, entry.conversation, entry.call_id, entry.workspace)
    try:
        # Ten times as fast as JSON. Up to version 2, equal values give equal bytes.
        data = marshal.dumps((known, fields), 2)  # type: ignore[arg-type, unused-ignore]
    except ValueError:
        data = chain.encode((known, _cut(fields, _redactor(frozenset())))).encode()
    if len(data) > limits.RECORD_MESSAGE_CHARS:
        from hashlib import sha256  # Slow to load, but processors have instructions for it.

        data = sha256(data).digest()
    return chain.digest(data)[:_ID_CHARS]


def _title(fields: Mapping[str, object], entry: Entry) -> str:
    mcp = "/".join(filter(None, (entry.mcp_server, entry.mcp_tool)))
    paths = entry.writes or entry.deletes or entry.reads
    subject = entry.command or mcp or (paths[0] if paths else entry.url)
    return subject or next((text for key in _TITLE_KEYS if (text := clean(fields.get(key)))), entry.flaw)


def _draft(
    name: str,
    ts: float | None,
    head: dict[str, str],
    title: str,
    body: dict[str, object],
    secrets: Iterable[str],
) -> NewEntry:
    redactor = _redactor(frozenset(secrets))
    texts = [text[:_MARGIN_CHARS] for text in (title, *head.values())]
    if redactor.suspect(chain.encode(texts).encode()):
        texts = redactor.value(texts)
    kept = _cut(body, redactor)
    encoded = chain.encode(kept).encode()
    if redactor.suspect(encoded):
        _hide_labelled(kept, redactor)
        encoded = chain.encode(redactor.value(kept)).encode()
    title = clean(one_line(texts[0], _TITLE_CHARS))
    whole: dict[str, Any] = dict.fromkeys(chain.FIELDS[1:], "")
    whole |= {key: clean(text[: limits.PATH_CHARS]) for key, text in zip(head, texts[1:], strict=True)}
    whole |= {
        "id": name,
        "ts_ms": int((ts or time.time()) * 1000),
        "body_hash": chain.body_hash(title, encoded),
    }
    return NewEntry(whole, title, encoded)


def _hide_labelled(body: Any, redactor: Redactor) -> None:
    """Some secrets are known only by the word before them, which is another argument."""
    for command in body.get("entry", {}).get("commands", ()):
        line = " ".join(command["args"])
        if (redacted := redactor.text(line)) != line:
            shown = set(redacted.split(" "))
            command["args"] = [
                arg if shown.issuperset(redactor.text(arg).split(" ")) else REDACTED
                for arg in command["args"]
            ]


@lru_cache(maxsize=64)
def _redactor(secrets: frozenset[str]) -> Redactor:
    return Redactor(secrets)


def _cut(value: object, redactor: Redactor, key: object = "", depth: int = 0) -> object:
    if isinstance(value, str):
        most = limits.RECORD_MESSAGE_CHARS if key in _MESSAGES and depth < 4 else limits.RECORD_OUTPUT_CHARS
        return value if len(value) <= most else _ends(value, most // 2, redactor)
    if isinstance(value, dict | list | tuple):
        if depth > limits.RECORD_NESTING:
            return "[nested too deeply]"
        if isinstance(value, dict):
            return {str(name): _cut(item, redactor, name, depth + 1) for name, item in value.items()}
        return [_cut(item, redactor, "", depth + 1) for item in value]
    # JSON has no NaN and no infinity, though Python reads and writes both.
    return None if isinstance(value, float) and value - value != 0 else value


def _ends(text: str, half: int, redactor: Redactor) -> str:
    start, end = text[:half], text[-half:]
    # What is kept is redacted later, with the rest. Only a secret that a cut would halve needs that now.
    near = (text[max(cut - 3 * _MARGIN_CHARS, 0) : cut + _MARGIN_CHARS] for cut in (half, len(text) - half))
    if any(redactor.suspect(piece.encode(errors="surrogatepass")) for piece in near):
        start = redactor.text(text[: half + _MARGIN_CHARS])[:-_MARGIN_CHARS]
        end = redactor.text(text[-half - _MARGIN_CHARS :])[_MARGIN_CHARS:]
    return f"{start}\n[{len(text) - 2 * half:,} characters left out]\n{end}"
