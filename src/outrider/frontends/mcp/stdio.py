"""The SDK's stdio transport, on the event loop. By itself it passes each call through threads three times."""

import asyncio
import logging
import os
import stat
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any

from mcp.server.stdio import stdio_server

from outrider.core.limits import MIB, TOOL_REQUEST_BYTES
from outrider.frontends.tools.pipes import standard_streams

log = logging.getLogger(__name__)


class _Wire:
    """As much of a text file as the SDK uses."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader = reader
        self._writer = writer

    async def __aiter__(self) -> AsyncIterator[str]:
        try:
            with suppress(ConnectionError):
                async for line in self._reader:
                    yield line.decode(errors="replace")
        except ValueError:  # Its id is unread, so only the end of the connection can tell the host.
            log.error("A request is over %d MiB. Name a file, and not its text.", TOOL_REQUEST_BYTES // MIB)

    async def write(self, text: str) -> None:
        if not self._writer.is_closing():
            self._writer.write(text.encode())

    async def flush(self) -> None:
        with suppress(ConnectionError):
            await self._writer.drain()


@asynccontextmanager
async def transport() -> AsyncIterator[Any]:
    wire: Any = _Wire(*await standard_streams()) if _are_two_pipes() else None
    async with stdio_server(wire, wire) as streams:
        yield streams


def _are_two_pipes() -> bool:
    """Node gives sockets. A file cannot be polled, and a terminal is not ours to make non-blocking."""
    ends = os.fstat(0), os.fstat(1)
    pipes = all(stat.S_ISFIFO(end.st_mode) or stat.S_ISSOCK(end.st_mode) for end in ends)
    return pipes and not os.path.samestat(*ends)
