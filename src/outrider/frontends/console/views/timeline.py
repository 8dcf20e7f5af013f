"""A window on a session's events. Each message says: from this seq on, show this. So none is lost or doubled."""

import asyncio
import json
import time
from collections.abc import AsyncIterator

from aiohttp import web

from outrider.core.states import STREAMED_KINDS
from outrider.frontends.console import markup, patches
from outrider.frontends.console.context import DESK, ConsoleContext
from outrider.frontends.console.rendering import render
from outrider.frontends.console.responses import Message, feed, number, view
from outrider.frontends.console.timeline_source import Event, EventPage, TimelineSource, event_at, story_of

routes = web.RouteTableDef()

_FRAME_S = 0.016
_INLINE_CHARS = 4000  # Longer text is drawn in a thread.


@routes.get("/api/s/{id}/events")
async def events(request: web.Request) -> web.Response:
    story = story_of(request.app[DESK], request.match_info["id"])
    start = number(request, "from")
    stretch = await (story.earlier(number(request, "before")) if start is None else story.later(start))
    return web.json_response(await _message(stretch, start or 0))


@routes.get("/api/s/{id}/follow")
async def follow(request: web.Request) -> web.WebSocketResponse:
    story = story_of(request.app[DESK], request.match_info["id"])
    return await feed(request, _follow(story, number(request, "from") or 0))


async def _follow(story: TimelineSource, start: int) -> AsyncIterator[Message]:
    growing: Event | None = None
    while True:
        stretch = await story.later(start)
        if found := stretch.events:
            began = time.monotonic()
            if growing and _continues(growing, found[0]):
                found[0] = growing | {"text": growing["text"] + found[0]["text"]}
            growing = found[-1]
            yield await _message(stretch, start)
            await asyncio.sleep(0 if stretch.more else max(time.monotonic() - began, _FRAME_S))
        start = stretch.next
        if not stretch.more:
            await story.wait(start)


def _continues(passage: Event, event: Event) -> bool:
    return (
        passage["kind"] in STREAMED_KINDS
        and (passage["kind"], passage["run"]) == (event["kind"], event["run"])
        and not passage.get("whole")
        and len(passage["text"]) + len(event["text"]) <= markup.TEXT_CHARS
    )


async def _message(stretch: EventPage, start: int) -> Message:
    """`resume` is where a feed must begin for a passage that may still grow to be drawn whole."""
    found = stretch.events

    def draw() -> str:
        return render("events.html", events=found)

    heavy = sum(len(event.get("text") or "") for event in found) > _INLINE_CHARS
    return {
        "html": await asyncio.to_thread(draw) if heavy else draw(),
        "from": found[0]["seq"] if found else start,
        "resume": found[-1]["seq"] if found and found[-1]["kind"] in STREAMED_KINDS else stretch.next,
        "next": stretch.next,
        "more": stretch.more,
    }


@routes.get("/api/s/{id}/detail")
@view
async def detail(desk: ConsoleContext, request: web.Request) -> str:
    """What a folded line opens to."""
    story = story_of(desk, request.match_info["id"])
    seqs = (number(request, name) for name in ("seq", "result", "edit"))
    found = {
        event["kind"]: event for event in [await event_at(story, seq) for seq in seqs if seq is not None]
    }
    given = dict(use["input"]) if (use := found.get("tool_use")) and isinstance(use["input"], dict) else {}
    command = given.pop("command", None)

    def draw() -> str:
        return render(
            "detail.html",
            command=command and str(command),
            given=json.dumps(given, indent=2, ensure_ascii=False) if given else None,
            result=found.get("tool_result"),
            files=patches.parse(found["file_diff"]["diff"]) if "file_diff" in found else [],
            block_rows=patches.BLOCK_ROWS,
        )

    return await asyncio.to_thread(draw)
