"""Searching titles, and what was said and done in sessions and in the editor."""

import asyncio
import re

from aiohttp import web

from outrider.frontends.console.context import ConsoleContext
from outrider.frontends.console.rendering import render
from outrider.frontends.console.responses import view
from outrider.frontends.console.timeline_source import EDITOR
from outrider.frontends.console.views.sidebar import sessions
from outrider.host.search_index import words_of

routes = web.RouteTableDef()

_HITS = 50


@routes.get("/api/search")
@view
async def search(desk: ConsoleContext, request: web.Request) -> str:
    if not (text := request.query.get("text", "").strip()):
        return render("search.html", text="")
    marked = re.compile(f"({'|'.join(map(re.escape, words_of(text)))})", re.IGNORECASE)
    (titled, _), found = await asyncio.gather(sessions(desk, text, 8), desk.client.search(text, limit=_HITS))
    hits = [hit if hit["run"] else hit | {"id": EDITOR + hit["id"]} for hit in found if hit["id"]]
    return render("search.html", text=text, titled=titled, hits=hits, most=_HITS, pieces=marked.split)
