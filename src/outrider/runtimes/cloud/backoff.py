"""Retries failed requests to Cursor with growing pauses, and shows the user what the run waits for."""

import asyncio
import random
import time
from collections.abc import Awaitable, Callable
from typing import TypeVar

from outrider.core.runtime import Journal
from outrider.runtimes.cloud.api import FailedRequest

T = TypeVar("T")

_BASE_PAUSE_S = 0.125
_MOST_DOUBLINGS = 10
_LONGEST_PAUSE_S = 10
_OUTAGE_LIMIT_S = 2 * 3600


def pause_s(failures: int) -> float:
    """Return the pause after that many failures in a row, with jitter so that runs do not retry together."""
    doubled_s = _BASE_PAUSE_S * 2.0 ** min(failures, _MOST_DOUBLINGS)
    return min(doubled_s, _LONGEST_PAUSE_S) * random.uniform(0.8, 1)


def waiting_reason(failure: FailedRequest) -> str:
    """Say what a run that met this failure is waiting for."""
    return f"the service. {failure.cause}"


async def retry_read(journal: Journal, request: Callable[[], Awaitable[T]]) -> T:
    """Make a request that changes nothing, until it works. An outage is not a failed run."""
    began = time.monotonic()
    failures = 0
    while True:
        try:
            reply = await request()
        except FailedRequest as failure:
            if failure.is_final or time.monotonic() - began > _OUTAGE_LIMIT_S:
                raise
            failures += 1
            journal.wait_for(waiting_reason(failure))
            await asyncio.sleep(pause_s(failures))
        else:
            if failures:
                journal.wait_for(None)
            return reply
