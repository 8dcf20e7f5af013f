"""The HTTP API. Every request takes one way: record, key check, fault, action, reply."""

import asyncio
import base64
import time
import uuid
from collections import Counter
from collections.abc import AsyncGenerator, Callable, Sequence
from dataclasses import dataclass
from typing import Any

from aiohttp import web

from outrider.testing.service import bodies, streams
from outrider.testing.service.cloud import Cloud
from outrider.testing.service.faults import Faults, false_reply, reset
from outrider.testing.service.frames import json_or_text
from outrider.testing.service.models import MODELS
from outrider.testing.service.options import Fault
from outrider.testing.service.records import Agent, Json, Run, iso
from outrider.testing.service.refusals import Refusal, invalid

WORKER_DOOR = "/stand-in/worker"
_MAX_REQUEST_BYTES = 128 * 1024 * 1024


@dataclass
class Asked:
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


def _create(asked: Asked) -> web.Response:
    bodies.checked(asked.body, bodies.Create)
    run = asked.cloud.create(asked.body, asked.fault.get("creating_s"))
    return web.json_response({"agent": run.agent.detail(), "run": run.detail()}, status=201)


def _follow_up(asked: Asked) -> web.Response:
    text = bodies.checked(asked.body, bodies.FollowUp).prompt.text
    run = asked.cloud.follow_up(asked.agent, text, asked.fault.get("creating_s"))
    return web.json_response({"run": run.detail()}, status=201)


def _steer(asked: Asked) -> web.Response:
    text = bodies.checked(asked.body, bodies.Steer).prompt.text
    return web.json_response(asked.cloud.steer(asked.agent, text), status=202)


def _agents(asked: Asked) -> Json:
    query = asked.request.query
    agents = [
        agent.summary()
        for agent in asked.cloud.agents.values()
        if not (agent.archived and query.get("includeArchived") == "false")
        and query.get("prUrl") in (None, agent.pushed.get("prUrl"))
    ]
    return _page(asked, agents)


def _page(asked: Asked, oldest_first: Sequence[Json]) -> Json:
    limit, cursor = asked.request.query.get("limit", "20"), asked.request.query.get("cursor")
    if limit not in map(str, range(1, 101)):
        raise invalid("limit must be from 1 to 100.")
    ids = [item["id"] for item in oldest_first]
    if cursor is not None and cursor not in ids:
        raise invalid("cursor is not from this list.")
    end = len(ids) if cursor is None else ids.index(cursor)
    start = max(0, end - int(limit))
    return {"items": oldest_first[start:end][::-1]} | ({"nextCursor": ids[start]} if start else {})


def _archive(asked: Asked) -> Json:
    asked.cloud.archive(asked.agent)
    return {"id": asked.agent.id}


def _unarchive(asked: Asked) -> Json:
    asked.agent.archived = False
    return {"id": asked.agent.id}


def _delete(asked: Asked) -> Json:
    asked.cloud.archive(asked.agent)
    return {"id": asked.cloud.agents.pop(asked.agent.id).id}


def _cancel(asked: Asked) -> Json:
    if not asked.fault.get("no_effect"):
        asked.cloud.cancel(asked.run)
    return {"id": asked.run.id}


def _stream(asked: Asked) -> streams.Chunks:
    run, offset = streams.resume_point([asked.run], asked.cursor, asked.fault)
    return streams.run_stream(run, offset, asked.cloud.habits["heartbeat_s"])


def _agent_stream(asked: Asked) -> streams.Chunks:
    cursor = asked.cursor or asked.request.query.get("lastEventId")
    run, offset = streams.resume_point(asked.agent.runs, cursor, asked.fault)
    return streams.agent_stream(asked.agent, run, offset, asked.cloud.habits["heartbeat_s"])


def _usage(asked: Asked) -> Json:
    run_id = asked.request.query.get("runId")
    runs = [asked.cloud.run(run_id, asked.agent)] if run_id else asked.agent.runs[::-1]
    usages = [run.usage() for run in runs]
    total: Counter[str] = Counter()
    for each in usages:
        total.update(each["usage"])
    return {"totalUsage": total, "runs": usages}


