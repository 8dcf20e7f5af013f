"""The HTTP side. Every request takes one way: token check, rate limit, fault, action, reply, record."""

import asyncio
import math
import time
from collections.abc import Callable
from functools import partial
from typing import Any

from aiohttp import web

from outrider.testing.forge import github, trackers, uploads
from outrider.testing.forge.github_graph import Graph
from outrider.testing.forge.options import SEEDER, TOKENS
from outrider.testing.forge.wire import Call, Json, No, parse, select
from outrider.testing.service.faults import Faults, reset
from outrider.testing.service.frames import json_or_text
from outrider.testing.service.options import Fault

_CREDENTIALS = {
    "github": ("Authorization", f"Bearer {TOKENS['github']}"),
    "linear": ("Authorization", TOKENS["linear"]),
    "shortcut": ("Shortcut-Token", TOKENS["shortcut"]),
}
_GITHUB_TYPES = {403: "FORBIDDEN", 404: "NOT_FOUND"}
_LINEAR_TYPES = {401: "authentication error", 403: "forbidden"}


class Api:
    def __init__(self, app: web.Application) -> None:
        self.faults = Faults()
        self.requests: list[Json] = []
        self.limit: Json | None = None
        self.github: github.GitHub
        self.linear: trackers.Linear
        self.shortcut = trackers.Shortcut()
        rest = {
            "github": ("/api/v3/repos/{owner}/{repo}", github.ROUTES),
            "shortcut": ("/shortcut/api/v3", trackers.SHORTCUT_ROUTES),
        }
        for service, (prefix, routes) in rest.items():
            for endpoint, route in routes.items():
                method, path = route.split(" ")
                app.router.add_route(method, prefix + path, partial(self._answer, service, endpoint))
        app.router.add_post("/api/graphql", partial(self._answer, "github", ""))
        app.router.add_post("/linear/graphql", partial(self._answer, "linear", ""))
        for service, path in uploads.PATHS.items():
            app.router.add_get(path + "/{id}", partial(self._download, service))

    async def _download(self, service: str, request: web.Request) -> web.Response:
        header, credential = _CREDENTIALS[service]
        return self.github.uploads.answer(
            service, request, has_token=request.headers.get(header) == credential
        )

    async def _answer(self, service: str, endpoint: str, request: web.Request) -> web.Response:
        body: Any = json_or_text(await request.text()) if request.can_read_body else None
        named, graphql = request.match_info, not endpoint
        user = request.headers.get(SEEDER) or self.github.habits["bot"]
        call = Call(user, body, request.query, int(named.get("id", 0)), named.get("name", ""))
        if graphql:
            fields = parse(body["query"], body.get("variables") or {})
            endpoint = fields[0].name if body["query"].startswith("mutation") else f"{service}_query"

        def act() -> web.Response:
            if not graphql:
                return self._rest(service, endpoint, request, call)
            root = Graph(self.github, user).root if service == "github" else self.linear.root(user)
            return web.json_response({"data": select(root, fields)})

        if SEEDER in request.headers:
            return _attempt(act, service, graphql)
        fault: Fault = {}
        header, credential = _CREDENTIALS[service]
        if request.headers.get(header) != credential:
            response = _refusal(No(401, "Bad credentials"), service, graphql)
        elif (limited := self._limited(service, graphql)) is not None:
            response = limited
        else:
            fault = self.faults.take(endpoint, resuming=False)
            await asyncio.sleep(fault.get("delay_s", 0))
            response = _spoilt(fault, partial(_attempt, act, service, graphql), service, graphql)
        seen = {"service": service, "endpoint": endpoint, "method": request.method, "path": request.path_qs}
        self.requests.append(
            seen | {"body": body, "status": response.status, "reply": json_or_text(response.text or "")}
        )
        if fault.get("lose_reply") and not {"status", "body"} & fault.keys():
            await reset(request.transport)
        return response

    def _rest(self, service: str, endpoint: str, request: web.Request, call: Call) -> web.Response:
        if service == "shortcut":
            status = 201 if endpoint in trackers.SHORTCUT_CREATED else 200
            return web.json_response(getattr(self.shortcut, endpoint)(call), status=status)
        asked, name = "{owner}/{repo}".format_map(request.match_info), self.github.habits["repo"]
        if not self.github.goes_by(asked):
            raise No(404, "Not Found")
        if asked.lower() != name.lower():
            moved = {"Location": request.raw_path.replace(asked, name, 1)}
            return web.Response(status=301 if request.method == "GET" else 307, headers=moved)
        answer, headers = getattr(self.github, endpoint)(call), {}
        if isinstance(answer, list) and request.method == "GET":
            size, page = min(int(call.query.get("per_page", 30)), 100), int(call.query.get("page", 1))
            if page * size < len(answer):
                headers["Link"] = f'<{request.url.update_query(page=page + 1)}>; rel="next"'
            answer = answer[(page - 1) * size : page * size]
        return web.json_response(answer, status=201 if endpoint in github.CREATED else 200, headers=headers)

    def _limited(self, service: str, graphql: bool) -> web.Response | None:
        """Each service's own way of saying that the limit is reached."""
        if not (limit := self.limit):
            return None
        limit["after"] -= 1
        if limit["after"] >= 0:
            return None
        limit.setdefault("end", time.time() + limit["seconds"])
        end: float = limit["end"]
        if time.time() >= end:
            return None
        if service == "shortcut":
            return web.Response(status=429, text="Too many requests")
        if service == "linear":
            error = {
                "message": "Rate limit exceeded",
                "extensions": {"type": "ratelimited", "code": "RATELIMITED"},
            }
            spent = {
                "x-ratelimit-requests-remaining": "0",
                "x-ratelimit-requests-reset": str(int(end * 1000)),
            }
            return web.json_response({"errors": [error]}, status=400, headers=spent)
        if limit["secondary"]:
            return web.json_response({"message": "You have exceeded a secondary rate limit."}, status=403)
        spent = {"x-ratelimit-remaining": "0", "x-ratelimit-reset": str(math.ceil(end))}
        said = {"message": "API rate limit exceeded"}
        if graphql:
            return web.json_response({"errors": [said | {"type": "RATE_LIMITED"}]}, headers=spent)
        return web.json_response(said, status=403, headers=spent)


