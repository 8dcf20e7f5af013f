"""The daemon's server: it answers on its socket, and leaves when it is idle, replaced or told to."""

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
from outrider.daemon.handover import Handover
from outrider.host import files
from outrider.host.git import stalled_commands
from outrider.host.jsonrpc import RpcError, StreamEndpoint
from outrider.host.paths import Home
from outrider.host.process import caller
from outrider.host.settings import Settings, user_settings

EXPECTED_ERROR = 1
_POLL_S = 0.5
_CLOSING_TIMEOUT_S = 20
_BACKLOG = 1024

log = logging.getLogger(__name__)


class Server:
    def __init__(self, home: Home, socket_inode: int) -> None:
        self._daemon = Daemon(home)
        self._requests: set[asyncio.Task[Any]] = set()
        self._socket_inode = socket_inode
        self._handover = Handover(self._daemon)
        self._used_at = time.monotonic()

    async def run(self, listener: socket.socket) -> None:
        """Serve until it is time to leave, and then end the process."""
        loop = asyncio.get_running_loop()
        loop.set_exception_handler(_log_unhandled)
        for number in (signal.SIGTERM, signal.SIGINT):
            loop.add_signal_handler(number, self._daemon.leaving.set)
        # The pool has no bound, so that threads which wait for something stuck never keep other work waiting.
        loop.set_default_executor(ThreadPoolExecutor(sys.maxsize))
        server = await asyncio.start_unix_server(
            self._serve, sock=listener, limit=limits.REQUEST_BYTES, backlog=_BACKLOG
        )
        self._daemon.resume()
        await self._wait_until_time_to_leave()
        self._daemon.leaving.set()
        server.close()
        await self._leave()

    @property
    def _owns_socket(self) -> bool:
        """False once the state folder has been removed, or another daemon listens there."""
        return _inode(self._daemon.home.socket) == self._socket_inode

    async def _wait_until_time_to_leave(self) -> None:
        daemon = self._daemon
        idle_limit_s = _idle_limit_s(daemon.home)
        while not daemon.leaving.is_set() and self._owns_socket:
            self._handover.check_all_files()
            if self._requests or daemon.busy:
                self._used_at = time.monotonic()
            elif self._handover.is_replaced() or 0 < idle_limit_s < time.monotonic() - self._used_at:
                return
            with suppress(TimeoutError):
                await asyncio.wait_for(daemon.leaving.wait(), _POLL_S)

    async def _leave(self) -> None:
        if self._owns_socket:
            files.remove(self._daemon.home.socket)
        # A caller puts an unanswered request to the next daemon. Here it would fail on what is being closed.
        for request in self._requests:
            request.cancel()
        try:
            async with asyncio.timeout(_CLOSING_TIMEOUT_S):
                await self._daemon.close()
        except Exception:
            # We hold the lock and no longer listen, so staying would shut every caller out.
            log.exception("the daemon did not close cleanly")
        stalled_commands.end_all()
        # Threads and connections are not waited for: all that we do is safe to be killed in.
        os._exit(0)

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        """Answer the requests of one connection."""
        call = RequestContext(self._daemon)
        is_new_caller = self._handover.is_replaced()

        async def answer(method: str, params: dict[str, Any]) -> object:
            # A hook sends no greeting, and is answered to the last.
            if call.is_greeted and await self._handover.is_due(call.env, is_new_caller=is_new_caller):
                self._daemon.leaving.set()
            if self._daemon.leaving.is_set():
                await asyncio.Future()  # The caller asks the next daemon.
            request = asyncio.current_task()
            assert request
            self._requests.add(request)
            caller.act_for(call.caller)
            stall_limit = stalled_commands.StallLimit()
            stall_limit.use()
            try:
                return await dispatch(call, method, params)
            except OutriderError as error:
                raise _as_rpc_error(error) from None
            finally:
                # What goes on without its caller, as `apply` does, must not wait for ever on git.
                stall_limit.shorten()
                self._requests.discard(request)
                self._used_at = time.monotonic()

        await StreamEndpoint(reader, writer, answer).serve()


def _as_rpc_error(error: OutriderError) -> RpcError:
    """Name the error by its nearest class in core/errors.py, since clients know only those."""
    public = next(kind for kind in type(error).__mro__ if kind.__module__ == OutriderError.__module__)
    return RpcError(EXPECTED_ERROR, error.cause, {"type": public.__name__, "cure": error.advice})


def _log_unhandled(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    """Work that goes on after its caller has left can still be refused. That is no fault, so it gets one line."""
    error = context.get("exception")
    if isinstance(error, OutriderError):
        log.warning("nobody was left to hear: %s", error)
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


def serve(home: Home, listener: socket.socket, socket_inode: int) -> None:
    """Serve on `listener` for as long as the socket in the state folder has this inode."""
    logging.basicConfig(format="%(asctime)s %(name)s %(message)s")
    # A stream makes many short-lived objects and no cycles.
    gc.freeze()
    gc.set_threshold(50_000)
    asyncio.run(Server(home, socket_inode).run(listener))
