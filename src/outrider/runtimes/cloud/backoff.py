"""Waiting out a failure, in the user's sight."""

import asyncio
import random
import time
from collections.abc import Awaitable, Callable
from typing import TypeVar

from outrider.core.runtime import Journal
from outrider.runtimes.cloud.api import Failure

T = TypeVar("T")

_LONGEST_PAUSE_S = 10
_OUTAGE_LIMIT_S = 2 * 3600


def pause_s(failures: int) -> float:
    return min(0.125 * 2.0 ** min(failures, 10), _LONGEST_PAUSE_S) * random.uniform(0.8, 1)


def awaited(failure: Failure) -> str:
    """What a run that met this failure waits for."""
    return f"the service. {failure.cause}"


async def read(journal: Journal, request: Callable[[], Awaitable[T]]) -> T:
    """Make a request that changes nothing, until it works. An outage is not a failed run."""
    began, failures = time.monotonic(), 0
    while True:
        try:
            reply = await request()
        except Failure as failure:
            if failure.final or time.monotonic() - began > _OUTAGE_LIMIT_S:
                raise
            failures += 1
            journal.wait_for(awaited(failure))
            await asyncio.sleep(pause_s(failures))
        else:
            if failures:
                journal.wait_for(None)
            return reply
