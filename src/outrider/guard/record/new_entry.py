"""Prepares an entry for the chain: gives it an id, cuts it to size and redacts it. No I/O."""

from __future__ import annotations

import marshal
import os
import time
from functools import lru_cache

from outrider.core import limits
from outrider.core.redaction import REDACTED, Redactor
from outrider.core.wording import one_line
from outrider.guard import dialects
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
_ITEM_CHARS = 16  # What an item of a list or an object counts as.
# Texts under these keys, near the top of a body, may be longer than output may.
_MESSAGE_KEYS = ("prompt", "text", "command")
_MESSAGE_DEPTH = 3
# Redaction sees this far past a cut, so that the cut leaves no half of a secret.
_MARGIN_CHARS = 8192


class NewEntry:
    """`head` has the columns of the table `entries`, less the seq and the hash."""

    def __init__(self, head: dict[str, Any], title: str, body: bytes, has_call_id: bool = False) -> None:
        self.id: str = head["id"]
        self.head = head
        self.title = title
        self.body = body
        self.has_call_id = has_call_id


def entry_id(payload: Payload, entry: Entry) -> str:
    """Return an id that is the same for the same delivery, in any process and whatever the verdict."""
    return _id(_fields(payload, entry), entry)


def of_call(
    payload: Payload,
    entry: Entry,
    verdict: Verdict | None = None,
    *,
    secrets: Iterable[str] = (),
    withholding: Withholding | None = None,
    source: str = "hook",
    run: str = "",
    notes: Mapping[str, object] | None = None,
    ts: float | None = None,
) -> NewEntry:
    """Prepare the entry of a call or an event. `verdict` is None for what was not judged.

    `source` is hook, acp, check or stream. `notes` are stored beside the payload.
    `ts` is when the hook began, if that was not just now. `withholding` takes out private files' content.
    """
    dialect = dialects.of_event(entry.event)
    fields = _fields(payload, entry)
    name = _id(fields, entry)
    if withholding:
        fields = dialect.read(fields).without_private_text(withholding)
        entry = withholding.entry()
    if verdict and verdict.stops:
        fields = dialect.without_read_content(entry, fields)
    storable = dialect.read(fields)
    head = {
        "source": source,
        "event": entry.event,
        "conversation": entry.conversation,
        "run": run,
        "workspace": entry.workspace,
        "model": entry.model,
        "cursor_version": storable.version(),
        "surface": storable.surface(),
        "tool": entry.tool,
        "verdict": verdict.action if verdict else "",
        "rule": verdict.rule if verdict else "",
    }
    body: dict[str, object] = {"payload": fields}
    if verdict:
        body["entry"] = _replayable_fields(entry)
        body["verdict"] = verdict.fields()
    if notes:
        body["notes"] = dict(notes)
    title = _subject(entry) or storable.title() or entry.flaw
    new = _prepare(name, ts or time.time(), head, title, body, secrets)
    new.has_call_id = bool(entry.call_id)
    return new


