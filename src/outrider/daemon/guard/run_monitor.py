"""One run beside the guard: its decisions become events, and each command and edit must have met a hook.

Nothing of the guard is loaded for a cloud run until its first call.
"""

import asyncio
import json
import logging
import os
import time
from collections import deque
from collections.abc import Coroutine, Sequence
from contextlib import closing, suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any

import msgspec

from outrider.core import states
from outrider.core.capabilities import capabilities_of
from outrider.core.errors import OutriderError, Unguarded
from outrider.core.events import Decision, Edit, Event, FileDiff, Item, ToolResult, ToolUse, note
from outrider.core.next_steps import (
    Option,
    advice,
    explained,
)
from outrider.core.runtime import RunSpec
from outrider.core.wording import one_line
from outrider.daemon.guard.decisions import DecisionDeduper
from outrider.host.git.threads import in_thread
from outrider.sessions.run.live import LiveRun
from outrider.sessions.store.rows import Stop

if TYPE_CHECKING:
    from outrider.daemon.guard.call_results import Report
    from outrider.daemon.guard.service import Guard
    from outrider.daemon.guard.stream_calls import SeenCall, Stream
    from outrider.daemon.service_host import ServiceHost
    from outrider.guard.run_context import RunContext
    from outrider.host.git.ignored_files import IgnoredFiles

ENFORCED, OBSERVED = "enforced", "observed"

_CHANGING = ("shell", "edit", "write", "delete", "apply_agent_diff")
_OURS = ("check", "set_up")
_VM_ROOT, _VM_HOME = "/workspace", "/home/ubuntu"
_FLAGGED = (
    "The guard flagged calls that it could only observe, not stop: `outrider events SESSION --kind decision`."
)
_SLICE_S = 0.002  # Hooks wait for the same loop.

log = logging.getLogger(__name__)


def has_orders(task: RunSpec) -> bool:
    return capabilities_of(task.options.runtime).works_here or bool(task.options.policy_ref)


def orders_for(task: RunSpec) -> "RunContext":
    from outrider.guard.run_context import RunContext

    options, place = task.options, task.place
    orders = RunContext(task.run, session=task.session, runtime=options.runtime, mode=options.mode)
    orders.unguarded, orders.mcp_allow = bool(options.unguarded), options.mcp_allow
    orders.stage, orders.trace = options.stage or "", options.trace or ""
    if capabilities_of(options.runtime).works_here:
        orders.tree, orders.cwd = (
            place.repo,
            place.repo if capabilities_of(options.runtime).uses_worker else str(place.cwd),
        )
    else:
        orders.tree, orders.cwd, orders.user_home = _VM_ROOT, _VM_ROOT, _VM_HOME
        orders.policies = [place.repo] if place.cwd else []
    return orders


