"""Serves a timeline's events, by the page or as a live feed, and the details of one call.

Each message replaces all that is shown from its first seq on, so no event is lost or doubled.
"""

import asyncio
import json
import time
from collections.abc import AsyncIterator

from aiohttp import web

from outrider.core.states import STREAMED_KINDS
from outrider.frontends.console import markdown_to_html, patches
from outrider.frontends.console.context import CONTEXT, ConsoleContext
from outrider.frontends.console.rendering import render
from outrider.frontends.console.responses import Message, feed, number_param, view
from outrider.frontends.console.timeline_source import Event, EventPage, TimelineSource, event_at, source_for

routes = web.RouteTableDef()

_FRAME_S = 0.016
_INLINE_CHARS = 4000  # Longer text is drawn in a thread.


@routes.get("/api/s/{id}/events")
async def events(request: web.Request) -> web.Response:
    source = source_for(request.app[CONTEXT], request.match_info["id"])
    start = number_param(request, "from")
    if start is None:
        page = await source.earlier(number_param(request, "before"))
    else:
        page = await source.later(start)
    return web.json_response(await _draw_page(page, start or 0))


@routes.get("/api/s/{id}/follow")
async def follow(request: web.Request) -> web.WebSocketResponse:
    source = source_for(request.app[CONTEXT], request.match_info["id"])
    return await feed(request, _follow(source, number_param(request, "from") or 0))


async def _follow(source: TimelineSource, start: int) -> AsyncIterator[Message]:
    """Yield a message for each new page. Text that is still being streamed is sent again whole as it grows."""
    growing: Event | None = None
    while True:
        page = await source.later(start)
        if found := page.events:
            began = time.monotonic()
            if growing and _continues(growing, found[0]):
                found[0] = growing | {"text": growing["text"] + found[0]["text"]}
            growing = found[-1]
            yield await _draw_page(page, start)
            drawing_s = time.monotonic() - began
            await asyncio.sleep(0 if page.more else max(drawing_s, _FRAME_S))
        start = page.next
        if not page.more:
            await source.wait(start)


def _continues(previous: Event, event: Event) -> bool:
    """Say whether `event` is more of the same streamed text."""
    return (
        previous["kind"] in STREAMED_KINDS
        and previous["kind"] == event["kind"]
        and previous["run"] == event["run"]
        and not previous.get("whole")
        and len(previous["text"]) + len(event["text"]) <= markdown_to_html.TEXT_CHARS
    )


async def _draw_page(page: EventPage, start: int) -> Message:
    """Draw a page. Its `resume` is where a feed must begin, so that text that may still grow is drawn whole."""

    def draw() -> str:
        return render("timeline_events.html", events=page.events)

    is_long = sum(len(event.get("text") or "") for event in page.events) > _INLINE_CHARS
    may_grow = page.events and page.events[-1]["kind"] in STREAMED_KINDS
    return {
        "html": await asyncio.to_thread(draw) if is_long else draw(),
        "from": page.events[0]["seq"] if page.events else start,
        "resume": page.events[-1]["seq"] if may_grow else page.next,
        "next": page.next,
        "more": page.more,
    }


@routes.get("/api/s/{id}/detail")
@view
async def detail(context: ConsoleContext, request: web.Request) -> str:
    """Draw what a folded call opens to. The query has the seqs of the call, its result and its edit."""
    source = source_for(context, request.match_info["id"])
    by_kind = {}
    for param in ("seq", "result", "edit"):
        seq = number_param(request, param)
        if seq is not None:
            event = await event_at(source, seq)
            by_kind[event["kind"]] = event
    call = by_kind.get("tool_use")
    arguments = dict(call["input"]) if call and isinstance(call["input"], dict) else {}
    command = arguments.pop("command", None)

    def draw() -> str:
        return render(
            "call_detail.html",
            command=str(command) if command else None,
            arguments=json.dumps(arguments, indent=2, ensure_ascii=False) if arguments else None,
            result=by_kind.get("tool_result"),
            files=patches.parse(by_kind["file_diff"]["diff"]) if "file_diff" in by_kind else [],
            block_rows=patches.BLOCK_ROWS,
        )

    return await asyncio.to_thread(draw)
