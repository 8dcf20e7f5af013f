"""The files that a live run has changed so far. Whoever asks is never kept waiting long by git."""

import asyncio
import time

from outrider.core.errors import OutriderError
from outrider.host.git.stalled_commands import StallLimit
from outrider.host.git.threads import in_thread
from outrider.host.process import caller
from outrider.host.snapshots.session_snapshots import Snapshots
from outrider.sessions.changes import net_change
from outrider.sessions.run.live import LiveRun
from outrider.sessions.store.rows import ChangedFile

_READER_TIMEOUT_S = 3
# How long git's last answer is good for, while a call is open and while none is.
_FRESH_IN_A_CALL_S = 1
_FRESH_S = 10


class LiveChanges:
    """Asks git about one run's work tree, one query at a time, and keeps the last answer."""

    def __init__(self, live: LiveRun, snapshots: Snapshots) -> None:
        self.last_seen: list[ChangedFile] | None = None
        self._live = live
        self._snapshots = snapshots
        self._query: asyncio.Task[None] | None = None
        self._asked_at = 0.0
        self._calls_ended_when_asked = 0
        self._is_closed = False

    async def files(self, start_snapshot: str) -> list[ChangedFile] | None:
        """Return the changed files. If git is slow, the answer is the one that it gave before."""
        deadline = time.monotonic() + _READER_TIMEOUT_S
        await self._wait_for_query(deadline)
        if self._is_query_due():
            self._asked_at = time.monotonic()
            self._calls_ended_when_asked = self._live.progress.calls_ended
            self._query = asyncio.create_task(self._ask_git(start_snapshot))
        await self._wait_for_query(deadline)
        return self.last_seen

    async def close(self) -> None:
        """End the query that is under way, and begin no other."""
        self._is_closed = True
        if self._query and self._query.cancel():
            await asyncio.wait([self._query])

    async def _wait_for_query(self, deadline: float) -> None:
        if self._query and not self._query.done():
            left_s = min(deadline, self._asked_at + _READER_TIMEOUT_S) - time.monotonic()
            await asyncio.wait([self._query], timeout=max(left_s, 0))

    def _is_query_due(self) -> bool:
        if self._is_closed or self._live.git_stalled:
            return False
        if self._query is None:
            return True
        if not self._query.done():
            return False
        progress = self._live.progress
        if progress.calls_ended != self._calls_ended_when_asked:
            return True
        fresh_s = _FRESH_IN_A_CALL_S if progress.calls else _FRESH_S
        return time.monotonic() - self._asked_at > fresh_s

    async def _ask_git(self, start_snapshot: str) -> None:
        # This task was made for a reader, who need not be the run's caller.
        caller.act_for(self._live.caller)
        stall_limit = StallLimit()
        stall_limit.shorten()
        stall_limit.use()
        try:
            self.last_seen = await in_thread(
                net_change.changed_so_far, self._snapshots, self._live.session, start_snapshot
            )
        except OutriderError:
            self.last_seen = None
