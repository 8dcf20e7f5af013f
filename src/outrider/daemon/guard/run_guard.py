"""Implements the sessions' `RunGuard` protocol: it admits each run, and gives it a monitor while it lasts."""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager

from outrider.core.events import Event, Item, ToolUse
from outrider.core.next_steps import Note
from outrider.core.options import Options
from outrider.core.runtime import Env, RunSpec
from outrider.daemon.guard.run_monitor import RunMonitor, needs_stored_context
from outrider.daemon.service_host import ServiceHost
from outrider.sessions.run.live import LiveRun


class DaemonRunGuard:
    """`RunGuard` describes each method. `model_notes` gives the warnings about a run's chosen model."""

    def __init__(self, daemon: ServiceHost, model_notes: Callable[[Options, Env], list[str]]) -> None:
        self._daemon = daemon
        self._model_notes = model_notes
        self._monitors: dict[str, RunMonitor] = {}

    async def admit(self, spec: RunSpec, env: Env) -> list[Note]:
        notes: list[Note] = []
        if needs_stored_context(spec):
            notes += await asyncio.to_thread(self._admit, spec, env)
        if spec.options.model is not None:
            notes += self._model_notes(spec.options, env)
        return notes

    def _admit(self, spec: RunSpec, env: Env) -> list[Note]:
        from outrider.daemon.guard import admission

        return admission.admit(self._daemon.home, spec, env)

    @asynccontextmanager
    async def guarding(self, live: LiveRun) -> AsyncIterator[None]:
        monitor = RunMonitor(self._daemon, live)
        self._monitors[live.run.id] = monitor
        try:
            try:
                await monitor.begin()
                yield
            except Exception:  # Not on cancellation, which means that the daemon leaves and the run goes on.
                await monitor.end()
                raise
            await monitor.end()
        finally:
            del self._monitors[live.run.id]
            await monitor.leave()
        # The agent may have finished before the stop reached it.
        if monitor.breach:
            raise monitor.breach

    async def withhold(self, live: LiveRun, items: Sequence[Item]) -> Sequence[Item]:
        monitor = self._monitors.get(live.run.id)
        return await monitor.withhold(items) if monitor else items

    def observe(self, live: LiveRun, events: Sequence[Event]) -> None:
        if monitor := self._monitors.get(live.run.id):
            monitor.observe(events)

    async def denial_reason(self, live: LiveRun, call: ToolUse) -> str | None:
        return await self._monitors[live.run.id].denial_reason(call)
