"""Serves the HTTP API. Each request is logged, has its key checked, meets any fault, and is then answered."""

import asyncio
import base64
import time
import uuid
from collections import Counter
from collections.abc import AsyncGenerator, Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from aiohttp import web

from outrider.core.json_text import mapping
from outrider.core.sandbox_limits import without_limits
from outrider.testing.service import bodies, streams
from outrider.testing.service.agents_and_runs import Agent, Json, Run, iso
from outrider.testing.service.cloud import Cloud
from outrider.testing.service.faults import Faults, false_reply, reset
from outrider.testing.service.frames import json_or_text
from outrider.testing.service.models import MODELS
from outrider.testing.service.options import Fault
from outrider.testing.service.refusals import Refusal, invalid

_WORKERS_PORT_PATH = "/stand-in/worker"
_MAX_REQUEST_BYTES = 128 * 1024 * 1024


@dataclass
class ApiCall:
    """One request, with what its path names."""

    cloud: Cloud
    request: web.Request
    body: Any
    fault: Fault

    @property
    def agent(self) -> Agent:
        return self.cloud.agent(self.request.match_info["agent"])

    @property
    def run(self) -> Run:
        id = self.request.match_info["run"]
        if id.startswith("run-goal-"):
            raise invalid("The run id must have the form run-<uuid>.")
        return self.cloud.run(id, self.agent)

    @property
    def cursor(self) -> str | None:
        return self.request.headers.get("Last-Event-ID")


def _create(call: ApiCall) -> web.Response:
    bodies.checked(call.body, bodies.Create)
    run = call.cloud.create(call.body, call.fault.get("creating_s"))
    return web.json_response({"agent": run.agent.detail(), "run": run.detail()}, status=201)


def _follow_up(call: ApiCall) -> web.Response:
    text = bodies.checked(call.body, bodies.FollowUp).prompt.text
    run = call.cloud.follow_up(call.agent, text, call.fault.get("creating_s"))
    return web.json_response({"run": run.detail()}, status=201)


def _steer(call: ApiCall) -> web.Response:
    text = bodies.checked(call.body, bodies.Steer).prompt.text
    return web.json_response(call.cloud.steer(call.agent, text), status=202)


def _agents(call: ApiCall) -> Json:
    query = call.request.query
    agents = list(call.cloud.agents.values())
    if query.get("includeArchived") == "false":
        agents = [agent for agent in agents if not agent.archived]
    if "prUrl" in query:
        agents = [agent for agent in agents if agent.pushed.get("prUrl") == query["prUrl"]]
    return _page(call, [agent.summary() for agent in agents])


def _page(call: ApiCall, oldest_first: Sequence[Json]) -> Json:
    """Return one page of a list, newest first."""
    limit = call.request.query.get("limit", "20")
    cursor = call.request.query.get("cursor")
    if limit not in map(str, range(1, 101)):
        raise invalid("limit must be from 1 to 100.")
    ids = [item["id"] for item in oldest_first]
    if cursor is not None and cursor not in ids:
        raise invalid("cursor is not from this list.")
    end = len(ids) if cursor is None else ids.index(cursor)
    start = max(0, end - int(limit))
    page: Json = {"items": oldest_first[start:end][::-1]}
    if start:
        page["nextCursor"] = ids[start]
    return page


def _archive(call: ApiCall) -> Json:
    call.cloud.archive(call.agent)
    return {"id": call.agent.id}


def _unarchive(call: ApiCall) -> Json:
    call.agent.archived = False
    return {"id": call.agent.id}


def _delete(call: ApiCall) -> Json:
    call.cloud.archive(call.agent)
    return {"id": call.cloud.agents.pop(call.agent.id).id}


def _cancel(call: ApiCall) -> Json:
    if not call.fault.get("no_effect"):
        call.cloud.cancel(call.run)
    return {"id": call.run.id}


def _stream(call: ApiCall) -> streams.Chunks:
    run, offset = streams.resume_point([call.run], call.cursor, call.fault)
    return streams.run_stream(run, offset, call.cloud.options["heartbeat_s"])


def _agent_stream(call: ApiCall) -> streams.Chunks:
    cursor = call.cursor or call.request.query.get("lastEventId")
    run, offset = streams.resume_point(call.agent.runs, cursor, call.fault)
    return streams.agent_stream(call.agent, run, offset, call.cloud.options["heartbeat_s"])


def _usage(call: ApiCall) -> Json:
    run_id = call.request.query.get("runId")
    runs = [call.cloud.run(run_id, call.agent)] if run_id else call.agent.runs[::-1]
    usages = [run.usage() for run in runs]
    total: Counter[str] = Counter()
    for usage in usages:
        total.update(usage["usage"])
    return {"totalUsage": total, "runs": usages}


def _me(call: ApiCall) -> Json:
    key = {"apiKeyName": "Stand-in", "createdAt": iso(0)}
    user = {"userId": 1, "userEmail": "dev@example.com"}
    return key if call.cloud.options["service_account"] else key | user


