"""Provides the three ways to answer the page: a piece of HTML, a feed of messages, and the outcome of an action."""

import asyncio
import json
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress
from typing import Any, TypedDict, TypeVar

import msgspec
from aiohttp import hdrs, web
from aiohttp.typedefs import Handler

from outrider.client.messages import too_long
from outrider.core.errors import OutriderError, UsageError
from outrider.core.options import convert
from outrider.frontends.console import next_steps
from outrider.frontends.console.auth import PROTOCOL
from outrider.frontends.console.context import CONTEXT, ConsoleContext

Message = dict[str, Any]
Form = TypeVar("Form", bound=msgspec.Struct)

_MAX_REDRAW_PAUSE_S = 1
_MAX_DIGITS = 12


class Alternative(TypedDict):
    """A second way to go ahead, beside the dialog's main button."""

    label: str
    adding: dict[str, bool]


class ActionOutcome(TypedDict, total=False):
    """What the page does after an action. static/actions.js carries it out."""

    say: str | None  # A note, which fades.
    stays: bool  # The note does not fade.
    go: str  # The view to show next.
    confirm: str  # A question. If the user agrees, the action is sent again,
    adding: dict[str, bool]  # with these fields added.
    instead: Alternative


class NoFields(msgspec.Struct):
    """The form of an action that takes no fields."""


def html(text: str) -> web.Response:
    return web.Response(body=text.encode(errors="replace"), content_type="text/html", charset="utf-8")


def error_message(error: OutriderError) -> Message:
    return {"cause": error.cause, "cure": next_steps.cure_of(error)}


def view(draw: Callable[[ConsoleContext, web.Request], Awaitable[str]]) -> Handler:
    """Make a handler that answers a GET with the HTML from `draw`, and a WebSocket whenever that changes."""

    async def changes(context: ConsoleContext, request: web.Request) -> AsyncIterator[Message]:
        shown = None
        while True:
            change = context.next_change()
            began = time.monotonic()
            drawn = await draw(context, request)
            if drawn != shown:
                shown = drawn
                yield {"html": drawn}
            # However busy the runs are, drawing takes no more than a third of the time.
            drawing_s = time.monotonic() - began
            await asyncio.sleep(min(2 * drawing_s, _MAX_REDRAW_PAUSE_S))
            await change

    async def handle(request: web.Request) -> web.StreamResponse:
        if hdrs.UPGRADE in request.headers:
            return await feed(request, changes(request.app[CONTEXT], request))
        return html(await draw(request.app[CONTEXT], request))

    return handle


async def feed(request: web.Request, messages: AsyncIterator[Message]) -> web.WebSocketResponse:
    """Send messages over a WebSocket until either side stops.

    Long requests would not do: a browser allows only six of them for all of its tabs.
    """
    socket = web.WebSocketResponse(protocols=(PROTOCOL,), compress=False, max_msg_size=1024)
    await socket.prepare(request)

    async def send() -> None:
        with suppress(ConnectionError):
            try:
                async for message in messages:
                    await socket.send_json(message)
            except OutriderError as error:
                await socket.send_json(error_message(error))

    directions = asyncio.create_task(send()), asyncio.create_task(socket.receive())
    try:
        done, _ = await asyncio.wait(directions, return_when=asyncio.FIRST_COMPLETED)
        done.pop().result()
    finally:
        for direction in directions:
            direction.cancel()
    return socket


def action(
    form: type[Form],
) -> Callable[[Callable[[ConsoleContext, str, Form], Awaitable[ActionOutcome]]], Handler]:
    """Make a handler for a POST. The action gets the `id` in its path, and the JSON body as a `form`."""

    def decorate(act: Callable[[ConsoleContext, str, Form], Awaitable[ActionOutcome]]) -> Handler:
        async def handle(request: web.Request) -> web.Response:
            try:
                fields = msgspec.json.decode(await request.read(), type=dict[str, Any])
            except web.HTTPRequestEntityTooLarge:
                raise too_long() from None
            except (msgspec.DecodeError, RecursionError):
                raise UsageError("The request is not a JSON object.", "Reload the page.") from None
            context = request.app[CONTEXT]
            acting = act(context, request.match_info.get("id", ""), convert(fields, form, "field"))
            outcome = await asyncio.shield(acting)  # Closing the tab must not leave an action half done.
            context.note_action()
            return web.Response(text=json.dumps(outcome), content_type="application/json")

        return handle

    return decorate


def number_param(request: web.Request, name: str) -> int | None:
    """Read a whole number from the address's path or query."""
    text = request.match_info.get(name) or request.query.get(name)
    if not text:
        return None
    if not text.isdecimal() or len(text) > _MAX_DIGITS:
        raise UsageError(f"The address's {name} is not a number.", "Follow a link of the page.")
    return int(text)
