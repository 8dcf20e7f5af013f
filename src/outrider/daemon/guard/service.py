"""The guard's service in the daemon: it answers hooks, judges runs' calls, and finds each hold its decider."""

import asyncio
import re
import sqlite3
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Protocol

from outrider.core.errors import OutriderError
from outrider.core.events import ToolUse
from outrider.core.questions import Choice, Question
from outrider.core.runtime import Stopped
from outrider.daemon.guard.results_from_stream import CallReport, wait_for_shell_folder
from outrider.daemon.guard.stream_calls import HEAVY_BYTES, SeenCall, StreamCalls
from outrider.daemon.service_host import ServiceHost
from outrider.guard import dialects, holds, hook_events
from outrider.guard.cursor import stream_payloads
from outrider.guard.decide import judge, judge_hook
from outrider.guard.hook_events import HookInput
from outrider.guard.hosts.calls import unanswered_note
from outrider.guard.judged_call import JudgedCall
from outrider.guard.record.stopped_calls import APPROVED, DENIED, WAITING, StoppedCall
from outrider.guard.record.store import Record
from outrider.guard.run_context import RunContext
from outrider.guard.stopping import Hold
from outrider.host.process.own_processes import RUN_ID_VARIABLE
from outrider.sessions.run.live import LiveRun

if TYPE_CHECKING:
    from outrider.daemon.guard.record_writer import RecordWriter
    from outrider.daemon.guard.rescue_copies import Rescue
    from outrider.guard.run_context import RunNote

_POLL_S = 0.1
# The guard may ask git about such a call, and git can be slow.
_MAY_ASK_GIT = re.compile(rb"git\b.{0,200}?\b(?:restore|checkout|branch)\b")
_CHOICES = [Choice("approve", "Approve"), Choice("deny", "Deny")]
_HOST_CHOICES = [*_CHOICES, Choice("remember", "Approve, and remember for this repository")]


class MonitoredRun(Protocol):
    """What this service needs of a run's monitor. `run_monitor.RunMonitor` describes each member."""

    live: LiveRun

    @property
    def context(self) -> RunContext: ...

    @property
    def stream(self) -> StreamCalls: ...

    async def wait_for_conversation(self) -> None: ...

    def catch_up(self) -> None: ...

    def add_note(self, note: "RunNote") -> None: ...


