"""The daemon's part in rescue copies: it makes them off the loop, and tidies them in the background."""

import asyncio
from contextlib import suppress

from outrider.daemon.service_host import ServiceHost
from outrider.guard.judged_call import JudgedCall
from outrider.guard.rescue import make_copies
from outrider.guard.rescue.storage import RescueStore


class Rescue:
    """Runs `make_copies`, which describes each step, in a thread."""

    def __init__(self, daemon: ServiceHost) -> None:
        self._copies = RescueStore(daemon.home)
        self._tidying: asyncio.Task[None] | None = None

    @property
    def busy(self) -> bool:
        return self._tidying is not None and not self._tidying.done()

    async def close(self) -> None:
        if self._tidying:
            await self._tidying

    async def before_verdict(self, call: JudgedCall) -> None:
        await asyncio.to_thread(make_copies.before_verdict, call)
        if not self.busy and self._copies.is_untidy():
            self._tidying = asyncio.create_task(self._tidy())

    async def after_verdict(self, call: JudgedCall) -> None:
        await asyncio.to_thread(make_copies.after_verdict, call)

    async def _tidy(self) -> None:
        with suppress(OSError):
            await asyncio.to_thread(self._copies.tidy)
