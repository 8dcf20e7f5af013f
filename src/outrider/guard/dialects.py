"""The hook dialects that the guard speaks, and how to find the right one by an event's name."""

from __future__ import annotations

from outrider.guard import hook_events
from outrider.guard.cursor.dialect import CursorDialect

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping
    from typing import Any

    from outrider.guard.hook_dialect import HookDialect, HookPayload

# It also serves unknown events, and calls that met no hook are recorded in its words.
DEFAULT: HookDialect = CursorDialect()
_ALL = (DEFAULT,)

_DIALECT_OF = {event: dialect for dialect in _ALL for event in dialect.event_kinds}


def of_event(event: str) -> HookDialect:
    return _DIALECT_OF.get(event, DEFAULT)


def kind_of(event: str) -> str:
    """Return the event's kind, from `hook_events`."""
    return of_event(event).event_kinds.get(event, hook_events.UNKNOWN)


def events_of(*kinds: str) -> list[str]:
    """Return every dialect's names for these kinds of event."""
    return [event for event in _DIALECT_OF if kind_of(event) in kinds]


def event_for(kind: str) -> str:
    """Return the name under which rules and the record know an event of this kind that no hook reported."""
    return next(event for event, its_kind in DEFAULT.event_kinds.items() if its_kind == kind)


def stored_payload(stored: Mapping[str, Any]) -> HookPayload:
    """Read the payload of an entry from the record. That of an expired entry says nothing."""
    return of_event(stored["event"]).read(stored["payload"] or {})
