"""Listens on a loopback port, and plays outages on it."""

import asyncio
import contextlib
import socket

from aiohttp import web

_HOST = "127.0.0.1"


class Listener:
    """A port that stays ours even while it refuses connections."""

    def __init__(self, handlers: web.Server) -> None:
        self._handlers = handlers
        self._socket = _bind(0)
        self._port: int = self._socket.getsockname()[1]
        self._server: asyncio.Server | None = None
        self._reopening: asyncio.Task[None] | None = None
        self.url = f"http://{_HOST}:{self._port}"

    async def open(self, after_s: float = 0) -> None:
        await asyncio.sleep(after_s)
        loop = asyncio.get_running_loop()
        self._server = await loop.create_server(self._handlers, sock=self._socket, backlog=4096)

    async def outage(self, seconds: float) -> None:
        if self._reopening:
            self._reopening.cancel()
        self.close()
        # Bound but not listening: connections are refused, and nobody else can take the port.
        while True:  # A command that is being started holds the old socket for a moment.
            with contextlib.suppress(OSError):
                self._socket = _bind(self._port)
                break
            await asyncio.sleep(0.005)
        if seconds:
            self._reopening = asyncio.create_task(self.open(seconds))
        else:
            await self.open()

    def close(self) -> None:
        if self._server:
            self._server.close()
        self._socket.close()
        for connection in self._handlers.connections:
            if connection.transport:
                connection.transport.abort()


def _bind(port: int) -> socket.socket:
    bound = socket.socket()
    bound.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    bound.bind((_HOST, port))
    return bound
