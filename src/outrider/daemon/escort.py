"""The escort of every run: where the guard, which knows no runs, meets them."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING

from outrider.core.events import Event, Item, ToolUse
from outrider.core.runtime import Env, Task
from outrider.daemon.guard_watch import Watch, has_orders, orders_for
from outrider.sessions.live import LiveRun

if TYPE_CHECKING:
    from outrider.daemon.wiring import Daemon


class RunEscort:
    def __init__(self, daemon: "Daemon") -> None:
        self._daemon = daemon
        self._watches: dict[str, Watch] = {}

    async def admit(self, task: Task, env: Env) -> list[str]:
        notes = await asyncio.to_thread(self._give_orders, task, env) if has_orders(task) else []
        if task.options.model is None:
            return notes
        from outrider.daemon.models import Models

        return notes + self._daemon.part(Models).notes(task.options, env)

    def _give_orders(self, task: Task, env: Env) -> list[str]:
        from outrider.daemon.guard_admission import admit

        return admit(self._daemon.home, task, env, orders_for(task))

    @asynccontextmanager
    async def beside(self, live: LiveRun) -> AsyncIterator[None]:
        watch = self._watches[live.run.id] = Watch(self._daemon, live)
        try:
            try:
                await watch.begin()
                yield
            except Exception:
                await watch.end()
                raise
            await watch.end()
        finally:
            del self._watches[live.run.id]
            await watch.leave()
        # The agent may have finished before the stop reached it.
        if watch.breach:
            raise watch.breach

    async def withhold(self, live: LiveRun, items: Sequence[Item]) -> Sequence[Item]:
        watch = self._watches.get(live.run.id)
        return await watch.withhold(items) if watch else items

    def observe(self, live: LiveRun, events: Sequence[Event]) -> None:
        if watch := self._watches.get(live.run.id):
            watch.observe(events)

    async def refusal(self, live: LiveRun, call: ToolUse) -> str | None:
        return await self._watches[live.run.id].refusal(call)
