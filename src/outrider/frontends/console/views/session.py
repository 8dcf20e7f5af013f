"""One session: how it stands, and starting, steering and stopping its work."""

import asyncio
import os
import time
from contextlib import suppress
from typing import Any, Literal

from aiohttp import web
from msgspec import Struct, structs

from outrider.client.aio import AsyncSession
from outrider.core import states
from outrider.core.errors import OutriderError
from outrider.core.wording import count
from outrider.frontends.console import next_steps
from outrider.frontends.console.context import ConsoleContext
from outrider.frontends.console.rendering import render
from outrider.frontends.console.responses import Message, Nothing, action, number, view
from outrider.frontends.console.timeline_source import EDITOR, story_of
from outrider.frontends.console.views import guard
from outrider.host.agents import definitions
from outrider.host.git.command import top_level

routes = web.RouteTableDef()

_REFRESH_S = 3
_TAKEN = {"queued": "Queued behind the live run.", "steered": "The live run has your message."}
_refreshing: dict[str, asyncio.Task[None]] = {}


class Start(Struct):
    task: str
    repo: str
    title: str = ""
    runtime: str = ""
    mode: str = ""
    model: str = ""
    agent: str = ""
    check: str = ""
    worktree: bool = False


class Send(Struct):
    message: str
    when: Literal["queue", "steer", "now"] = "queue"


class Answer(Struct):
    question: str
    choices: list[str] = []


async def standing(desk: ConsoleContext, name: str) -> dict[str, Any]:
    """What session.html needs."""
    report = await story_of(desk, name).report()
    held = await desk.asides(lambda record: guard.waiting(record, {report.run, report.conversation}))
    live = report.status in states.LIVE
    # To the second, so that the page is not sent again for the clock's sake.
    began = round(time.time() - report.elapsed_s) if live and report.elapsed_s is not None else None
    return {"s": report, "holds": held, "live": live, "began": began, "editor": name.startswith(EDITOR)}


@routes.get("/api/s/{id}")
@view
async def page(desk: ConsoleContext, request: web.Request) -> str:
    name = request.match_info["id"]
    about = await standing(desk, name)
    names_an_ended_run = name == about["s"]["run"] and not about["live"]
    return render(
        "session.html", **about, at=about["s"]["first_seq"] if names_an_ended_run else number(request, "at")
    )


@routes.get("/api/s/{id}/standing")
@view
async def regions(desk: ConsoleContext, request: web.Request) -> str:
    name = request.match_info["id"]
    if not name.startswith(EDITOR) and name not in _refreshing:
        _refreshing[name] = asyncio.create_task(_refresh(desk, name))
    return render("standing.html", **await standing(desk, name), reviewing="review" in request.query)


async def _refresh(desk: ConsoleContext, name: str) -> None:
    """A status asks git for the files so far, and Cursor for runs begun elsewhere. The page does not wait for it."""
    with suppress(OutriderError):
        await handle(desk, name).status()
    await asyncio.sleep(_REFRESH_S)
    del _refreshing[name]


@routes.get("/api/new")
@view
async def new(desk: ConsoleContext, _: web.Request) -> str:
    here, repos = await asyncio.gather(asyncio.to_thread(_top, "."), desk.ask("console.repos"))
    return render("new.html", repos=list(dict.fromkeys(filter(None, (here, *repos)))))


@routes.get("/api/agents")
@view
async def agents(desk: ConsoleContext, request: web.Request) -> str:
    def find() -> list[definitions.Agent]:
        found = definitions.agents(desk.home, _top(request.query.get("repo", ".")))
        return [agent for agent in found if not (agent.error or agent.hidden_by)]

    return render("pickers.html", agents=await asyncio.to_thread(find))


@routes.get("/api/models")
@view
async def models(desk: ConsoleContext, request: web.Request) -> str:
    try:
        listing = await desk.client.models(request.query.get("runtime") or None)
    except OutriderError as error:
        return render(
            "pickers.html", models=[], notes=[f"{error.cause} {next_steps.cure_of(error)}"], advice=[]
        )
    return render("pickers.html", **listing)


@routes.post("/api/start")
@action(Start)
async def start(desk: ConsoleContext, _: str, form: Start) -> Message:
    options = {name: value for name, value in structs.asdict(form).items() if value and name != "task"}
    if check := options.pop("check", None):
        options["checks"] = [check]
    run = await desk.client.start(form.task, **options)
    return {"go": f"/s/{run.known['id']}"}


@routes.post("/api/s/{id}/send")
@action(Send)
async def send(desk: ConsoleContext, name: str, form: Send) -> Message:
    run = await handle(desk, name).send(form.message, queue=form.when == "queue", steer=form.when == "steer")
    return {"say": _TAKEN.get(run.known["delivery"])}


@routes.post("/api/s/{id}/stop")
@action(Nothing)
async def stop(desk: ConsoleContext, name: str, _: Nothing) -> Message:
    result = await handle(desk, name).stop()
    left = f" It leaves {count(len(result.files), 'changed file')}." if result.files else ""
    if result.status in states.LIVE:
        return {"say": "It was told to stop, and has not been seen to yet."}
    return {"say": f"The run is {result.status}.{left}"}


@routes.post("/api/s/{id}/answer")
@action(Answer)
async def answer(desk: ConsoleContext, name: str, form: Answer) -> Message:
    await handle(desk, name).answer(*form.choices, question=form.question)
    return {}


def handle(desk: ConsoleContext, name: str) -> AsyncSession:
    return AsyncSession(desk.client.pool, name)


def _top(folder: str) -> str | None:
    with suppress(OutriderError):
        folder = os.path.expanduser(folder.replace("\0", ""))
        return top_level(os.path.realpath(folder)) if os.path.isdir(folder) else None
    return None
