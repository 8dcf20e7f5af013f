"""Serves the three HTTP APIs. Each request meets the token check, the rate limit and any fault, and is logged."""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import Any

from aiohttp import web

from outrider.testing.forge import github, shortcut, uploads
from outrider.testing.forge.common import Json, Refusal, RestCall
from outrider.testing.forge.github_graph import Graph
from outrider.testing.forge.graphql import parse, select
from outrider.testing.forge.linear import Linear
from outrider.testing.forge.options import SEEDING_HEADER, TOKENS
from outrider.testing.forge.rate_limit import RateLimit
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
    """The routes of the three services, with their log of requests and their queue of faults."""

    def __init__(self, app: web.Application) -> None:
        self.faults = Faults()
        self.requests: list[Json] = []
        self.limit: RateLimit | None = None
        self.github: github.GitHub
        self.linear: Linear
        self.shortcut = shortcut.Shortcut()
        rest = {
            "github": ("/api/v3/repos/{owner}/{repo}", github.ROUTES),
            "shortcut": ("/shortcut/api/v3", shortcut.ROUTES),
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
        return self.github.uploads.answer(service, request, has_token=_has_token(service, request))

    async def _answer(self, service: str, endpoint: str, request: web.Request) -> web.Response:
        """Answer one request. A GraphQL request has no `endpoint` until its query is parsed."""
        body: Any = json_or_text(await request.text()) if request.can_read_body else None
        graphql = not endpoint
        user = request.headers.get(SEEDING_HEADER) or self.github.options["bot"]
        in_path = request.match_info
        call = RestCall(user, body, request.query, int(in_path.get("id", 0)), in_path.get("name", ""))
        if graphql:
            fields = parse(body["query"], body.get("variables") or {})
            endpoint = fields[0].name if body["query"].startswith("mutation") else f"{service}_query"

        def act() -> web.Response:
            if not graphql:
                return self._rest(service, endpoint, request, call)
            root = Graph(self.github, user).root if service == "github" else self.linear.root(user)
            return web.json_response({"data": select(root, fields)})

        if SEEDING_HEADER in request.headers:
            return _attempt(act, service, graphql)
        fault: Fault = {}
        if not _has_token(service, request):
            response = _error_response(Refusal(401, "Bad credentials"), service, graphql)
        elif self.limit and self.limit.refuses_next_request():
            response = self.limit.response(service, graphql)
        else:
            fault = self.faults.take(endpoint, resuming=False)
            await asyncio.sleep(fault.get("delay_s", 0))
            response = _with_fault(fault, partial(_attempt, act, service, graphql), service, graphql)
        seen = {"service": service, "endpoint": endpoint, "method": request.method, "path": request.path_qs}
        self.requests.append(
            seen | {"body": body, "status": response.status, "reply": json_or_text(response.text or "")}
        )
        if fault.get("lose_reply") and not _has_own_reply(fault):
            await reset(request.transport)
        return response

    def _rest(self, service: str, endpoint: str, request: web.Request, call: RestCall) -> web.Response:
        if service == "shortcut":
            status = 201 if endpoint in shortcut.CREATED else 200
            return web.json_response(getattr(self.shortcut, endpoint)(call), status=status)
        asked_name = "{owner}/{repo}".format_map(request.match_info)
        name = self.github.options["repo"]
        if not self.github.is_named(asked_name):
            raise Refusal(404, "Not Found")
        if asked_name.lower() != name.lower():
            moved = {"Location": request.raw_path.replace(asked_name, name, 1)}
            return web.Response(status=301 if request.method == "GET" else 307, headers=moved)
        answer = getattr(self.github, endpoint)(call)
        headers = {}
        if isinstance(answer, list) and request.method == "GET":
            size = min(int(call.query.get("per_page", 30)), 100)
            page = int(call.query.get("page", 1))
            if page * size < len(answer):
                headers["Link"] = f'<{request.url.update_query(page=page + 1)}>; rel="next"'
            answer = answer[(page - 1) * size : page * size]
        return web.json_response(answer, status=201 if endpoint in github.CREATED else 200, headers=headers)


def _has_token(service: str, request: web.Request) -> bool:
    header, credential = _CREDENTIALS[service]
    return request.headers.get(header) == credential


def _has_own_reply(fault: Fault) -> bool:
    return "status" in fault or "body" in fault


def _attempt(act: Callable[[], web.Response], service: str, graphql: bool) -> web.Response:
    try:
        return act()
    except Refusal as refusal:
        return _error_response(refusal, service, graphql)
    except KeyError as missing:
        return _error_response(
            Refusal(422, f"Invalid request: {missing} was not supplied."), service, graphql
        )


def _with_fault(fault: Fault, act: Callable[[], web.Response], service: str, graphql: bool) -> web.Response:
    if not _has_own_reply(fault):
        return act()
    if fault.get("lose_reply"):
        act()
    if "body" in fault:
        return web.Response(status=fault.get("status", 200), text=fault["body"], content_type="text/html")
    response = _error_response(
        Refusal(fault["status"], fault.get("code", "The stand-in was told to fail.")), service, graphql
    )
    if "retry_after" in fault:
        response.set_status(fault["status"])
        response.headers["Retry-After"] = str(fault["retry_after"])
    return response


def _error_response(refusal: Refusal, service: str, graphql: bool) -> web.Response:
    """Put a refusal in the shape that this service gives it."""
    error: Json = {"message": str(refusal)}
    is_before_graphql = (
        refusal.status == 429 or refusal.status >= 500 or (refusal.status == 401 and service == "github")
    )
    if not graphql or is_before_graphql:
        if refusal.errors:
            error["errors"] = refusal.errors
        return web.json_response(error, status=refusal.status)
    if service == "github":
        return web.json_response(
            {"data": None, "errors": [error | {"type": _GITHUB_TYPES.get(refusal.status, "UNPROCESSABLE")}]}
        )
    error["extensions"] = {"type": _LINEAR_TYPES.get(refusal.status, "invalid input")}
    return web.json_response({"data": None, "errors": [error]}, status=200 if refusal.status == 404 else 400)
