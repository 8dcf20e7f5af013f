"""Starts an MCP server on stdin and stdout, for `outrider mcp` and `outrider guard serve`."""

import gc
from collections.abc import Coroutine, Iterator
from contextlib import contextmanager

from outrider.frontends.cli import streams


@contextmanager
def loading_the_sdk() -> Iterator[None]:
    """Pause garbage collection. The SDK builds hundreds of models as it loads, and none is garbage."""
    gc.disable()
    yield
    gc.freeze()
    gc.enable()


def serve(server: Coroutine[None, None, None]) -> None:
    import asyncio

    try:
        asyncio.run(server)
    except ExceptionGroup as group:
        # The SDK writes to a copy of stdout. It answers a tool's errors itself, so an OSError is that copy's.
        failure = group.exceptions[0]
        if not isinstance(failure, OSError):
            raise
        streams.failures.setdefault(streams.STDOUT, failure)
        raise streams.StdoutFailed from None