def _me(asked: Asked) -> Json:
    key = {"apiKeyName": "Stand-in", "createdAt": iso(0)}
    user = {"userId": 1, "userEmail": "dev@example.com"}
    return key if asked.cloud.habits["service_account"] else key | user


_A = "/v1/agents/{agent}"
_R = _A + "/runs/{run}"
_ENDPOINTS: dict[str, tuple[str, str, Callable[[Asked], Json | web.Response | streams.Chunks]]] = {
    "create": ("POST", "/v1/agents", _create),
    "agents": ("GET", "/v1/agents", _agents),
    "agent": ("GET", _A, lambda asked: asked.agent.detail()),
    "delete": ("DELETE", _A, _delete),
    "archive": ("POST", _A + "/archive", _archive),
    "unarchive": ("POST", _A + "/unarchive", _unarchive),
    "follow_up": ("POST", _A + "/runs", _follow_up),
    "runs": ("GET", _A + "/runs", lambda asked: _page(asked, [run.detail() for run in asked.agent.runs])),
    "run": ("GET", _R, lambda asked: asked.run.detail()),
    "cancel": ("POST", _R + "/cancel", _cancel),
    "stream": ("GET", _R + "/stream", _stream),
    "agent_stream": ("GET", _A + "/stream", _agent_stream),
    "usage": ("GET", _A + "/usage", _usage),
    "models": ("GET", "/v1/models", lambda _: {"items": MODELS}),
    "me": ("GET", "/v1/me", _me),
}


class Api:
    def __init__(self, cloud: Cloud, key: str) -> None:
        self.faults = Faults()
        self.requests: list[Json] = []
        self._cloud = cloud
        self._credentials = (f"Bearer {key}", "Basic " + base64.b64encode(f"{key}:".encode()).decode())
        self.app = web.Application(client_max_size=_MAX_REQUEST_BYTES)
        self.app.on_response_prepare.append(_add_request_id)
        for name, (method, path, _) in _ENDPOINTS.items():
            self.app.router.add_route(method, path, self._handle, name=name)
        self.app.router.add_get(WORKER_DOOR, self._direct_worker)
        self.app.router.add_route("*", "/{rest:.*}", self._handle)

    async def _direct_worker(self, request: web.Request) -> web.Response:
        if (
            request.headers.get("Authorization") not in self._credentials
            or self._cloud.habits["service_account"]
        ):
            return web.Response(status=401)
        return web.json_response(self._cloud.workers.port)

    async def _handle(self, request: web.Request) -> web.StreamResponse:
        text = (await request.read()).decode(errors="replace")
        body = json_or_text(text) if text else None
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
        return await self._answer(endpoint, Asked(self._cloud, request, body, fault))

    async def _answer(self, endpoint: str, asked: Asked) -> web.StreamResponse:
        fault = asked.fault
        reply = false_reply(fault, endpoint)
        if fault.get("lose_reply"):
            _act(endpoint, asked)
        elif reply is None:
            outcome = _act(endpoint, asked)
            if isinstance(outcome, AsyncGenerator):
                return await streams.send(asked.request, outcome, fault)
            reply = outcome
        if "delay_s" in fault:
            await asyncio.sleep(fault["delay_s"])
        if reply is None:
            await reset(asked.request.transport)
            return web.Response()
        return reply


def _act(endpoint: str, asked: Asked) -> web.Response | streams.Chunks:
    try:
        outcome = _steer(asked) if endpoint == "steer" else _ENDPOINTS[endpoint][2](asked)
    except Refusal as refusal:
        return refusal.response()
    return web.json_response(outcome) if isinstance(outcome, dict) else outcome


async def _add_request_id(_: web.Request, response: web.StreamResponse) -> None:
    response.headers["x-request-id"] = str(uuid.uuid4())
