"""Runs the console's web server: listens on loopback, opens a browser, and stops on a signal."""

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
from outrider.frontends.console.context import CONTEXT, ConsoleContext
from outrider.frontends.console.rendering import render, warm_up
from outrider.frontends.console.responses import error_message, html
from outrider.frontends.console.views import (
    guard,
    new_task,
    pipelines,
    review,
    search,
    session,
    sidebar,
    timeline,
    undo_apply,
    usage,
)
from outrider.host import files
from outrider.host.paths import private_folder

_STATIC = Path(__file__).with_name("static")
_VIEWS = (sidebar, new_task, session, timeline, review, undo_apply, guard, usage, pipelines, search)


async def serve(port: int, announce: Callable[[str], None], *, browse: bool) -> None:
    """Serve until a signal comes. `announce` gets the address that signs a browser in."""
    listener = _listen(port)
    port = listener.getsockname()[1]
    access = auth.Access(port)
    context = ConsoleContext()
    stopping = asyncio.Event()
    redirect_file = os.path.join(context.home.state, f"console-{port}.html")
    # A request's first line can hold the token, and aiohttp quotes one that it cannot parse.
    log = logging.getLogger(__name__)
    log.addFilter(lambda record: "token=" not in logging.Formatter().format(record))
    runner = web.AppRunner(
        _application(access, context, redirect_file),
        access_log=None,
        logger=log,
        handler_cancellation=True,
        shutdown_timeout=0.2,
    )
    await runner.setup()
    try:
        await asyncio.gather(context.call_daemon("console.repos"), asyncio.to_thread(warm_up))
        await web.SockSite(runner, listener).start()
        for signal_number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(signal_number, stopping.set)
        announce(access.address)
        if browse:
            _open_browser(access.address, redirect_file)
        await stopping.wait()
    finally:
        files.remove(redirect_file)
        await runner.cleanup()
        context.close()


def _listen(port: int) -> socket.socket:
    try:
        return socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise UsageError(
            f"Cannot listen on port {port}: {os.strerror(error.errno or 0)}.",
            "Choose another, or leave --port out to get a free one.",
        ) from None


def _open_browser(address: str, redirect_file: str) -> None:
    """Open the address by way of a private file, since any user can read a process's arguments."""
    private_folder(os.path.dirname(redirect_file))
    files.write_whole(redirect_file, render("redirect_to_console.html", address=address).encode())
    threading.Thread(target=webbrowser.open, args=(Path(redirect_file).as_uri(),), daemon=True).start()


def _application(access: auth.Access, context: ConsoleContext, redirect_file: str) -> web.Application:
    last_change_ns = max(path.stat().st_ctime_ns for path in _STATIC.rglob("*"))
    static = f"/static/{last_change_ns:x}"
    modules = sorted(path.name for path in _STATIC.glob("*.js"))

    async def page(request: web.Request) -> web.Response:
        if not access.has_token(request):
            return html(render("frame.html", static=static, modules=modules))
        files.remove(redirect_file)
        response = html(render("sign_in.html", static=static, key=access.key))
        access.set_cookie(response)
        return response

    app = web.Application(
        middlewares=[access.check, _answer_errors], client_max_size=2 * limits.MESSAGE_BYTES
    )
    app[CONTEXT] = context
    app.on_response_prepare.append(auth.add_security_headers)
    app.router.add_get("/", page, name="page")
    app.router.add_static(static, _STATIC, name="static")
    for view in _VIEWS:
        app.add_routes(view.routes)
    return app


@web.middleware
async def _answer_errors(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except OutriderError as error:
        return web.json_response(error_message(error), status=400)
