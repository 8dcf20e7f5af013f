"""A timeout for a long series of waits.

`asyncio.timeout` and aiohttp's read timeout each set a timer for every chunk, which is a tenth of what a quiet
run costs. This one's timer is left alone while its deadline only moves later.
"""

import asyncio
from collections.abc import Awaitable
from typing import Any, TypeVar

T = TypeVar("T")


class ReusableTimeout:
    """One reusable timeout, for one wait at a time. Deadlines are in the loop's time."""

    def __init__(self) -> None:
        self._deadline = 0.0
        self._timer: asyncio.TimerHandle | None = None
        self._waiter: asyncio.Task[Any] | None = None
        self._expired = False

    async def before(self, deadline: float, waiting: Awaitable[T]) -> T | None:
        """Return the result of `waiting`, or None if the deadline comes first."""
        waiter = self._waiter = asyncio.current_task()
        self.reschedule(deadline)
        try:
            return await waiting
        except asyncio.CancelledError:
            # If somebody else has cancelled the waiter too, that must go through.
            if self._expired and waiter and not waiter.uncancel():
                return None
            raise
        finally:
            self._waiter = None
            self._expired = False

    def reschedule(self, deadline: float) -> None:
        """Change the deadline, also for a wait that is under way."""
        self._deadline = deadline
        if self._timer is None or deadline < self._timer.when():
            self.close()
            self._timer = asyncio.get_running_loop().call_at(deadline, self._on_timer)

    def close(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = None

    def _on_timer(self) -> None:
        self._timer = None
        if self._waiter is None or self._expired:
            return
        if self._deadline > asyncio.get_running_loop().time():
            self.reschedule(self._deadline)
        else:
            self._expired = self._waiter.cancel()
