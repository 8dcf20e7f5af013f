"""The files that a live run has changed so far. Whoever asks is never kept waiting long by git."""

import asyncio
import time
from collections.abc import Callable

from outrider.core.errors import OutriderError
from outrider.host.git.stalled_commands import Patience
from outrider.host.git.threads import in_thread
from outrider.host.process import caller
from outrider.sessions.run.live import LiveRun
from outrider.sessions.store.rows import ChangedFile

_READER_WAITS_S = 3
_FRESH_IN_A_CALL_S = 1
_FRESH_S = 10


class LiveChanges:
    def __init__(self, live: LiveRun, changed_since: Callable[[str], list[ChangedFile]]) -> None:
        self.last_seen: list[ChangedFile] | None = None
        self._live = live
        self._changed_since = changed_since
        self._look: asyncio.Task[None] | None = None
        self._began = 0.0
        self._results = 0  # How many calls had ended by then.
        self._closed = False

    async def files(self, opening: str) -> list[ChangedFile] | None:
        """One look is under way at a time. If it is slow, the answer is what the one before saw."""
        deadline = time.monotonic() + _READER_WAITS_S
        await self._wait(deadline)
        if self._is_due():
            self._began, self._results = time.monotonic(), self._live.progress.results
            self._look = asyncio.create_task(self._ask_git(opening))
        await self._wait(deadline)
        return self.last_seen

    async def close(self) -> None:
        self._closed = True
        if self._look and self._look.cancel():
            await asyncio.wait([self._look])

    async def _wait(self, deadline: float) -> None:
        if self._look and not self._look.done():
            left_s = min(deadline, self._began + _READER_WAITS_S) - time.monotonic()
            await asyncio.wait([self._look], timeout=max(left_s, 0))

    def _is_due(self) -> bool:
        """Git is asked again only when a call has ended, or could be writing."""
        progress = self._live.progress
        if self._closed or self._live.git_stalled or (self._look and not self._look.done()):
            return False
        fresh_s = _FRESH_IN_A_CALL_S if progress.calls else _FRESH_S
        return not self._look or self._results != progress.results or time.monotonic() - self._began > fresh_s

    async def _ask_git(self, opening: str) -> None:
        # This task was made for a reader, who need not be the run's caller.
        caller.act_for(self._live.caller)
        patience = Patience()
        patience.shorten()
        patience.use()
        try:
            self.last_seen = await in_thread(self._changed_since, opening)
        except OutriderError:
            self.last_seen = None
