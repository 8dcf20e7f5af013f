"""Standard input and output as asyncio streams."""

import asyncio
import os

from outrider.core import limits


async def standard_streams() -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
    """They move to descriptors of their own, so that no stray print or child process reaches the wire."""
    source, sink = os.fdopen(os.dup(0), "rb", 0), os.fdopen(os.dup(1), "wb", 0)
    with open(os.devnull, "rb") as nothing:
        os.dup2(nothing.fileno(), 0)
    os.dup2(2, 1)
    loop, reader = asyncio.get_running_loop(), asyncio.StreamReader(limits.TOOL_REQUEST_BYTES)
    await loop.connect_read_pipe(lambda: asyncio.StreamReaderProtocol(reader), source)
    pipe, flow = await loop.connect_write_pipe(asyncio.streams.FlowControlMixin, sink)
    pipe.set_write_buffer_limits(0)  # So a drained reply has left this process.
    return reader, asyncio.StreamWriter(pipe, flow, reader, loop)
