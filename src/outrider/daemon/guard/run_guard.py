"""The escort of every run: where the guard, which knows no runs, meets them."""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager

from outrider.core.events import Event, Item, ToolUse
from outrider.core.next_steps import (
    Note,
)
from outrider.core.options import Options
from outrider.core.runtime import Env, RunSpec
from outrider.daemon.guard.run_monitor import RunMonitor, has_orders, orders_for
from outrider.daemon.service_host import ServiceHost
from outrider.sessions.run.live import LiveRun


class DaemonRunGuard:
    def __init__(self, daemon: ServiceHost, model_notes: Callable[[Options, Env], list[str]]) -> None:
        self._model_notes = model_notes
        self._daemon = daemon
        self._watches: dict[str, RunMonitor] = {}

    async def admit(self, task: RunSpec, env: Env) -> list[Note]:
        notes = await asyncio.to_thread(self._give_orders, task, env) if has_orders(task) else []
        if task.options.model is None:
            return notes
        return notes + self._model_notes(task.options, env)

    def _give_orders(self, task: RunSpec, env: Env) -> list[Note]:
        from outrider.daemon.guard.admission import admit

        return admit(self._daemon.home, task, env, orders_for(task))

    @asynccontextmanager
    async def guarding(self, live: LiveRun) -> AsyncIterator[None]:
        watch = self._watches[live.run.id] = RunMonitor(self._daemon, live)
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

    async def denial_reason(self, live: LiveRun, call: ToolUse) -> str | None:
        return await self._watches[live.run.id].refusal(call)
