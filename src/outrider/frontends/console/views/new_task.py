"""Serves the form for a new task, with its lists of agents and models, and starts the task."""

import asyncio
import os
from contextlib import suppress

from aiohttp import web
from msgspec import Struct, structs

from outrider.core.errors import OutriderError
from outrider.frontends.console import next_steps
from outrider.frontends.console.context import ConsoleContext
from outrider.frontends.console.rendering import render
from outrider.frontends.console.responses import ActionOutcome, action, view
from outrider.host.agents import definitions
from outrider.host.git.command import top_level

routes = web.RouteTableDef()


class Start(Struct):
    """The form's fields. An empty one leaves the choice to the settings."""

    task: str
    repo: str
    title: str = ""
    runtime: str = ""
    mode: str = ""
    sandbox: str = ""
    model: str = ""
    agent: str = ""
    check: str = ""
    worktree: bool = False


@routes.get("/api/new")
@view
async def new(context: ConsoleContext, _: web.Request) -> str:
    here, repos = await asyncio.gather(
        asyncio.to_thread(_repository_of, "."), context.call_daemon("console.repos")
    )
    return render("new_task.html", repos=list(dict.fromkeys(filter(None, (here, *repos)))))


@routes.get("/api/agents")
@view
async def agents(context: ConsoleContext, request: web.Request) -> str:
    def find() -> list[definitions.NamedAgent]:
        found = definitions.agents(context.home, _repository_of(request.query.get("repo", ".")))
        return [agent for agent in found if not (agent.error or agent.hidden_by)]

    return render("agent_options.html", agents=await asyncio.to_thread(find))


@routes.get("/api/models")
@view
async def models(context: ConsoleContext, request: web.Request) -> str:
    try:
        listing = await context.client.models(request.query.get("runtime") or None)
    except OutriderError as error:
        return render(
            "model_options.html", models=[], notes=[f"{error.cause} {next_steps.cure_of(error)}"], advice=[]
        )
    return render("model_options.html", **listing)


@routes.post("/api/start")
@action(Start)
async def start(context: ConsoleContext, _: str, form: Start) -> ActionOutcome:
    options = {name: value for name, value in structs.asdict(form).items() if value and name != "task"}
    if check := options.pop("check", None):
        options["checks"] = [check]
    run = await context.client.start(form.task, **options)
    return {"go": f"/s/{run.known.id}"}


def _repository_of(folder: str) -> str | None:
    with suppress(OutriderError):
        folder = os.path.expanduser(folder.replace("\0", ""))
        return top_level(os.path.realpath(folder)) if os.path.isdir(folder) else None
    return None
