"""Runs the SDK's stdio transport on the event loop. By itself it passes each call through threads three times."""

import asyncio
import logging
import os
import stat
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any

from mcp.server.stdio import stdio_server

from outrider.core.limits import MIB, TOOL_REQUEST_BYTES
from outrider.frontends.tools.stdio_streams import standard_streams

log = logging.getLogger(__name__)


class _StreamFile:
    """Gives a pair of asyncio streams those methods of a text file that the SDK uses."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader = reader
        self._writer = writer

    async def __aiter__(self) -> AsyncIterator[str]:
        try:
            with suppress(ConnectionError):
                async for line in self._reader:
                    yield line.decode(errors="replace")
        except ValueError:  # The request's id is unread, so the host can only be told by disconnecting.
            log.error("A request is over %d MiB. Name a file, and not its text.", TOOL_REQUEST_BYTES // MIB)

    async def write(self, text: str) -> None:
        if not self._writer.is_closing():
            self._writer.write(text.encode())

    async def flush(self) -> None:
        with suppress(ConnectionError):
            await self._writer.drain()


@asynccontextmanager
async def transport() -> AsyncIterator[Any]:
    file: Any = _StreamFile(*await standard_streams()) if _are_two_pipes() else None
    async with stdio_server(file, file) as streams:
        yield streams


def _are_two_pipes() -> bool:
    """Say whether stdin and stdout are separate pipes, or sockets, which is what Node gives.

    A file cannot be polled, and a terminal is not ours to make non-blocking.
    """
    stdin = os.fstat(0)
    stdout = os.fstat(1)
    return _is_pipe(stdin) and _is_pipe(stdout) and not os.path.samestat(stdin, stdout)


def _is_pipe(status: os.stat_result) -> bool:
    return stat.S_ISFIFO(status.st_mode) or stat.S_ISSOCK(status.st_mode)