class _Route(NamedTuple):
    method: str
    path: str
    act: Callable[[ApiCall], Json | web.Response | streams.Chunks]


_AGENT = "/v1/agents/{agent}"
_RUN = _AGENT + "/runs/{run}"
_ENDPOINTS = {
    "create": _Route("POST", "/v1/agents", _create),
    "agents": _Route("GET", "/v1/agents", _agents),
    "agent": _Route("GET", _AGENT, lambda call: call.agent.detail()),
    "delete": _Route("DELETE", _AGENT, _delete),
    "archive": _Route("POST", _AGENT + "/archive", _archive),
    "unarchive": _Route("POST", _AGENT + "/unarchive", _unarchive),
    "follow_up": _Route("POST", _AGENT + "/runs", _follow_up),
    "runs": _Route(
        "GET", _AGENT + "/runs", lambda call: _page(call, [run.detail() for run in call.agent.runs])
    ),
    "run": _Route("GET", _RUN, lambda call: call.run.detail()),
    "cancel": _Route("POST", _RUN + "/cancel", _cancel),
    "stream": _Route("GET", _RUN + "/stream", _stream),
    "agent_stream": _Route("GET", _AGENT + "/stream", _agent_stream),
    "usage": _Route("GET", _AGENT + "/usage", _usage),
    "models": _Route("GET", "/v1/models", lambda _: {"items": MODELS}),
    "me": _Route("GET", "/v1/me", _me),
}


def _drop_sandbox_limits(body: Any) -> None:
    """Make a prompt the same whether or not its worker is in a sandbox."""
    prompt = mapping(mapping(body).get("prompt"))
    if isinstance(prompt.get("text"), str):
        prompt["text"] = without_limits(prompt["text"])


class Api:
    """The web application, with its log of requests and its queue of faults."""

    def __init__(self, cloud: Cloud, key: str) -> None:
        self.faults = Faults()
        self.requests: list[Json] = []
        self._cloud = cloud
        self._credentials = (f"Bearer {key}", "Basic " + base64.b64encode(f"{key}:".encode()).decode())
        self.app = web.Application(client_max_size=_MAX_REQUEST_BYTES)
        self.app.on_response_prepare.append(_add_request_id)
        for name, route in _ENDPOINTS.items():
            self.app.router.add_route(route.method, route.path, self._handle, name=name)
        self.app.router.add_get(_WORKERS_PORT_PATH, self._give_workers_port)
        self.app.router.add_route("*", "/{rest:.*}", self._handle)

    async def _give_workers_port(self, request: web.Request) -> web.Response:
        if (
            request.headers.get("Authorization") not in self._credentials
            or self._cloud.options["service_account"]
        ):
            return web.Response(status=401)
        return web.json_response(self._cloud.workers.port)

    async def _handle(self, request: web.Request) -> web.StreamResponse:
        text = (await request.read()).decode(errors="replace")
        body = json_or_text(text) if text else None
        _drop_sandbox_limits(body)
        endpoint = request.match_info.route.name
        if endpoint == "follow_up" and isinstance(body, dict) and "delivery" in body:
            endpoint = "steer"
        seen = {"method": request.method, "path": request.path_qs, "headers": dict(request.headers)}
        self.requests.append(seen | {"body": body, "time": time.time(), "endpoint": endpoint})
        if endpoint is None:
            return Refusal(404, "not_found", "The stand-in has no such endpoint.").response()
        if request.headers.get("Authorization") not in self._credentials:
            return Refusal(401, "error", "The API key is not valid.").response()
        fault = self.faults.take(endpoint, resuming="Last-Event-ID" in request.headers)
        return await self._answer(endpoint, ApiCall(self._cloud, request, body, fault))

    async def _answer(self, endpoint: str, call: ApiCall) -> web.StreamResponse:
        fault = call.fault
        reply = false_reply(fault, endpoint)
        if fault.get("lose_reply"):
            _act(endpoint, call)
        elif reply is None:
            outcome = _act(endpoint, call)
            if isinstance(outcome, AsyncGenerator):
                return await streams.send(call.request, outcome, fault)
            reply = outcome
        if "delay_s" in fault:
            await asyncio.sleep(fault["delay_s"])
        if reply is None:
            await reset(call.request.transport)
            return web.Response()
        return reply


def _act(endpoint: str, call: ApiCall) -> web.Response | streams.Chunks:
    try:
        outcome = _steer(call) if endpoint == "steer" else _ENDPOINTS[endpoint].act(call)
    except Refusal as refusal:
        return refusal.response()
    return web.json_response(outcome) if isinstance(outcome, dict) else outcome


async def _add_request_id(_: web.Request, response: web.StreamResponse) -> None:
    response.headers["x-request-id"] = str(uuid.uuid4())
