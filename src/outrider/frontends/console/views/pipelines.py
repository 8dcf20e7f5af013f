"""Serves the list of pipeline traces, and the stages of each."""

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

_MAX_LISTED = 100


@routes.get("/api/pipelines")
@view
async def traces(context: ConsoleContext, _: web.Request) -> str:
    return await asyncio.to_thread(_draw_traces, context.home)


def _draw_traces(home: Home) -> str:
    folders = _folders_by_last_change(home)
    reports = []
    damaged = []
    for folder in folders[:_MAX_LISTED]:
        try:
            reports.append(report.describe(home, state.load(folder)))
        except StoreError as error:
            damaged.append(error)
    reports.sort(key=lambda trace: trace["created"], reverse=True)
    return render("pipelines.html", traces=reports, damaged=damaged, older=len(folders[_MAX_LISTED:]))


def _folders_by_last_change(home: Home) -> list[str]:
    changed_at = {}
    for trace_id in state.stored_ids(home):
        folder = state.folder_of(home, trace_id)
        with suppress(OSError):
            changed_at[folder] = os.path.getmtime(os.path.join(folder, state.FILE))
    return sorted(changed_at, key=lambda folder: changed_at[folder], reverse=True)


@routes.get("/api/pipelines/{id}")
@view
async def trace(context: ConsoleContext, request: web.Request) -> str:
    def draw(name: str) -> str:
        if name not in state.stored_ids(context.home):
            raise UsageError("There is no such trace.", "Pipelines lists them.")
        return render(
            "pipeline_trace.html",
            trace=report.describe(context.home, state.load(state.folder_of(context.home, name))),
        )

    return await asyncio.to_thread(draw, request.match_info["id"])
