"""The daemon's life: it answers on its socket, and leaves when it is idle, replaced or told to."""

import asyncio
import gc
import logging
import os
import signal
import socket
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from outrider.core import limits
from outrider.core.errors import OutriderError
from outrider.daemon.app import Daemon, RequestContext
from outrider.daemon.dispatch import dispatch
from outrider.host import files
from outrider.host.git import stalled_commands
from outrider.host.jsonrpc import Peer, RpcError
from outrider.host.paths import Home
from outrider.host.process import caller
from outrider.host.settings import Settings, user_settings

EXPECTED_ERROR = 1
_LOOK_S = 0.5
_CLOSING_S = 20


class Server:
    def __init__(self, home: Home) -> None:
        self._daemon = Daemon(home)
        self._requests: set[asyncio.Task[Any]] = set()
        self._used = time.monotonic()

    async def run(self, listener: socket.socket) -> None:
        asyncio.get_running_loop().set_exception_handler(_log_unheard)
        daemon, home = self._daemon, self._daemon.home
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, daemon.leaving.set)
        # No bound, so that threads which wait for something stuck never keep other work waiting.
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(sys.maxsize))
        ours = os.stat(home.socket).st_ino
        server = await asyncio.start_unix_server(
            self._serve, sock=listener, limit=limits.REQUEST_BYTES, backlog=1024
        )
        daemon.resume()
        idle_s = _idle_limit_s(home)
        while not daemon.leaving.is_set() and _inode(home.socket) == ours:
            if self._requests or daemon.busy:
                self._used = time.monotonic()
            elif idle_s and time.monotonic() - self._used > idle_s:
                break
            with suppress(TimeoutError):
                await asyncio.wait_for(daemon.leaving.wait(), _LOOK_S)
        daemon.leaving.set()
        server.close()
        if _inode(home.socket) == ours:
            files.remove(home.socket)
        # Unanswered, each is put to the next daemon. Left to run, it would fail on what is being closed.
        for request in self._requests:
            request.cancel()
        try:
            async with asyncio.timeout(_CLOSING_S):
                await daemon.close()
        except Exception:
            # It holds the lock and no longer listens, so staying would shut every caller out.
            logging.getLogger(__name__).exception("the daemon did not close cleanly")
        stalled_commands.end_all()
        # Threads and connections are not waited for: all that we do is safe to be killed in.
        os._exit(0)

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        call = RequestContext(self._daemon)

        async def answer(method: str, params: dict[str, Any]) -> object:
            if self._daemon.leaving.is_set():
                await asyncio.Future()  # The caller asks the next daemon.
            task = asyncio.current_task()
            assert task
            self._requests.add(task)
            caller.act_for(call.caller)
            patience = stalled_commands.Patience()
            patience.use()
            try:
                return await dispatch(call, method, params)
            except OutriderError as error:
                kind = next(
                    kind for kind in type(error).__mro__ if kind.__module__ == OutriderError.__module__
                )
                raise RpcError(
                    EXPECTED_ERROR, error.cause, {"type": kind.__name__, "cure": error.advice}
                ) from None
            finally:
                # What goes on without its caller, as `apply` does, must not wait for ever on git.
                patience.shorten()
                self._requests.discard(task)
                self._used = time.monotonic()

        await Peer(reader, writer, answer).serve()


def _log_unheard(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    """Work that goes on after its caller has left can still be refused. That is no fault, so it gets one line."""
    error = context.get("exception")
    if isinstance(error, OutriderError):
        logging.getLogger(__name__).warning("nobody was left to hear: %s", error)
    else:
        loop.default_exception_handler(context)


def _inode(path: str) -> int | None:
    try:
        return os.stat(path).st_ino
    except OSError:
        return None


def _idle_limit_s(home: Home) -> float:
    try:
        return user_settings(home).daemon_idle_s
    except OutriderError:
        return Settings().daemon_idle_s


def serve(home: Home, listener: socket.socket) -> None:
    logging.basicConfig(format="%(asctime)s %(name)s %(message)s")
    # A stream makes many short-lived objects and no cycles.
    gc.freeze()
    gc.set_threshold(50_000)
    asyncio.run(Server(home).run(listener))
