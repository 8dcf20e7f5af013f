"""A runtime's items as events that are safe to store: redacted, with fragments joined and edits as diffs."""

from collections.abc import Iterable
from typing import Any, TypeVar

import msgspec
from msgspec import structs

from outrider.core.diff.unified import fingerprint, unified, wording_fingerprint
from outrider.core.events import (
    CallOpened,
    Content,
    Edit,
    Event,
    FileDiff,
    Item,
    Lifecycle,
    Reasoning,
    kind_of,
)
from outrider.core.redaction import Redactor
from outrider.sessions.store.rows import Tail

E = TypeVar("E", bound=Event)
Scrubbed = tuple[Item, bytes | None]  # An item, with its JSON if it is an event.

_encode = msgspec.json.Encoder().encode
_STREAMED: dict[str, type[Content | Reasoning]] = {"content": Content, "reasoning": Reasoning}
_DEPTH = 64
# These tell of the stream, and not of the agent, so they can fall in the middle of a secret.
_WITHIN_TEXT = ("unrecognised", "connection", "retry", "compacted")


class EventRedactor:
    def __init__(self, redactor: Redactor, tail: Tail) -> None:
        self.redactor = redactor
        self.tail = tail
        self.masked = 0  # How often streamed text has had something hidden.

    def stream(self, items: Iterable[Item]) -> list[Scrubbed]:
        """What the agent sent. A secret can span any number of deltas, so the end may be held back."""
        out: list[Scrubbed] = []
        texts: list[str] = []
        streaming: type[Item] | None = None
        for item in items:
            if type(item) is streaming:
                texts.append(item.text)  # type: ignore[union-attr]
                continue
            if texts:
                out += self._release("".join(texts), last=_ends_text(item))
                texts, streaming = [], None
            if isinstance(item, Content | Reasoning):
                if (kind := kind_of(item)) != self.tail.kind:
                    out += self.finish()
                    self.tail = Tail(kind)
                texts, streaming = [item.text], type(item)
                continue
            if self.tail.kind and _ends_text(item):
                out += self.finish()
            out += self.whole(item)
        return out + self._release("".join(texts), last=False) if texts else out

    def finish(self) -> list[Scrubbed]:
        out = self._release("", last=True) if self.tail.text else []
        self.tail = Tail()
        return out

    def show_tail(self) -> list[Scrubbed]:
        """Let out what is held. If it does turn out to start a secret, the rest is still hidden."""
        tail = self.tail
        self.tail = structs.replace(tail, shown=len(tail.text))
        return self._text(tail.text[tail.shown :])

    def whole(self, item: Item) -> list[Scrubbed]:
        if isinstance(item, CallOpened):
            return [(item, None)]
        if not isinstance(item, Edit):
            return [self._event(item)]
        text = self.redactor.text
        edit = Edit(
            text(item.path),
            item.before and text(item.before),
            item.after and text(item.after),
            left=fingerprint(item.after),
            found=fingerprint(item.before),
            wording=wording_fingerprint(item.after),
        )
        change, diff = unified(edit.path, edit.before, edit.after)
        if item.is_private:
            # An empty text still says that the file was there.
            before, after = (None if side is None else "" for side in (edit.before, edit.after))
            edit, diff = structs.replace(edit, before=before, after=after, is_private=True), ""
        event = FileDiff(*change, diff)
        return [(edit, None), (event, _encode(event))] if item.before != item.after else []

    def _event(self, event: E) -> tuple[E, bytes]:
        body = _encode(event)
        nested = hasattr(event, "input") and body.count(b"{") + body.count(b"[") > _DEPTH
        if nested or self.redactor.suspect(body):
            event = msgspec.convert(
                self.redactor.value(_shallow(msgspec.json.decode(body), _DEPTH)), type(event)
            )
            body = _encode(event)
        return event, body

    def _release(self, more: str, *, last: bool) -> list[Scrubbed]:
        tail = self.tail
        raw = tail.text + more
        safe, held = (
            (self.redactor.text(raw, tail.before), "") if last else self.redactor.split(raw, tail.before)
        )
        used = raw[: len(raw) - len(held)]
        self.masked += safe != used
        self.tail = Tail(tail.kind, held, used[-1:] or tail.before, max(tail.shown - len(used), 0))
        shown = 0
        while shown < min(tail.shown, len(safe)) and safe[shown] == raw[shown]:
            shown += 1
        return self._text(safe[shown:])

    def _text(self, text: str) -> list[Scrubbed]:
        event = _STREAMED[self.tail.kind](text)
        return [(event, _encode(event))] if text else []


def _ends_text(item: Item) -> bool:
    return not (isinstance(item, Lifecycle) and item.event in _WITHIN_TEXT)


def _shallow(value: Any, depth: int) -> Any:
    """`value` with whatever lies deeper than `depth` left out, so that any reader can decode it."""
    if not isinstance(value, dict | list):
        return value
    if not depth:
        return "[nested too deeply]"
    if isinstance(value, list):
        return [_shallow(item, depth - 1) for item in value]
    return {key: _shallow(item, depth - 1) for key, item in value.items()}
