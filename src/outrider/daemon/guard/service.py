"""The daemon's side of the guard: it answers hooks, and finds each hold its decider."""

import asyncio
import re
import sqlite3
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING

from outrider.core.errors import OutriderError
from outrider.core.events import ToolUse
from outrider.core.questions import Choice, Question
from outrider.core.runtime import Stopped
from outrider.daemon.guard.call_results import shell_at_rest
from outrider.daemon.guard.stream_calls import HEAVY_BYTES, SeenCall
from outrider.daemon.service_host import ServiceHost
from outrider.guard import holds
from outrider.guard.cursor.payloads import GATES
from outrider.guard.decide import HookInput, JudgedCall, hear, judge
from outrider.guard.entry import Entry
from outrider.guard.holds import Hold
from outrider.guard.run_context import RunContext
from outrider.host.process.own_processes import RUN_ID_VARIABLE
from outrider.sessions.run.live import LiveRun

if TYPE_CHECKING:
    from outrider.daemon.guard.record_writer import RecordWriter
    from outrider.daemon.guard.rescue_copies import Rescue
    from outrider.daemon.guard.run_monitor import RunMonitor

_LOOK_S = 0.1
# The guard may ask git about such a call, and git can be slow.
_MAY_ASK_GIT = re.compile(rb"git\b.{0,200}?\b(?:restore|checkout|branch)\b")
_CHOICES = [Choice("approve", "Approve"), Choice("deny", "Deny")]


