"""Reads a timeline's events, in one shape, from a session or from an editor's chat in the guard's record."""

import time
from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple, Protocol

from outrider.core import replies
from outrider.core.errors import UnknownEntry
from outrider.frontends.console.context import ConsoleContext
from outrider.guard import dialects, hook_events
from outrider.guard.record import conversations, reading
from outrider.guard.record.store import Record

EDITOR_PREFIX = "editor-"  # Before a conversation's id, in the page's addresses.
PAGE_EVENTS = 80

_RESULTS = {hook_events.TOOL_RESULT: "ok", hook_events.TOOL_FAILURE: "failed"}
_WITHOUT_IDS = ("Shell", "Read", "Write")  # Their gate, or their report, is not always told the call's id.

# A session's stored event, or one that is made of an entry of the record, with only the fields that are shown.
Event = dict[str, Any]


class ListedChat(replies.EditorChat):
    """A chat from the editor, with the id that it has in the page's addresses."""

    updated: float


class EventPage(NamedTuple):
    """Consecutive events of a timeline."""

    events: list[Event]
    next: int  # The seq to read on from.
    more: bool  # Whether there is more in the direction read.


class TimelineSource(Protocol):
    """Where one timeline's events come from."""

    async def overview(self) -> replies.SessionPage | ListedChat:
        """Say how the session or the chat stands."""

    async def earlier(self, before: int | None) -> EventPage:
        """Read the page that ends just before that seq, or the last page."""

    async def later(self, start: int, limit: int = PAGE_EVENTS) -> EventPage:
        """Read the page that begins at that seq."""

    async def wait(self, start: int) -> None:
        """Return once there may be an event with that seq."""


def source_for(context: ConsoleContext, name: str) -> TimelineSource:
    """Return the source for the id in a page's address."""
    if name.startswith(EDITOR_PREFIX):
        return _EditorChatSource(context, name.removeprefix(EDITOR_PREFIX))
    return _SessionSource(context, name)


def listed_chat(chat: replies.EditorChat) -> ListedChat:
    updated = round(time.time() - (chat.last_activity_s or 0), 1)
    return ListedChat.of(chat | {"id": EDITOR_PREFIX + chat.id, "updated": updated})


class _SessionSource:
    def __init__(self, context: ConsoleContext, name: str) -> None:
        self._context = context
        self._name = name

    async def overview(self) -> replies.SessionPage:
        return replies.SessionPage.of(await self._context.call_daemon("console.session", session=self._name))

    async def earlier(self, before: int | None) -> EventPage:
        page = replies.EventRange.of(
            await self._context.call_daemon(
                "console.earlier", session=self._name, before=before, limit=PAGE_EVENTS
            )
        )
        return EventPage(list(page.events), page.next, page.previous is not None)

    async def later(self, start: int, limit: int = PAGE_EVENTS) -> EventPage:
        page = await self._read_page(offset=start, limit=limit, whole=True)
        return EventPage(list(page.events), page.next, page.next < page.total)

    async def wait(self, start: int) -> None:
        change = self._context.next_change()
        params = {"offset": start, "limit": 1, "wait_s": 30}
        page = await self._read_page(**params)
        if page.waiting and not page.events:
            page = await self._read_page(**params, waiting=page.waiting)
        if not (page.events or page.live):
            await change

    async def _read_page(self, **params: object) -> replies.Page:
        return replies.Page.of(
            await self._context.call_daemon("reading.events", session=self._name, **params)
        )


class _EditorChatSource:
    def __init__(self, context: ConsoleContext, name: str) -> None:
        self._context = context
        self._name = name

    async def overview(self) -> ListedChat:
        return listed_chat(
            await self._context.with_record(lambda record: conversations.find(record, self._name))
        )

    async def earlier(self, before: int | None) -> EventPage:
        def read(record: Record) -> EventPage:
            newest_first = reading.log(record, conversation=self._name, before=before, limit=PAGE_EVENTS + 1)
            shown = newest_first[:PAGE_EVENTS]
            start = shown[-1]["seq"] if shown else 0
            page = self._read(record, start, len(shown))
            return page._replace(more=len(newest_first) > len(shown))

        return await self._context.with_record(read)

    async def later(self, start: int, limit: int = PAGE_EVENTS) -> EventPage:
        return await self._context.with_record(lambda record: self._read(record, start, limit))

    async def wait(self, start: int) -> None:
        await self._context.next_change()

    def _read(self, record: Record, start: int, limit: int) -> EventPage:
        found = list(islice(conversations.timeline(record, self._name, start - 1), limit + 1))
        entries = found[:limit]
        events = [
            {"seq": entry["seq"], "ts": entry["ts"], "run": "", **event}
            for entry in entries
            for event in _events_of(entry)
        ]
        next_seq = entries[-1]["seq"] + 1 if entries else start
        return EventPage(events, next_seq, more=len(found) > limit)


def _events_of(entry: dict[str, Any]) -> Iterator[Event]:
    """Yield the events that a session would have for one entry of the record."""
    kind = entry["kind"]
    text = entry["text"]
    event_kind = dialects.kind_of(entry["event"])
    payload = dialects.stored_payload(entry)
    call = payload.call_id() or entry["id"]
    if entry["tool"] in _WITHOUT_IDS and entry["call"]:
        call = f"entry-{entry['call']}"
    if kind in ("prompt", "content", "reasoning"):
        placeholder = "*(expired)*" if entry["expired"] else ""
        yield {"kind": kind, "text": text or placeholder, "whole": True}
    elif kind == "tool_use":
        if not entry["again"]:
            tool = (entry["tool"] or "call").lower()
            title = text.removeprefix(f"{entry['workspace']}/")
            yield {"kind": kind, "id": call, "tool": tool, "title": title, "input": payload.shown_arguments()}
        if entry["verdict"]:
            reason = (entry["verdict_details"] or {}).get("reason")
            yield {
                "kind": "decision",
                "id": entry["id"],
                "verdict": entry["verdict"],
                "rule": entry["rule"],
                "text": reason,
            }
    elif event_kind in _RESULTS:
        status = "refused" if payload.was_refused() else _RESULTS[event_kind]
        yield {"kind": "tool_result", "id": call, "status": status, "output": payload.output()}
    elif kind == "file_diff":
        if event_kind == hook_events.FILE_EDIT and entry["call"]:
            yield {"kind": "tool_result", "id": call, "status": "ok", "output": ""}
        yield {"kind": "lifecycle", "event": "edited", "text": text.removeprefix(f"{entry['workspace']}/")}
    elif event_kind == hook_events.TURN_END:
        yield {"kind": "lifecycle", "event": "ended", "status": payload.ending()}
    elif entry["source"] == "act":
        yield {"kind": "lifecycle", "event": entry["event"], "text": text}


async def event_at(source: TimelineSource, seq: int) -> Event:
    found = (await source.later(seq, 1)).events
    if not found or found[0]["seq"] != seq:
        raise UnknownEntry(f"There is no event {seq}.", "Reload the page.")
    return found[0]