class Guard:
    """The one service that all hooks and all guarded runs share."""

    def __init__(self, daemon: ServiceHost) -> None:
        self.monitors: dict[str, MonitoredRun] = {}  # By run id, for the runs that hooks can find.
        self._daemon = daemon
        self._home = daemon.home
        self._reviews: dict[str, asyncio.Task[None]] = {}

    @cached_property
    def _writer(self) -> "RecordWriter":
        """Loaded late, since a run that is only observed may never need it."""
        from outrider.daemon.guard.record_writer import RecordWriter

        return self._daemon.service(RecordWriter)

    @cached_property
    def _rescue(self) -> "Rescue":
        from outrider.daemon.guard.rescue_copies import Rescue

        return self._daemon.service(Rescue)

    @property
    def busy(self) -> bool:
        return bool(self._reviews)

    @property
    def prevents_handover(self) -> bool:
        """A review that is cut short refuses its call, whatever the reviewer would have said."""
        return bool(self._reviews)

    async def close(self) -> None:
        for review in self._reviews.values():
            review.cancel()
        await asyncio.gather(*self._reviews.values(), return_exceptions=True)

    async def answer(self, hook: HookInput) -> bytes:
        """Return what the hook prints. It is empty for a hold or a lock, which are the hook's own work."""
        call = await self._judge_hook(hook)
        monitor = self.monitors.get(call.run)
        if monitor:
            call.secrets |= monitor.live.redactor.secrets  # The hook's environment need not be the caller's.
        if call.needs_rescue:
            await self._rescue.before_verdict(call)
        if call.verdict and call.verdict.action == "block":
            await self._writer.use(lambda record: Hold(record, call).open())
        if call.asks_for_lock or (call.verdict and call.verdict.action == "hold"):
            return b""
        if call.needs_rescue:
            await self._rescue.after_verdict(call)
        call.conclude()
        await self._write(call, monitor)
        return call.answer()

    async def _judge_hook(self, hook: HookInput) -> JudgedCall:
        run_variable = hook.env.get(RUN_ID_VARIABLE, "")
        monitor = self.monitors.get(run_variable)
        if monitor:
            await self._wait_for_stream(monitor, hook)
        monitored = [other.context for other in self.monitors.values()]

        def known_runs() -> Iterator[RunContext]:
            yield from monitored
            # A daemon that a hook has started has not taken up the runs.
            if run_variable and not monitor:
                yield from RunContext.all(self._home)

        if len(hook.data) > HEAVY_BYTES or _MAY_ASK_GIT.search(hook.data):
            return await asyncio.to_thread(judge_hook, self._home, hook, known_runs)
        return judge_hook(self._home, hook, known_runs)

    async def _wait_for_stream(self, monitor: MonitoredRun, hook: HookInput) -> None:
        """Wait until the run's stream has told what the verdict depends on. A hook can be ahead of it."""
        kind = dialects.kind_of(hook.event)
        if monitor.context.unguarded and kind in hook_events.GATES:
            await monitor.wait_for_conversation()
        if monitor.context.results_from_stream and kind == hook_events.SHELL_GATE:
            await wait_for_shell_folder(self._home, monitor.context)
            hook.is_watched = True

    async def held(self, hold_id: str) -> None:
        """Bring a hold that has begun to wait to its decider: the run's watchers, or the reviewer."""
        held = await self._find_hold(hold_id)
        monitor = self.monitors.get(held.run)
        if monitor:
            monitor.catch_up()
        if held.decider == "reviewer" and held.state == WAITING and hold_id not in self._reviews:
            from outrider.daemon.guard.reviewer import review

            live = monitor.live if monitor else None
            self._reviews[hold_id] = asyncio.create_task(review(self._daemon, held, live))
            self._reviews[hold_id].add_done_callback(lambda _: self._reviews.pop(hold_id))

    async def denial_reason(self, monitor: MonitoredRun, use: ToolUse, source: str) -> str | None:
        """Judge a call that we ourselves can stop: an ACP request, a check or a worktree's set-up."""
        call = await self._judge_seen(monitor, await monitor.stream.understand(use), source)
        if call.needs_rescue:
            await self._rescue.before_verdict(call)
        if call.stops:
            await self._wait_for_decision(monitor, call)
        if call.needs_rescue:
            await self._rescue.after_verdict(call)
        await self._write(call, monitor)
        return call.message() if call.stops else None

    async def _wait_for_decision(self, monitor: MonitoredRun, call: JudgedCall) -> None:
        hold = await self._writer.use(lambda record: Hold(record, call))
        if not await self._writer.use(lambda _: hold.open()):
            return
        await self._write(call, monitor)
        await self.held(call.id)
        while await self._writer.use(lambda _: hold.waits()):
            await asyncio.sleep(_POLL_S)

    async def judge_afterwards(
        self, monitor: MonitoredRun, seen: SeenCall, *, refresh: bool
    ) -> JudgedCall | None:
        """Judge a call that has run. Only one that a rule applies to is recorded, and returned."""
        call = await self._judge_seen(monitor, seen, "stream", refresh=refresh)
        if call.verdict is None or call.verdict.action == "allow":
            return None
        call.remark = "It was seen only after it had run."
        await self._writer.add(call.raw_payload, call.entry, call.verdict, **call.record_details())
        return call

    async def report(self, monitor: MonitoredRun, report: CallReport) -> None:
        """Record how a call ended, as the run's stream tells it."""
        context = monitor.context
        report.entry.model = monitor.live.run.options.model or ""
        await self._writer.add(
            report.payload,
            report.entry,
            secrets=monitor.live.redactor.secrets,
            source="stream",
            run=context.run,
            notes={"trace": context.trace} if context.trace else None,
        )

    async def ask(self, live: LiveRun, hold_id: str) -> None:
        """Put a hold to whoever watches the run, until it is decided in any way or its hook gives up."""
        with suppress(OutriderError, sqlite3.Error, Stopped):
            held = await self._find_hold(hold_id)
            if not _waits_for_person(held):
                return
            asking = asyncio.create_task(live.ask(_question_about(held), is_hold=True))
            try:
                while not asking.done() and _waits_for_person(await self._find_hold(hold_id)):
                    await asyncio.wait([asking], timeout=_POLL_S)
                if asking.done():
                    await self._writer.use(lambda record: _decide(record, hold_id, asking.result()))
            finally:
                asking.cancel()
                await asyncio.gather(asking, return_exceptions=True)

    async def unanswered_hosts(self, hold_ids: list[str]) -> list[str]:
        """Return a note for each of these holds that is for a host, and that nobody has decided."""
        notes = []
        for hold_id in hold_ids:
            with suppress(OutriderError, sqlite3.Error):
                held = await self._find_hold(hold_id)
                if held.is_for_host and held.state == WAITING:
                    notes.append(unanswered_note(held))
        return notes

    async def withdraw(self, run: str) -> None:
        """Close the holds of a supervised run that has ended."""
        with suppress(OutriderError, sqlite3.Error):
            await self._writer.use(lambda record: holds.withdraw(record, run))

    async def _find_hold(self, hold_id: str) -> StoppedCall:
        return await self._writer.use(lambda record: holds.find(record, hold_id))

    async def _judge_seen(
        self, monitor: MonitoredRun, seen: SeenCall, source: str, *, refresh: bool = True
    ) -> JudgedCall:
        context = monitor.context
        entry = seen.entry
        entry.conversation = context.conversation
        entry.model = monitor.live.run.options.model or ""
        call = JudgedCall(self._home, stream_payloads.of_call(seen.use, context.run), entry, context, source)
        call.secrets = monitor.live.redactor.secrets
        if len(entry.command) > HEAVY_BYTES:
            await asyncio.to_thread(judge, call, refresh=refresh)
        else:
            judge(call, refresh=refresh)
        return call

    async def _write(self, call: JudgedCall, monitor: MonitoredRun | None) -> None:
        """Add the call to the record, and tell its run."""
        await self._writer.add(call.raw_payload, call.entry, call.verdict, **call.record_details())
        note = call.append_run_note()
        if note and monitor:
            monitor.add_note(note)


def _question_about(held: StoppedCall) -> Question:
    text = f"Allow this call? {held.title}\n({held.reason} Decision {held.id}.)"
    return Question(held.id, text, _HOST_CHOICES if held.is_for_host else _CHOICES, approval=True)


def _decide(record: Record, hold_id: str, chosen: list[str]) -> None:
    if chosen == ["remember"]:
        holds.remember(record, hold_id, "answer")
    else:
        state = APPROVED if chosen == ["approve"] else DENIED
        holds.decide(record, holds.find(record, hold_id), state, "answer")


def _waits_for_person(held: StoppedCall) -> bool:
    return held.state == WAITING and held.decider == "person" and held.until > time.time()
