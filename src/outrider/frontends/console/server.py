"""The console's life: it listens on loopback, shows a browser the way in, and leaves on a signal."""

import asyncio
import logging
import os
import signal
import socket
import threading
import webbrowser
from collections.abc import Callable
from pathlib import Path

from aiohttp import web
from aiohttp.typedefs import Handler

from outrider.core import limits
from outrider.core.errors import OutriderError, UsageError
from outrider.frontends.console import auth
from outrider.frontends.console.context import DESK, ConsoleContext
from outrider.frontends.console.rendering import render, warm_up
from outrider.frontends.console.responses import html, problem
from outrider.frontends.console.views import (
    guard,
    pipelines,
    review,
    search,
    session,
    sidebar,
    timeline,
    usage,
)
from outrider.host import files
from outrider.host.paths import private_folder

_STATIC = Path(__file__).with_name("static")
_VIEWS = (sidebar, session, timeline, review, guard, usage, pipelines, search)


async def serve(port: int, announce: Callable[[str], None], *, browse: bool) -> None:
    listener = _listen(port)
    port = listener.getsockname()[1]
    door, desk, leaving = auth.Access(port), ConsoleContext(), asyncio.Event()
    signpost = os.path.join(desk.home.state, f"console-{port}.html")
    # A request's first line can hold the token, and aiohttp quotes one that it cannot parse.
    log = logging.getLogger(__name__)
    log.addFilter(lambda record: "token=" not in logging.Formatter().format(record))
    runner = web.AppRunner(
        _application(door, desk, signpost),
        access_log=None,
        logger=log,
        handler_cancellation=True,
        shutdown_timeout=0.2,
    )
    await runner.setup()
    try:
        await asyncio.gather(desk.ask("console.repos"), asyncio.to_thread(warm_up))
        await web.SockSite(runner, listener).start()
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(number, leaving.set)
        announce(door.address)
        if browse:
            _browse(door.address, signpost)
        await leaving.wait()
    finally:
        files.remove(signpost)
        await runner.cleanup()
        desk.close()


def _listen(port: int) -> socket.socket:
    try:
        return socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise UsageError(
            f"Cannot listen on port {port}: {os.strerror(error.errno or 0)}.",
            "Choose another, or leave --port out to get a free one.",
        ) from None


def _browse(address: str, signpost: str) -> None:
    """Any user can read a process's arguments, so the browser is given a private file that leads to the address."""
    private_folder(os.path.dirname(signpost))
    files.write_whole(signpost, render("signpost.html", address=address).encode())
    threading.Thread(target=webbrowser.open, args=(Path(signpost).as_uri(),), daemon=True).start()


def _application(door: auth.Access, desk: ConsoleContext, signpost: str) -> web.Application:
    static = f"/static/{max(path.stat().st_ctime_ns for path in _STATIC.rglob('*')):x}"
    modules = sorted(path.name for path in _STATIC.glob("*.js"))

    async def page(request: web.Request) -> web.Response:
        if not door.has_token(request):
            return html(render("page.html", static=static, modules=modules))
        files.remove(signpost)
        door.admit(response := html(render("enter.html", static=static, key=door.key)))
        return response

    app = web.Application(middlewares=[door.check, _explain], client_max_size=2 * limits.MESSAGE_BYTES)
    app[DESK] = desk
    app.on_response_prepare.append(auth.harden)
    app.router.add_get("/", page, name="page")
    app.router.add_static(static, _STATIC, name="static")
    for view in _VIEWS:
        app.add_routes(view.routes)
    return app


@web.middleware
async def _explain(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except OutriderError as error:
        return web.json_response(problem(error), status=400)