class Guard:
    def __init__(self, daemon: ServiceHost) -> None:
        self.watches: dict[str, RunMonitor] = {}  # Of the runs whose calls meet hooks.
        self._daemon = daemon
        self._home = daemon.home
        self._reviews: dict[str, asyncio.Task[None]] = {}

    @cached_property
    def _recording(self) -> "RecordWriter":
        """A run that is only observed may never need it."""
        from outrider.daemon.guard.record_writer import RecordWriter

        return self._daemon.part(RecordWriter)

    @cached_property
    def _rescue(self) -> "Rescue":
        from outrider.daemon.guard.rescue_copies import Rescue

        return self._daemon.part(Rescue)

    @property
    def busy(self) -> bool:
        return bool(self._reviews)

    async def close(self) -> None:
        for review in self._reviews.values():
            review.cancel()
        await asyncio.gather(*self._reviews.values(), return_exceptions=True)

    async def answer(self, delivery: HookInput) -> bytes:
        """Empty for a hold or a lock, which are the hook's own work."""
        mark = delivery.env.get(RUN_ID_VARIABLE, "")
        if (watch := self.watches.get(mark)) and watch.orders.unguarded and delivery.event in GATES:
            await watch.linked()
        if watch and watch.orders.results_from_stream and delivery.event == "beforeShellExecution":
            await shell_at_rest(self._home, watch.orders)
            delivery.is_watched = True
        runs = [watch.orders for watch in self.watches.values()]

        def known() -> Iterator[RunContext]:
            yield from runs
            # A daemon that a hook has started has not taken up the runs.
            if mark and not watch:
                yield from RunContext.all(self._home)

        if len(delivery.data) > HEAVY_BYTES or _MAY_ASK_GIT.search(delivery.data):
            case = await asyncio.to_thread(hear, self._home, delivery, known)
        else:
            case = hear(self._home, delivery, known)
        owner = self.watches.get(case.orders.run) if case.orders else None
        if owner:
            case.secrets |= _secrets_of(owner)  # The hook's environment need not be the caller's.
        if case.needs_rescue:
            await self._rescue.before_verdict(case)
        if case.verdict and case.verdict.action == "block":
            await self._recording.use(lambda record: Hold(record, case).open())
        if case.locks or (case.verdict and case.verdict.action == "hold"):
            return b""
        if case.needs_rescue:
            await self._rescue.after_verdict(case)
        case.conclude()
        await self._keep(case, owner)
        return case.answer()

    async def held(self, name: str) -> None:
        stop = await self._recording.use(lambda record: holds.find(record, name))
        watch = self.watches.get(stop["run"])
        if watch:
            watch.catch_up()
        if stop["decider"] == "reviewer" and stop["state"] == holds.WAITING and name not in self._reviews:
            from outrider.daemon.guard.reviewer import review

            task = self._reviews[name] = asyncio.create_task(
                review(self._daemon, stop, watch.live if watch else None)
            )
            task.add_done_callback(lambda _: self._reviews.pop(name))

    async def refusal(self, watch: "RunMonitor", call: ToolUse, source: str) -> str | None:
        """For a call that we ourselves can stop: an ACP request, a check or a worktree's set-up."""
        case = await self._judged(watch, await watch.stream.understood(call), source)
        if case.needs_rescue:
            await self._rescue.before_verdict(case)
        if case.stops:
            use = self._recording.use
            hold = await use(lambda record: Hold(record, case))
            if await use(lambda _: hold.open()):
                await self._keep(case, watch)
                await self.held(case.id)
                while await use(lambda _: hold.waits()):
                    await asyncio.sleep(_LOOK_S)
        if case.needs_rescue:
            await self._rescue.after_verdict(case)
        await self._keep(case, watch)
        return case.message() if case.stops else None

    async def look_back(self, watch: "RunMonitor", call: SeenCall, *, afresh: bool) -> JudgedCall | None:
        """Judge a call that has run. Only one that a rule applies to is recorded, and returned."""
        case = await self._judged(watch, call, "stream", afresh=afresh)
        if not (case.verdict and case.verdict.action != "allow"):
            return None
        case.remark = "It was seen only after it had run."
        await self._recording.add(case.payload, case.entry, case.verdict, **case.details())
        return case

    async def report(self, watch: "RunMonitor", payload: dict[str, object], entry: Entry) -> None:
        """Record how a call ended, as the run's stream tells it."""
        orders = watch.orders
        entry.model = watch.live.run.options.model or ""
        notes = {"trace": orders.trace} if orders.trace else None
        await self._recording.add(
            payload, entry, secrets=_secrets_of(watch), source="stream", run=orders.run, notes=notes
        )

    async def ask(self, live: LiveRun, name: str) -> None:
        """Put a hold to whoever watches the run, until it is decided in any way or its hook gives up."""
        use = self._recording.use

        async def wanted() -> str:
            stop = await use(lambda record: holds.find(record, name))
            if (stop["state"], stop["decider"]) != (holds.WAITING, "person") or stop["until"] <= time.time():
                return ""
            return f"Allow this call? {stop['title']}\n({stop['reason']} Decision {name}.)"

        with suppress(OutriderError, sqlite3.Error, Stopped):
            if not (text := await wanted()):
                return
            asking = asyncio.create_task(
                live.ask(Question(name, text, _CHOICES, approval=True), is_hold=True)
            )
            try:
                while not asking.done() and await wanted():
                    await asyncio.wait([asking], timeout=_LOOK_S)
                if asking.done():
                    state = holds.APPROVED if asking.result() == ["approve"] else holds.DENIED
                    await use(lambda record: holds.decide(record, holds.find(record, name), state, "answer"))
            finally:
                asking.cancel()
                await asyncio.gather(asking, return_exceptions=True)

    async def withdraw(self, run: str) -> None:
        with suppress(OutriderError, sqlite3.Error):
            await self._recording.use(lambda record: holds.withdraw(record, run))

    async def _judged(
        self, watch: "RunMonitor", call: SeenCall, source: str, *, afresh: bool = True
    ) -> JudgedCall:
        (use, entry), orders = call, watch.orders
        entry.conversation, entry.model = orders.conversation, watch.live.run.options.model or ""
        payload: dict[str, object] = {"tool_name": use.tool, "tool_input": use.input, "run": orders.run}
        case = JudgedCall(self._home, payload, entry, orders, source)
        case.secrets = _secrets_of(watch)
        if len(entry.command) > HEAVY_BYTES:
            await asyncio.to_thread(judge, case, afresh=afresh)
        else:
            judge(case, afresh=afresh)
        return case

    async def _keep(self, case: JudgedCall, watch: "RunMonitor | None") -> None:
        await self._recording.add(case.payload, case.entry, case.verdict, **case.details())
        if (note := case.tell_run()) and watch:
            watch.take(note)


def _secrets_of(watch: "RunMonitor") -> frozenset[str]:
    return watch.live.redactor.secrets
