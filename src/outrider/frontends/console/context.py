"""Gives the views the daemon and the guard's record, and tells them when either has changed."""

import asyncio
from collections import OrderedDict
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

from aiohttp import web

from outrider.client import aio
from outrider.core.errors import OutriderError
from outrider.frontends.console.patches import PatchFile
from outrider.guard.record.store import Record
from outrider.host.sqlite import explained

_TICK_S = 1  # For what nothing announces, such as a new title.
_RECORD_POLL_S = 0.08

T = TypeVar("T")


class ConsoleContext:
    """What all requests to one console share."""

    def __init__(self) -> None:
        self.client = aio.AsyncClient()
        self.home = self.client.pool.home
        self.parsed_diffs: OrderedDict[str, list[PatchFile]] = OrderedDict()  # By digest, oldest first.
        self._watcher: asyncio.Task[None] | None = None
        self._acted = asyncio.Event()
        self._record = Record(self.home, wait_s=0)
        self._last_seq = 0

    async def call_daemon(self, method: str, **params: object) -> Any:
        return await aio.call(self.client.pool, method, params)

    def session(self, name: str) -> aio.AsyncSession:
        return aio.AsyncSession(self.client.pool, name)

    async def with_record(self, job: Callable[[Record], T]) -> T:
        """Run `job` on the guard's record, in a thread."""

        def work() -> T:
            with Record(self.home, wait_s=10) as record, explained(record.files.database):
                return job(record)

        return await asyncio.to_thread(work)

    async def with_record_or_empty(self, job: Callable[[Record], list[T]]) -> list[T]:
        """Like `with_record`, for a list that only adds to a view: a damaged record must not hide the sessions."""
        try:
            return await self.with_record(job)
        except OutriderError:
            return []

    def next_change(self) -> asyncio.Future[None]:
        """Return a future that is done when something may have changed.

        Get it before reading, so that a change in between is not missed. While nobody asks, the daemon may idle.
        """
        if self._watcher is None or self._watcher.done():
            self._acted.clear()
            self._watcher = asyncio.create_task(self._wait_for_any_change())
        return asyncio.shield(self._watcher)

    def note_action(self) -> None:
        """Have the live views drawn again now, because the user has changed something."""
        self._acted.set()

    def close(self) -> None:
        if self._watcher:
            self._watcher.cancel()
        self.client.close()
        self._record.close()

    async def _wait_for_any_change(self) -> None:
        waits = [
            asyncio.create_task(self._wait_for_daemon()),
            asyncio.create_task(self._wait_for_record()),
            asyncio.create_task(self._acted.wait()),
        ]
        try:
            await asyncio.wait(waits, timeout=_TICK_S, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for wait in waits:
                wait.cancel()

    async def _wait_for_daemon(self) -> None:
        try:
            await self.call_daemon("console.news", timeout_s=_TICK_S * 0.9)
        except OutriderError:  # Each view meets the same error, and shows it.
            await asyncio.sleep(_TICK_S)

    async def _wait_for_record(self) -> None:
        """Poll for a new entry, since a hook may write to the record by itself and tell nobody."""
        seen = self._last_seq
        while self._last_seq == seen:
            await asyncio.sleep(_RECORD_POLL_S)
            with suppress(OutriderError):
                self._last_seq = self._record.last_seq()


CONTEXT = web.AppKey("context", ConsoleContext)
