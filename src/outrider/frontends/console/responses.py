"""The three ways in which the page is answered: a piece of HTML, a feed of them, and the outcome of an action."""

import asyncio
import json
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress
from typing import Any, TypeVar

import msgspec
from aiohttp import hdrs, web
from aiohttp.typedefs import Handler

from outrider.client.messages import too_long
from outrider.core.errors import OutriderError, UsageError
from outrider.core.options import convert
from outrider.frontends.console import next_steps
from outrider.frontends.console.auth import PROTOCOL
from outrider.frontends.console.context import DESK, ConsoleContext

Message = dict[str, Any]
S = TypeVar("S", bound=msgspec.Struct)


class Nothing(msgspec.Struct):
    """The form of an action that takes no fields."""


def html(text: str) -> web.Response:
    return web.Response(body=text.encode(errors="replace"), content_type="text/html", charset="utf-8")


def problem(error: OutriderError) -> Message:
    return {"cause": error.cause, "cure": next_steps.cure_of(error)}


def view(draw: Callable[[ConsoleContext, web.Request], Awaitable[str]]) -> Handler:
    """Answers a GET once, and a WebSocket whenever the answer has changed."""

    async def changes(desk: ConsoleContext, request: web.Request) -> AsyncIterator[Message]:
        shown = None
        while True:
            change, began = desk.next_change(), time.monotonic()
            if shown != (shown := await draw(desk, request)):
                yield {"html": shown}
            # However busy the runs are, drawing takes no more than a third of the time.
            await asyncio.sleep(min(2 * (time.monotonic() - began), 1))
            await change

    async def handle(request: web.Request) -> web.StreamResponse:
        if hdrs.UPGRADE in request.headers:
            return await feed(request, changes(request.app[DESK], request))
        return html(await draw(request.app[DESK], request))

    return handle


async def feed(request: web.Request, messages: AsyncIterator[Message]) -> web.WebSocketResponse:
    """Not a long request, of which a browser allows six for all of its tabs."""
    socket = web.WebSocketResponse(protocols=(PROTOCOL,), compress=False, max_msg_size=1024)
    await socket.prepare(request)

    async def send() -> None:
        with suppress(ConnectionError):
            try:
                async for message in messages:
                    await socket.send_json(message)
            except OutriderError as error:
                await socket.send_json(problem(error))

    tasks = asyncio.create_task(send()), asyncio.create_task(socket.receive())
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        done.pop().result()
    finally:
        for task in tasks:
            task.cancel()
    return socket


def action(form: type[S]) -> Callable[[Callable[[ConsoleContext, str, S], Awaitable[Message]]], Handler]:
    """The action is given the `id` of its path.

    It answers with any of `go`, `say` (which fades unless it `stays`), and `confirm` with `adding`.
    """

    def decorate(act: Callable[[ConsoleContext, str, S], Awaitable[Message]]) -> Handler:
        async def handle(request: web.Request) -> web.Response:
            try:
                fields = msgspec.json.decode(await request.read(), type=dict[str, Any])
            except web.HTTPRequestEntityTooLarge:
                raise too_long() from None
            except (msgspec.DecodeError, RecursionError):
                raise UsageError("The request is not a JSON object.", "Reload the page.") from None
            desk = request.app[DESK]
            # Closing the tab must not leave an action half done.
            done = await asyncio.shield(
                act(desk, request.match_info.get("id", ""), convert(fields, form, "field"))
            )
            desk.stir()
            return web.Response(text=json.dumps(done), content_type="application/json")

        return handle

    return decorate


def number(request: web.Request, name: str) -> int | None:
    if not (text := request.match_info.get(name) or request.query.get(name)):
        return None
    if not text.isdecimal() or len(text) > 12:
        raise UsageError(f"The address's {name} is not a number.", "Follow a link of the page.")
    return int(text)
