"""The slow work on history, one job at a time."""

import asyncio
import logging
import os
from collections.abc import Awaitable, Callable, Collection, Coroutine
from typing import TypeVar

from outrider.core.errors import OutriderError
from outrider.daemon.service_host import ServiceHost
from outrider.host.git import stalled_commands
from outrider.sessions.cleanup.gc import Collector
from outrider.sessions.cleanup.remove_sessions import Removal

_PAUSE_S = 1

T = TypeVar("T")

log = logging.getLogger(__name__)


class Maintenance:
    def __init__(self, daemon: ServiceHost) -> None:
        supervisor, intake = daemon.supervisor({}), daemon.intake({})
        self._daemon = daemon
        self.removal = Removal(supervisor, intake, self._forget)
        self.collector = Collector(supervisor, intake, self.removal)
        self._turn = asyncio.Lock()
        self._in_line: list[
            stalled_commands.Patience
        ] = []  # Of the job that has the turn, and those that wait for it.
        self._jobs: set[asyncio.Task[object]] = set()
        self._supervisor = supervisor
        self._finishing: asyncio.Task[None] | None = None
        self._finish_later(0)

    async def do(self, job: Callable[[], Awaitable[T]]) -> T:
        """The job goes on if its caller leaves: a thread cannot be stopped, and a removal should not be."""
        self.removal.give_way()
        return await asyncio.shield(self._keep(self._in_turn(job)))

    @property
    def busy(self) -> bool:
        return bool(self._jobs)

    async def close(self) -> None:
        for job in self._jobs:
            job.cancel()
        await asyncio.gather(*self._jobs, return_exceptions=True)

    async def _in_turn(self, job: Callable[[], Awaitable[T]]) -> T:
        """A job whose git stands still may not keep a later one waiting."""
        for earlier in self._in_line:
            earlier.shorten()
        patience = stalled_commands.current_patience()
        self._in_line.append(patience)
        try:
            async with self._turn:
                done = await job()
        finally:
            self._in_line.remove(patience)
        self._finish_later(_PAUSE_S)
        return done

    async def _forget(self, conversations: Collection[str], runs: Collection[str]) -> None:
        """The guard's record holds the text of removed sessions too. Its chain stays, and tells of the erasure."""
        if os.path.isdir(self._daemon.home.rescued):
            from outrider.guard.rescue.storage import RescueStore

            await asyncio.to_thread(RescueStore(self._daemon.home).erase_runs, runs)
        if os.path.isdir(self._daemon.home.record):
            from outrider.daemon.guard.record_writer import RecordWriter
            from outrider.guard.record.expiry import expire_delegated

            await self._daemon.part(RecordWriter).use_apart(
                lambda record: expire_delegated(record, conversations, runs)
            )

    def _keep(self, work: Coroutine[object, None, T]) -> asyncio.Task[T]:
        task = asyncio.create_task(work)
        self._jobs.add(task)
        task.add_done_callback(self._jobs.discard)
        return task

    def _finish_later(self, pause_s: float) -> None:
        if self.removal.unfinished and (self._finishing is None or self._finishing.done()):
            self._finishing = self._keep(self._finish(pause_s))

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
