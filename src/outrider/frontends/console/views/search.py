"""Serves the search of titles, and of what was said and done in sessions and in the editor."""

import asyncio
import re

from aiohttp import web

from outrider.frontends.console.context import ConsoleContext
from outrider.frontends.console.rendering import render
from outrider.frontends.console.responses import view
from outrider.frontends.console.timeline_source import EDITOR_PREFIX
from outrider.frontends.console.views.sidebar import list_sessions
from outrider.host.search_index import words_of

routes = web.RouteTableDef()

_MAX_HITS = 50
_MAX_TITLES = 8


@routes.get("/api/search")
@view
async def search(context: ConsoleContext, request: web.Request) -> str:
    text = request.query.get("text", "").strip()
    if not text:
        return render("search.html", text="")
    any_word = "|".join(map(re.escape, words_of(text)))
    matches = re.compile(f"({any_word})", re.IGNORECASE)
    by_title, found = await asyncio.gather(
        list_sessions(context, text, _MAX_TITLES), context.client.search(text, limit=_MAX_HITS)
    )
    hits = [hit for hit in found if hit.id]
    for hit in hits:
        if not hit.run:
            hit["id"] = EDITOR_PREFIX + hit["id"]
    return render(
        "search.html",
        text=text,
        titled=by_title.rows,
        hits=hits,
        max_hits=_MAX_HITS,
        split_at_matches=matches.split,
    )
