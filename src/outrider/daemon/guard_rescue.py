"""The daemon's part in rescue copies: it makes them off the loop, and tidies them in the background."""

import asyncio
from contextlib import suppress

from outrider.daemon.wiring import Daemon
from outrider.guard.gate import Case
from outrider.guard.rescue import keeping
from outrider.guard.rescue.shelf import Shelf


class Rescue:
    def __init__(self, daemon: Daemon) -> None:
        self._shelf = Shelf(daemon.home)
        self._tidying: asyncio.Task[None] | None = None

    @property
    def busy(self) -> bool:
        return self._tidying is not None and not self._tidying.done()

    async def close(self) -> None:
        if self._tidying:
            await self._tidying

    async def before_verdict(self, case: Case) -> None:
        await asyncio.to_thread(keeping.before_verdict, case)
        if not self.busy and self._shelf.is_untidy():
            self._tidying = asyncio.create_task(self._tidy())

    async def after_verdict(self, case: Case) -> None:
        await asyncio.to_thread(keeping.after_verdict, case)

    async def _tidy(self) -> None:
        with suppress(OSError):
            await asyncio.to_thread(self._shelf.tidy)
