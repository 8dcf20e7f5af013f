"""What every view works with: the daemon, the guard's record, and word of when either has changed."""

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
_RECORD_LOOK_S = 0.08

T = TypeVar("T")


class ConsoleContext:
    def __init__(self) -> None:
        self.client = aio.AsyncClient()
        self.home = self.client.pool.home
        self.diffs: OrderedDict[str, list[PatchFile]] = OrderedDict()
        self._change: asyncio.Task[None] | None = None
        self._stirred = asyncio.Event()
        self._record = Record(self.home, wait_s=0)
        self._entries = 0

    async def ask(self, method: str, **params: object) -> Any:
        return await aio.call(self.client.pool, method, params)

    async def record(self, job: Callable[[Record], T]) -> T:
        def work() -> T:
            with Record(self.home, wait_s=10) as record, explained(record.files.database):
                return job(record)

        return await asyncio.to_thread(work)

    async def asides(self, job: Callable[[Record], list[T]]) -> list[T]:
        """What the record adds to a view of sessions, which its trouble must not hide."""
        try:
            return await self.record(job)
        except OutriderError:
            return []

    def next_change(self) -> asyncio.Future[None]:
        """Take it before reading, so that a change in between is not missed. With no taker, the daemon may idle."""
        if self._change is None or self._change.done():
            self._stirred.clear()
            self._change = asyncio.create_task(self._watch())
        return asyncio.shield(self._change)

    def stir(self) -> None:
        self._stirred.set()

    def close(self) -> None:
        if self._change:
            self._change.cancel()
        self.client.close()
        self._record.close()

    async def _watch(self) -> None:
        signs = [asyncio.create_task(sign) for sign in (self._news(), self._entry(), self._stirred.wait())]
        try:
            await asyncio.wait(signs, timeout=_TICK_S, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for sign in signs:
                sign.cancel()

    async def _news(self) -> None:
        try:
            await self.ask("console.news", timeout_s=_TICK_S * 0.9)
        except OutriderError:  # Each view meets the same error, and shows it.
            await asyncio.sleep(_TICK_S)

    async def _entry(self) -> None:
        """Hooks may write to the record by themselves, and tell nobody."""
        seen = self._entries
        while self._entries == seen:
            await asyncio.sleep(_RECORD_LOOK_S)
            with suppress(OutriderError):
                self._entries = self._record.last_seq()


DESK = web.AppKey("desk", ConsoleContext)
