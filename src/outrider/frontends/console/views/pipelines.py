"""Pipeline traces, and the stages of each."""

import asyncio
import os
from contextlib import suppress

from aiohttp import web

from outrider.core.errors import StoreError, UsageError
from outrider.frontends.console.context import ConsoleContext
from outrider.frontends.console.rendering import render
from outrider.frontends.console.responses import view
from outrider.host.paths import Home
from outrider.pipeline.trace import report, state

routes = web.RouteTableDef()

_LISTED = 100


@routes.get("/api/pipelines")
@view
async def traces(desk: ConsoleContext, _: web.Request) -> str:
    return await asyncio.to_thread(_traces, desk.home)


def _traces(home: Home) -> str:
    changed, found, damaged = {}, [], []
    for folder in (state.folder_of(home, name) for name in state.stored_ids(home)):
        with suppress(OSError):
            changed[folder] = os.path.getmtime(os.path.join(folder, state.FILE))
    for folder in sorted(changed, key=changed.__getitem__, reverse=True)[:_LISTED]:
        try:
            found.append(report.describe(home, state.load(folder)))
        except StoreError as error:
            damaged.append(error)
    found.sort(key=lambda each: -each["created"])
    return render("pipelines.html", traces=found, damaged=damaged, older=max(len(changed) - _LISTED, 0))


@routes.get("/api/pipelines/{id}")
@view
async def trace(desk: ConsoleContext, request: web.Request) -> str:
    def draw(name: str) -> str:
        if name not in state.stored_ids(desk.home):
            raise UsageError("There is no such trace.", "Pipelines lists them.")
        return render(
            "trace.html", t=report.describe(desk.home, state.load(state.folder_of(desk.home, name)))
        )

    return await asyncio.to_thread(draw, request.match_info["id"])