def _attempt(act: Callable[[], web.Response], service: str, graphql: bool) -> web.Response:
    try:
        return act()
    except No as no:
        return _refusal(no, service, graphql)
    except KeyError as missing:
        return _refusal(No(422, f"Invalid request: {missing} was not supplied."), service, graphql)


def _spoilt(fault: Fault, act: Callable[[], web.Response], service: str, graphql: bool) -> web.Response:
    if not {"status", "body"} & fault.keys():
        return act()
    if fault.get("lose_reply"):
        act()
    if "body" in fault:
        return web.Response(status=fault.get("status", 200), text=fault["body"], content_type="text/html")
    response = _refusal(
        No(fault["status"], fault.get("code", "The stand-in was told to fail.")), service, graphql
    )
    if "retry_after" in fault:
        response.set_status(fault["status"])
        response.headers["Retry-After"] = str(fault["retry_after"])
    return response


def _refusal(no: No, service: str, graphql: bool) -> web.Response:
    said: Json = {"message": str(no)}
    if not graphql or no.status == 429 or no.status >= 500 or (no.status, service) == (401, "github"):
        return web.json_response(said | ({"errors": no.errors} if no.errors else {}), status=no.status)
    if service == "github":
        return web.json_response(
            {"data": None, "errors": [said | {"type": _GITHUB_TYPES.get(no.status, "UNPROCESSABLE")}]}
        )
    said["extensions"] = {"type": _LINEAR_TYPES.get(no.status, "invalid input")}
    return web.json_response({"data": None, "errors": [said]}, status=200 if no.status == 404 else 400)