class RunMonitor:
    def __init__(self, daemon: "ServiceHost", live: LiveRun) -> None:
        self.live = live
        self.breach: Unguarded | None = None
        self._daemon = daemon
        self._home = daemon.home
        self._placed = False  # It has orders on the disk, and hooks can find it.
        self._tally = DecisionDeduper()
        self._read = 0
        self._saved_conversation = ""
        self._open: dict[str, ToolUse] = {}
        self._asked: set[str] = set()  # Calls that were put to `refusal`.
        self._changes = 0  # How many commands and edits have run.
        self._unjudged: deque[SeenCall] = deque()
        self._unreported: deque[Report] = deque()
        self._last_ended = ""  # The id of the call that an edit in the stream belongs to.
        self._is_recalling = False
        self._ignored: asyncio.Task[IgnoredFiles] | None = None
        self._teller: asyncio.Task[None] | None = None
        self._questions: dict[str, asyncio.Task[None]] = {}

    @cached_property
    def guard(self) -> "Guard":
        from outrider.daemon.guard.service import Guard

        return self._daemon.part(Guard)

    @cached_property
    def stream(self) -> "Stream":
        from outrider.daemon.guard.stream_calls import Stream

        return Stream(self._home, self._orders)

    @cached_property
    def _orders(self) -> "RunContext":
        orders = orders_for(self.live.spec)
        orders.policies += self._origin
        return orders

    @property
    def _origin(self) -> list[str]:
        """A worktree's run is also under the policy of the checkout that it was made from."""
        return [self.live.session.repo] if self.live.session.worktree else []

    @property
    def orders(self) -> "RunContext":
        self._orders.conversation = self.live.conversation.id or ""
        return self._orders

    @property
    def _strict(self) -> bool:
        return self._placed and self._orders.hooked

    async def begin(self) -> None:
        live = self.live
        if live.spec.place.in_git and capabilities_of(live.spec.options.runtime).works_here:
            self._ignored = asyncio.create_task(in_thread(self._list_ignored))
        if has_orders(live.spec):
            await asyncio.to_thread(self._move_in)
        if self._placed:
            self.guard.watches[live.run.id] = self
        if not self._strict and live.run.guard is None:
            await live.set_guard_status(OBSERVED)
        if live.recovered:
            self._recall()

    def _list_ignored(self) -> "IgnoredFiles":
        from outrider.host.git.ignored_files import IgnoredFiles

        return IgnoredFiles(self.live.spec.place.repo, os.path.join(self.live.spec.folder, "ignored"))

    def _move_in(self) -> None:
        from outrider.daemon.guard.admission import begin

        if orders := begin(self._home, self.live.spec, self._origin, self.live.conversation.id or ""):
            self._orders, self._placed = orders, True

    def _recall(self) -> None:
        """Go over what an earlier daemon stored, so that nothing is told twice or not at all."""
        supervisor, run = self._daemon.supervising, self.live.run
        assert supervisor

        def stored(kind: str) -> list[tuple[int, bytes]]:
            with closing(
                supervisor.store.events.rows(run.session, run.first_seq or 0, None, kind, run.number)
            ) as rows:
                return [(row[0], row[-1]) for row in rows]

        self._tally.told = {msgspec.json.decode(body, type=Decision).id for _, body in stored("decision")}
        self.catch_up()
        decode = msgspec.json.Decoder(ToolUse | ToolResult | FileDiff).decode
        rows = sorted(stored("tool_use") + stored("tool_result") + stored("file_diff"))
        self._is_recalling = True
        for event in (decode(body) for _, body in rows):
            self.stream.recall(event)
            self._see(event)
        self._is_recalling = False
        self.catch_up()

    async def end(self) -> None:
        """The agent's work is over."""
        self.catch_up()
        if self._status != ENFORCED and self._open:
            self._unjudged += map(self.stream.take, filter(self._is_ours_to_judge, self._open.values()))
        if self._unjudged or self._unreported:
            self._tell()
        if self._teller:
            await self._teller
        await self.leave()
        if self.live.run.guard is None:
            await self.live.set_guard_status(OBSERVED)
        if self.live.run.options.mode == "supervised":
            await self.guard.withdraw(self.live.run.id)
        if capabilities_of(self.live.spec.options.runtime).works_here:
            await self._move_out()

    async def _move_out(self) -> None:
        from outrider.daemon.guard.admission import move_out

        assert self._daemon.supervising
        if trouble := await asyncio.to_thread(
            move_out, self._home, self.live.spec, self._daemon.supervising.live
        ):
            await self.live.announce(note(trouble))

    async def leave(self) -> None:
        """This daemon is done with the run."""
        if self._placed:
            self.guard.watches.pop(self.live.run.id, None)
        tasks = [task for task in (self._teller, self._ignored, *self._questions.values()) if task]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def linked(self) -> None:
        """A hook can arrive just before the stream has said which conversation the run is."""
        for _ in range(200):
            if self.live.conversation.id:
                return
            await asyncio.sleep(0.01)

    async def refusal(self, call: ToolUse) -> str | None:
        self.catch_up()  # The call has met its hook first.
        said = await self.guard.refusal(self, call, "check" if call.tool in _OURS else "acp")
        if not self.orders.unguarded:
            self._asked.add(call.id)
        await self._told()  # Before the call's own events go on.
        return said

    async def withhold(self, items: Sequence[Item]) -> Sequence[Item]:
        """As `Escort.withhold`."""
        has_calls = any(type(item) in (ToolUse, ToolResult, Edit) for item in items)
        if has_calls or ("stream" in vars(self) and self.stream.is_busy):
            return await self.stream.withhold(items, self._ignored)
        return items

    def observe(self, events: Sequence[Event]) -> None:
        for event in events:
            self._see(event)
        if self._placed and any(type(event) is ToolUse for event in events):
            self.catch_up()
        elif self._unjudged or self._unreported:
            self._tell()

    def _see(self, event: Event) -> None:
        if type(event) is ToolUse:
            self._open[event.id] = event
        elif type(event) is ToolResult and (call := self._open.pop(event.id, None)):
            self._ended(call, event)
        elif type(event) is FileDiff and self._orders.results_from_stream:
            from outrider.daemon.guard.call_results import of_edit

            self._unreported.append(of_edit(self.orders, self._last_ended, event))

    def _ended(self, call: ToolUse, result: ToolResult) -> None:
        if result.input is not None:
            call = ToolUse(call.id, call.tool, result.title or call.title, result.input)
        whole, self._last_ended = self.stream.take(call), call.id
        if self._orders.results_from_stream and call.tool not in _OURS:
            self._report(whole, call, result)
        ran = result.status == "ok" or result.exit_code is not None
        if self._strict:
            self.catch_up()
            self._changes += ran and call.tool in _CHANGING
            if self._changes > len(self._tally.let_through) and not self.breach:
                self._stop_for(call)
        if result.status != "refused" and self._status != ENFORCED and self._is_ours_to_judge(call):
            self._unjudged.append(whole)
        self._asked.discard(call.id)

    def _report(self, whole: "SeenCall", stored: ToolUse, result: ToolResult) -> None:
        from outrider.daemon.guard.call_results import of_result, tell_trail

        self._unreported.append(of_result(self.orders, stored, result))
        if whole.entry.tool == "Shell" and not self._is_recalling:
            tell_trail(self._home, self.orders, whole, result)

    def _is_ours_to_judge(self, call: ToolUse) -> bool:
        unguarded = self.live.run.options.unguarded
        return call.id not in self._asked and (call.tool not in _OURS or bool(unguarded))

    def _stop_for(self, call: ToolUse) -> None:
        self.breach = Unguarded(
            f'The agent ran "{call.tool} {one_line(call.title, 200)}" with no hook of the guard seen to allow it,'
            " so the run was stopped.",
            advice(
                "Check the work tree, and run `outrider doctor`.",
                Option("unguarded", aside=" With {}, calls are only observed."),
            ),
        )
        self.live.stop(Stop(states.FAILED, str(self.breach), explained(self.breach)))
        self._tell()

    def catch_up(self) -> None:
        """Read what the run's hooks have left, with or without a daemon."""
        if self._strict:
            with suppress(OSError), open(self._orders.notes(self._home), "rb") as file:
                file.seek(self._read)
                lines = file.read().rpartition(b"\n")
                self._read += len(lines[0]) + len(lines[1])
                for line in lines[0].splitlines():
                    with suppress(ValueError):  # A full disk cuts lines short.
                        self._absorb(json.loads(line))
        if self._placed and self.orders.conversation != self._saved_conversation:
            self._save_conversation()
        self._tell()

    def _save_conversation(self) -> None:
        """A hook that finds no daemon needs it wherever the variable that names a run is not enough."""
        self._saved_conversation = self.orders.conversation
        if (
            self._orders.unguarded
            or capabilities_of(self._orders.runtime).uses_worker
            or self._orders.mode == "supervised"
        ):
            with suppress(OutriderError):
                self._orders.write(self._home)

    def take(self, told: dict[str, Any]) -> None:
        """A note from a decision in this daemon. Its event waits until the stream has shown a call."""
        if told["source"] != "hook" or self._strict:
            self._absorb(told)
            if self._open or "id" not in told:
                self._tell()

    def _absorb(self, told: dict[str, Any]) -> None:
        self._tally.take(told, strict=self._strict, unguarded=self._orders.unguarded)
        if told.get("verdict") == "hold" and not told["passes"]:
            name = told["id"]
            if name not in self._questions or self._questions[name].done():
                self._questions[name] = _spawn(self._ask(name))

    async def _ask(self, name: str) -> None:
        await self._told()
        await self.guard.ask(self.live, name)

    @property
    def _status(self) -> str | None:
        if self.breach or not self._strict or self._orders.unguarded:
            return OBSERVED
        return ENFORCED if self._tally.hooked else self.live.run.guard

    @property
    def _is_due(self) -> bool:
        waiting = self._tally.untold or self._unjudged or self._unreported
        return bool(waiting) or self._status != self.live.run.guard

    def _tell(self) -> None:
        if (self._teller is None or self._teller.done()) and self._is_due:
            self._teller = _spawn(self._store())

    async def _told(self) -> None:
        self._tell()
        if self._teller and not self._teller.done():
            await asyncio.shield(self._teller)

    async def _store(self) -> None:
        while self._is_due:
            pause = time.monotonic() + _SLICE_S
            await self._look_back(pause)
            while self._unreported and time.monotonic() < pause:
                await self.guard.report(self, *self._unreported.popleft())
            items, self._tally.untold = self._tally.untold, []
            if self._status != self.live.run.guard:
                await self.live.set_guard_status(self._status, *items)
            elif items:
                await self.live.announce(*items)
            await asyncio.sleep(0)

    async def _look_back(self, pause: float) -> None:
        afresh = True
        while self._unjudged and time.monotonic() < pause:
            case, afresh = await self.guard.look_back(self, self._unjudged.popleft(), afresh=afresh), False
            if case and (verdict := case.verdict):
                reason = f"{verdict.reason} {case.remark}"
                text = f"{one_line(case.title, 200)} - {reason}"
                self._tally.decide(Decision(case.id, verdict.action, verdict.rule, text, reason))
                if verdict.stops:
                    self._tally.remark(_FLAGGED)


def _spawn(work: Coroutine[None, None, None]) -> asyncio.Task[None]:
    def report(task: asyncio.Task[None]) -> None:
        if not task.cancelled() and (error := task.exception()):
            log.error("the guard's watch failed", exc_info=error)

    task = asyncio.create_task(work)
    task.add_done_callback(report)
    return task
