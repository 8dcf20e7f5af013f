"""Serves one session's page, and the actions that send to it, answer it and stop it."""

import asyncio
import time
from contextlib import suppress
from typing import Any, Literal

from aiohttp import web
from msgspec import Struct

from outrider.core import states
from outrider.core.errors import OutriderError
from outrider.core.wording import count
from outrider.frontends.console.context import ConsoleContext
from outrider.frontends.console.rendering import render
from outrider.frontends.console.responses import ActionOutcome, NoFields, action, number_param, view
from outrider.frontends.console.timeline_source import EDITOR_PREFIX, source_for
from outrider.frontends.console.views import guard

routes = web.RouteTableDef()

_REFRESH_S = 3
_DELIVERY_NOTES = {"queued": "Queued behind the live run.", "steered": "The live run has your message."}
_refreshing: dict[str, asyncio.Task[None]] = {}


class Send(Struct):
    message: str
    when: Literal["queue", "steer", "now"] = "queue"


class AnswerForm(Struct):
    question: str
    choices: list[str] = []


async def session_values(context: ConsoleContext, name: str) -> dict[str, Any]:
    """Gather the values that the templates of a session's pages need."""
    session = await source_for(context, name).overview()
    agent_ids = {session.run, session.conversation}
    holds = await context.with_record_or_empty(lambda record: guard.open_holds(record, agent_ids))
    live = session.status in states.LIVE
    began = None
    if live and session.elapsed_s is not None:
        # It is rounded, so that the page is not sent again for the clock's sake.
        began = round(time.time() - session.elapsed_s)
    is_editor_chat = name.startswith(EDITOR_PREFIX)
    return {"session": session, "holds": holds, "live": live, "began": began, "editor": is_editor_chat}


@routes.get("/api/s/{id}")
@view
async def page(context: ConsoleContext, request: web.Request) -> str:
    name = request.match_info["id"]
    values = await session_values(context, name)
    session = values["session"]
    names_an_ended_run = name == session.run and not values["live"]
    open_at_seq = session.first_seq if names_an_ended_run else number_param(request, "at")
    return render("session.html", **values, at=open_at_seq)


@routes.get("/api/s/{id}/standing")
@view
async def update(context: ConsoleContext, request: web.Request) -> str:
    """Draw the parts of a session's page that change as its run goes on."""
    name = request.match_info["id"]
    if not name.startswith(EDITOR_PREFIX) and name not in _refreshing:
        _refreshing[name] = asyncio.create_task(_refresh(context, name))
    values = await session_values(context, name)
    return render("session_update.html", **values, reviewing="review" in request.query)


async def _refresh(context: ConsoleContext, name: str) -> None:
    """Get a status, which asks git for the files so far and Cursor for runs that were begun elsewhere.

    The page does not wait for it, and no other is asked for until a pause has passed.
    """
    with suppress(OutriderError):
        await context.session(name).status()
    await asyncio.sleep(_REFRESH_S)
    del _refreshing[name]


@routes.post("/api/s/{id}/send")
@action(Send)
async def send(context: ConsoleContext, name: str, form: Send) -> ActionOutcome:
    run = await context.session(name).send(
        form.message, queue=form.when == "queue", steer=form.when == "steer"
    )
    return {"say": _DELIVERY_NOTES.get(run.known["delivery"])}


@routes.post("/api/s/{id}/stop")
@action(NoFields)
async def stop(context: ConsoleContext, name: str, _: NoFields) -> ActionOutcome:
    result = await context.session(name).stop()
    left = f" It leaves {count(len(result.files), 'changed file')}." if result.files else ""
    if result.status in states.LIVE:
        return {"say": "It was told to stop, and has not been seen to yet."}
    return {"say": f"The run is {result.status}.{left}"}


@routes.post("/api/s/{id}/answer")
@action(AnswerForm)
async def answer(context: ConsoleContext, name: str, form: AnswerForm) -> ActionOutcome:
    await context.session(name).answer(*form.choices, question=form.question)
    return {}
