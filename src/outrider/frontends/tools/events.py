"""Implements `cursor_events`, which pages through a session's events or its summary."""

from typing import Literal

from outrider.client.aio import AsyncSession
from outrider.client.keywords import EventKind
from outrider.core import states
from outrider.core.replies import Event, Page, Result
from outrider.frontends.tools.replies import sections, text
from outrider.frontends.tools.replies.text import AGENTS_WORDS, BODY_BYTES, EN_DASH, call_of, lines
from outrider.frontends.tools.tool import ToolCaller, ToolReply

SUMMARY: Literal["summary"] = "summary"  # Not a kind of event, but paged like one.

_TEXT_KINDS = ("prompt", *states.STREAMED_KINDS)
_FIRST_REQUEST_EVENTS = 20
_REQUEST_GROWTH = 5
_EVENT_BYTES = 2048
_SINGLE_EVENT_BYTES = BODY_BYTES - 600  # The rest is for its row, and the call that reads on.
_SHORT_OUTPUT_CHARS = 140  # An output shorter than this fits in its event's row.


async def events(
    caller: ToolCaller,
    session: str,
    offset: int = -1,
    limit: int = 10,
    kind: EventKind | Literal["summary"] | None = None,
    skip: int = 0,
) -> ToolReply:
    """Show a page of events. With `skip`, show one event's text from that character on."""
    handle = caller.session(session)
    limit = min(max(limit, 1), sections.MAX_EVENTS)
    skip = max(skip, 0)
    result = await handle.status()
    if kind == SUMMARY:
        return ToolReply(_format_summary(result, skip))
    page = await _read_page_that_fits(handle, result, offset, 1 if skip else limit, kind)
    if not page.events:
        of_kind = f" of kind {kind}" if kind else ""
        nothing = f"no events{of_kind} at offset {offset}; {result.session!r} has {page.total}."
        return ToolReply(lines(nothing, sections.next_step(result)))
    event_bytes = _SINGLE_EVENT_BYTES if len(page.events) == 1 else _EVENT_BYTES
    seqs = f"{page.events[0].seq}{EN_DASH}{page.events[-1].seq}"
    matching = f"{page.matching} matching (kind={kind}) of " if kind else ""
    return ToolReply(
        lines(
            f"events {seqs} of {matching}{page.total} ({AGENTS_WORDS})",
            sections.since_prompt(result),
            *(_format_event(result, event, event_bytes, skip) for event in page.events),
            _next_page_hint(result, page, offset, limit, kind),
        )
    )


def _format_summary(result: Result, skip: int) -> str:
    rest = (result.summary or "")[skip:]
    shown, shown_chars = text.quoted_head(rest, BODY_BYTES)
    heading = f"summary from character {skip} ({AGENTS_WORDS}):" if rest else "no summary there."
    if shown_chars < len(rest):
        ending = f"more: {call_of('events', result.run, kind=SUMMARY, skip=skip + shown_chars)}"
    else:
        ending = sections.next_step(result)
    return lines(heading, shown, ending)


async def _read_page_that_fits(
    handle: AsyncSession, result: Result, offset: int, limit: int, kind: EventKind | None
) -> Page:
    """Read as many events as a reply holds. Few are asked for at first, since 500 can be megabytes."""
    asked = min(limit, _FIRST_REQUEST_EVENTS)
    while True:
        page = await handle.page(offset, asked, kind=kind, whole=True)
        nearest_first = page.events if offset >= 0 else page.events[::-1]
        worded = (_format_event(result, event, _EVENT_BYTES, skip=0) for event in nearest_first)
        fitting = max(len(text.fitting(worded, BODY_BYTES)), 1)
        if fitting < len(page.events):
            return await handle.page(offset, fitting, kind=kind, whole=True)
        if fitting < asked or asked == limit:
            return page
        asked = min(limit, asked * _REQUEST_GROWTH)


def _format_event(result: Result, event: Event, max_bytes: int, skip: int) -> str:
    """Format an event as a row, and below it any text that the row cannot hold."""
    row = f"{event.seq}  {event.kind}" if event.kind in _TEXT_KINDS else sections.event_row(event)
    body = _body_of(event)
    shown, shown_chars = text.quoted_head(body[skip:], max_bytes)
    end = skip + shown_chars
    if end >= len(body):
        return lines(row, shown)
    rest = call_of("events", result.session, offset=event.seq, skip=end)
    return lines(row, shown, f"more of it: {rest}")


def _body_of(event: Event) -> str:
    if event.kind in _TEXT_KINDS:
        return event.get("text") or ""
    if event.kind == "file_diff":
        return event.get("diff") or ""
    output: str = event.get("output") or ""
    fits_in_row = len(output) < _SHORT_OUTPUT_CHARS and "\n" not in output.strip()
    if event.kind == "tool_result" and fits_in_row:
        return ""
    return output


def _next_page_hint(result: Result, page: Page, offset: int, limit: int, kind: str | None) -> str:
    backwards = offset < 0
    next_offset = page.previous if backwards else page.next
    if next_offset is None or next_offset >= page.total:
        return sections.next_step(result)
    label = "earlier" if backwards else "later"
    return f"{label}: {call_of('events', result.session, offset=next_offset, limit=limit, kind=kind)}"
