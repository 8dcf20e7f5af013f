"""Turns a runtime's items into events that are safe to store: redacted, with fragments joined and edits as diffs."""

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
# An item, with its JSON if it is an event. There is one for every event, so it is a plain tuple for speed.
Redacted = tuple[Item, bytes | None]

_encode = msgspec.json.Encoder().encode
_STREAMED: dict[str, type[Content | Reasoning]] = {"content": Content, "reasoning": Reasoning}
_MAX_DEPTH = 64
# These tell of the stream, and not of the agent, so they can fall in the middle of a secret.
_WITHIN_TEXT = ("unrecognised", "connection", "retry", "compacted")


class EventRedactor:
    """Redacts one run's items in their order. No I/O."""

    def __init__(self, redactor: Redactor, tail: Tail) -> None:
        self.redactor = redactor
        self.tail = tail
        self.times_masked = 0  # How often streamed text has had something hidden.

    def stream(self, items: Iterable[Item], *, with_fingerprints: bool = True) -> list[Redacted]:
        """Redact what the agent sent. A secret can span any number of fragments, so the end may be held back."""
        out: list[Redacted] = []
        fragments: list[str] = []
        fragment_type: type[Item] | None = None
        for item in items:
            if type(item) is fragment_type:
                fragments.append(item.text)  # type: ignore[union-attr]
                continue
            if fragments:
                out += self._release("".join(fragments), is_last=_ends_text(item))
                fragments = []
                fragment_type = None
            if isinstance(item, (Content, Reasoning)):
                kind = kind_of(item)
                if kind != self.tail.kind:
                    out += self.finish()
                    self.tail = Tail(kind)
                fragments = [item.text]
                fragment_type = type(item)
                continue
            if self.tail.kind and _ends_text(item):
                out += self.finish()
            out += self.whole(item, with_fingerprints=with_fingerprints)
        if fragments:
            out += self._release("".join(fragments), is_last=False)
        return out

    def finish(self) -> list[Redacted]:
        """Let out what is held, now that no more of that text can come."""
        out = self._release("", is_last=True) if self.tail.text else []
        self.tail = Tail()
        return out

    def show_tail(self) -> list[Redacted]:
        """Let out what is held. If it does turn out to start a secret, the rest is still hidden."""
        tail = self.tail
        self.tail = structs.replace(tail, shown=len(tail.text))
        return self._text_event(tail.text[tail.shown :])

    def whole(self, item: Item, *, with_fingerprints: bool = True) -> list[Redacted]:
        """Redact an item that is not a fragment. Only a run that has snapshots needs its edits' fingerprints."""
        if isinstance(item, CallOpened):
            return [(item, None)]
        if isinstance(item, Edit):
            return self._edit(item, with_fingerprints)
        return [self._event(item)]

    def _edit(self, edit: Edit, with_fingerprints: bool) -> list[Redacted]:
        if edit.before == edit.after:
            return []
        path = self.redactor.text(edit.path)
        if edit.is_private:
            # Only its lines are counted. An empty text still says that the file was there.
            change, _ = unified(path, edit.before, edit.after)
            diff = ""
            before = None if edit.before is None else ""
            after = None if edit.after is None else ""
        else:
            before = self.redactor.text(edit.before) if edit.before else edit.before
            after = self.redactor.text(edit.after) if edit.after else edit.after
            change, diff = unified(path, before, after)
        redacted = Edit(path, before, after, is_private=edit.is_private)
        if with_fingerprints:
            redacted = structs.replace(
                redacted,
                before_fingerprint=fingerprint(edit.before),
                after_fingerprint=fingerprint(edit.after),
                wording_fingerprint=wording_fingerprint(edit.after),
            )
        event = FileDiff(*change, diff)
        return [(redacted, None), (event, _encode(event))]

    def _event(self, event: E) -> tuple[E, bytes]:
        body = _encode(event)
        may_be_too_deep = hasattr(event, "input") and body.count(b"{") + body.count(b"[") > _MAX_DEPTH
        if may_be_too_deep or self.redactor.suspect(body):
            fields = _cut_at_depth(msgspec.json.decode(body), _MAX_DEPTH)
            event = msgspec.convert(self.redactor.value(fields), type(event))
            body = _encode(event)
        return event, body

    def _release(self, more: str, *, is_last: bool) -> list[Redacted]:
        """Add `more` to the held text, and let out as much as cannot be the start of a secret."""
        tail = self.tail
        raw = tail.text + more
        if is_last:
            safe = self.redactor.text(raw, tail.before)
            held = ""
        else:
            safe, held = self.redactor.split(raw, tail.before)
        released = raw[: len(raw) - len(held)]
        if safe != released:
            self.times_masked += 1
        last_character = released[-1:] or tail.before
        self.tail = Tail(tail.kind, held, last_character, max(tail.shown - len(released), 0))
        # What `show_tail` let out is not repeated, as far as redaction has left it the same.
        repeated = 0
        while repeated < min(tail.shown, len(safe)) and safe[repeated] == raw[repeated]:
            repeated += 1
        return self._text_event(safe[repeated:])

    def _text_event(self, text: str) -> list[Redacted]:
        if not text:
            return []
        event = _STREAMED[self.tail.kind](text)
        return [(event, _encode(event))]


def _ends_text(item: Item) -> bool:
    return not (isinstance(item, Lifecycle) and item.event in _WITHIN_TEXT)


def _cut_at_depth(value: Any, depth: int) -> Any:
    """Leave out of `value` whatever lies deeper than `depth`, so that any reader can decode it."""
    if not isinstance(value, dict | list):
        return value
    if depth == 0:
        return "[nested too deeply]"
    if isinstance(value, list):
        return [_cut_at_depth(item, depth - 1) for item in value]
    return {key: _cut_at_depth(item, depth - 1) for key, item in value.items()}
