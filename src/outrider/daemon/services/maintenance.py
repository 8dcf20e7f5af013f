"""Runs the slow jobs on the stored history, such as `rm` and `gc`, one at a time."""

import asyncio
import logging
import os
from collections.abc import Awaitable, Callable, Collection, Coroutine
from typing import TypeVar

from outrider.core.errors import OutriderError
from outrider.daemon.service_host import ServiceHost
from outrider.host.git import stalled_commands
from outrider.sessions.cleanup.gc import GarbageCollector
from outrider.sessions.cleanup.remove_sessions import SessionRemover

_PAUSE_S = 1

T = TypeVar("T")

log = logging.getLogger(__name__)


class Maintenance:
    """The queue of those jobs. It also finishes a removal that was cut short."""

    def __init__(self, daemon: ServiceHost) -> None:
        supervisor = daemon.supervisor({})
        intake = daemon.intake({})
        self._daemon = daemon
        self.removal = SessionRemover(supervisor, intake, self._erase_from_guard)
        self.collector = GarbageCollector(supervisor, intake, self.removal)
        self._turn = asyncio.Lock()
        # How long git may stand still, for the job that has the turn and for those that wait for it.
        self._queued: list[stalled_commands.StallLimit] = []
        self._jobs: set[asyncio.Task[object]] = set()
        self._supervisor = supervisor
        self._finishing: asyncio.Task[None] | None = None
        self._finish_later(0)

    async def do(self, job: Callable[[], Awaitable[T]]) -> T:
        """Run a job in its turn. It goes on if its caller leaves, since a removal must not stop halfway."""
        self.removal.give_way()
        return await asyncio.shield(self._start_job(self._in_turn(job)))

    @property
    def busy(self) -> bool:
        return bool(self._jobs)

    async def close(self) -> None:
        for job in self._jobs:
            job.cancel()
        await asyncio.gather(*self._jobs, return_exceptions=True)

    async def _in_turn(self, job: Callable[[], Awaitable[T]]) -> T:
        """Wait for the earlier jobs, though not for ever for one whose git stands still, and then run `job`."""
        for earlier in self._queued:
            earlier.shorten()
        stall_limit = stalled_commands.current_stall_limit()
        self._queued.append(stall_limit)
        try:
            async with self._turn:
                done = await job()
        finally:
            self._queued.remove(stall_limit)
        self._finish_later(_PAUSE_S)
        return done

    async def _erase_from_guard(self, conversations: Collection[str], runs: Collection[str]) -> None:
        """Erase removed sessions from the guard's rescue copies and record, whose chain notes the erasure."""
        if os.path.isdir(self._daemon.home.rescued):
            from outrider.guard.rescue.storage import RescueStore

            await asyncio.to_thread(RescueStore(self._daemon.home).erase_runs, runs)
        if os.path.isdir(self._daemon.home.record):
            from outrider.daemon.guard.record_writer import RecordWriter
            from outrider.guard.record.expiry import expire_delegated

            await self._daemon.service(RecordWriter).use_apart(
                lambda record: expire_delegated(record, conversations, runs)
            )

    def _start_job(self, work: Coroutine[object, None, T]) -> asyncio.Task[T]:
        job = asyncio.create_task(work)
        self._jobs.add(job)
        job.add_done_callback(self._jobs.discard)
        return job

    def _finish_later(self, pause_s: float) -> None:
        if self.removal.unfinished and (self._finishing is None or self._finishing.done()):
            self._finishing = self._start_job(self._finish(pause_s))

    async def _finish(self, pause_s: float) -> None:
        """Take up a removal that was cut short, or that left a large store to be rewritten."""
        try:
            while self.removal.unfinished:
                await asyncio.sleep(pause_s)
                while pause_s and self._supervisor.live:
                    await asyncio.sleep(pause_s)
                async with self._turn:
                    await self.removal.finish()
                pause_s = _PAUSE_S
        except OutriderError as error:
            log.warning("a removal is unfinished: %s", error)
