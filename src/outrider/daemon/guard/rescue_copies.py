"""The daemon's part in rescue copies: it makes them off the loop, and tidies them in the background."""

import asyncio
from contextlib import suppress

from outrider.daemon.service_host import ServiceHost
from outrider.guard.decide import JudgedCall
from outrider.guard.rescue import make_copies
from outrider.guard.rescue.storage import Shelf


class Rescue:
    def __init__(self, daemon: ServiceHost) -> None:
        self._shelf = Shelf(daemon.home)
        self._tidying: asyncio.Task[None] | None = None

    @property
    def busy(self) -> bool:
        return self._tidying is not None and not self._tidying.done()

    async def close(self) -> None:
        if self._tidying:
            await self._tidying

    async def before_verdict(self, case: JudgedCall) -> None:
        await asyncio.to_thread(make_copies.before_verdict, case)
        if not self.busy and self._shelf.is_untidy():
            self._tidying = asyncio.create_task(self._tidy())

    async def after_verdict(self, case: JudgedCall) -> None:
        await asyncio.to_thread(make_copies.after_verdict, case)

    async def _tidy(self) -> None:
        with suppress(OSError):
            await asyncio.to_thread(self._shelf.tidy)