def of_act(
    event: str, about: str, details: Mapping[str, object], head: dict[str, str], secrets: Iterable[str]
) -> NewEntry:
    """Prepare the entry of an approval, an exception, a lock or the like."""
    title = ", ".join(f"{key}: {value}" for key, value in details.items() if value not in ("", None))
    head = {**head, "source": "act", "event": event, "about": about}
    name = os.urandom(_ID_CHARS // 2).hex()
    return _prepare(name, time.time(), head, title, {"payload": dict(details)}, secrets)


def is_small(payload: Payload) -> bool:
    """Whether its entry is sure to be prepared in a moment. Finding out is as quick, however large it is."""
    room = _SMALL_CHARS
    unmeasured: list[object] = [payload]
    while unmeasured and room > 0:
        value = unmeasured.pop()
        if isinstance(value, str | bytes):
            room -= len(value)
        elif isinstance(value, dict | list):
            room -= _ITEM_CHARS * len(value)
            if room > 0:
                unmeasured += [*value, *value.values()] if isinstance(value, dict) else value
    return room > 0


def _replayable_fields(entry: Entry) -> dict[str, object]:
    """Return what rules see, and what else a policy needs to judge the call again."""
    return {
        **entry.fields(),
        "effects": entry.effects,
        "roots": entry.roots,
        "user_home": entry.user_home,
        "flaw": entry.flaw,
        "is_contained": entry.is_contained,
    }


def _fields(payload: Payload, entry: Entry) -> dict[str, object]:
    if not isinstance(payload, bytes):
        return dict(payload)
    try:
        return dialects.of_event(entry.event).decode(payload)
    except ValueError:
        # It could be a file whose read was refused.
        return {"unreadable_bytes": len(payload), "hash": chain.digest(payload)}


def _id(fields: dict[str, object], entry: Entry) -> str:
    known = (entry.event, entry.conversation, entry.call_id, entry.workspace)
    try:
        # Ten times as fast as JSON. Up to version 2, equal values give equal bytes.
        data = marshal.dumps((known, fields), 2)  # type: ignore[arg-type, unused-ignore]
    except ValueError:
        data = chain.encode((known, _cut(fields, cached_redactor(frozenset())))).encode()
    if len(data) > limits.RECORD_MESSAGE_CHARS:
        from hashlib import sha256  # Slow to load, but processors have instructions for it.

        data = sha256(data).digest()
    return chain.digest(data)[:_ID_CHARS]


def _subject(entry: Entry) -> str:
    """Return the command, the MCP tool, the file or the address that a call is about."""
    mcp_tool = "/".join(filter(None, (entry.mcp_server, entry.mcp_tool)))
    paths = entry.writes or entry.deletes or entry.reads
    return entry.command or mcp_tool or (paths[0] if paths else entry.url)


def _prepare(
    name: str,
    ts: float,
    head: dict[str, str],
    title: str,
    body: dict[str, object],
    secrets: Iterable[str],
) -> NewEntry:
    """Cut and redact an entry's parts, and hash its body."""
    redactor = cached_redactor(frozenset(secrets))
    texts = [text[:_MARGIN_CHARS] for text in (title, *head.values())]
    if redactor.suspect(chain.encode(texts).encode()):
        texts = redactor.value(texts)
    title, *head_texts = texts
    title = clean(one_line(title, _TITLE_CHARS))

    short_body = _cut(body, redactor)
    encoded = chain.encode(short_body).encode()
    if redactor.suspect(encoded):
        _redact_arguments(short_body, redactor)
        encoded = chain.encode(redactor.value(short_body)).encode()

    columns: dict[str, Any] = dict.fromkeys(chain.FIELDS[1:], "")
    for column, text in zip(head, head_texts, strict=True):
        columns[column] = clean(text[: limits.PATH_CHARS])
    columns["id"] = name
    columns["ts_ms"] = int(ts * 1000)
    columns["body_hash"] = chain.body_hash(title, encoded)
    return NewEntry(columns, title, encoded)


def _redact_arguments(body: Any, redactor: Redactor) -> None:
    """Redact the secrets that are known only by the word before them, which is another argument."""
    for command in body.get("entry", {}).get("commands", ()):
        joined = " ".join(command["args"])
        redacted = redactor.text(joined)
        if redacted == joined:
            continue
        shown_words = set(redacted.split(" "))
        command["args"] = [
            argument if shown_words.issuperset(redactor.text(argument).split(" ")) else REDACTED
            for argument in command["args"]
        ]


@lru_cache(maxsize=64)
def cached_redactor(secrets: frozenset[str]) -> Redactor:
    return Redactor(secrets)


def _cut(value: object, redactor: Redactor, key: object = "", depth: int = 0) -> object:
    """Return `value` within the record's limits on length and nesting."""
    if isinstance(value, str):
        is_message = key in _MESSAGE_KEYS and depth <= _MESSAGE_DEPTH
        most = limits.RECORD_MESSAGE_CHARS if is_message else limits.RECORD_OUTPUT_CHARS
        return value if len(value) <= most else _without_middle(value, most // 2, redactor)
    if isinstance(value, dict | list | tuple):
        if depth > limits.RECORD_NESTING:
            return "[nested too deeply]"
        if isinstance(value, dict):
            return {str(name): _cut(item, redactor, name, depth + 1) for name, item in value.items()}
        return [_cut(item, redactor, "", depth + 1) for item in value]
    # JSON has no NaN and no infinity, though Python reads and writes both. Only for those is this not zero.
    if isinstance(value, float) and value - value != 0:
        return None
    return value


def _without_middle(text: str, half: int, redactor: Redactor) -> str:
    """Return the first and the last `half` characters, with a note between them."""
    start = text[:half]
    end = text[-half:]
    # What is left is redacted later, with the rest. Only a secret that a cut would halve needs that now.
    cuts = (half, len(text) - half)
    near_cuts = (text[max(cut - 3 * _MARGIN_CHARS, 0) : cut + _MARGIN_CHARS] for cut in cuts)
    if any(redactor.suspect(piece.encode(errors="surrogatepass")) for piece in near_cuts):
        start = redactor.text(text[: half + _MARGIN_CHARS])[:-_MARGIN_CHARS]
        end = redactor.text(text[-half - _MARGIN_CHARS :])[_MARGIN_CHARS:]
    return f"{start}\n[{len(text) - 2 * half:,} characters left out]\n{end}"
