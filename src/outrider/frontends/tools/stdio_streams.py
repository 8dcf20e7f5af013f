"""Opens standard input and output as asyncio streams."""

import asyncio
import os

from outrider.core import limits


async def standard_streams() -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
    """Give stdin and stdout descriptors of their own, so that no print or child process disturbs the protocol."""
    stdin = os.fdopen(os.dup(0), "rb", buffering=0)
    stdout = os.fdopen(os.dup(1), "wb", buffering=0)
    with open(os.devnull, "rb") as nothing:
        os.dup2(nothing.fileno(), 0)
    os.dup2(2, 1)  # What is printed now goes to stderr.
    loop = asyncio.get_running_loop()
    reader = asyncio.StreamReader(limits.TOOL_REQUEST_BYTES)
    await loop.connect_read_pipe(lambda: asyncio.StreamReaderProtocol(reader), stdin)
    transport, protocol = await loop.connect_write_pipe(asyncio.streams.FlowControlMixin, stdout)
    transport.set_write_buffer_limits(0)  # So a drained reply has left this process.
    return reader, asyncio.StreamWriter(transport, protocol, reader, loop)
