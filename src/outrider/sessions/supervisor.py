"""Holds all live runs: decides whose turn it is, keeps their clocks, and wakes those who wait for them."""

import asyncio
import os
import shutil
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress

from outrider.core import states
from outrider.core.capabilities import capabilities_of
from outrider.core.errors import CheckoutBusy
from outrider.core.events import Event, Lifecycle
from outrider.core.next_steps import Command, Option, advice
from outrider.core.runtime import Env, RunSpec, Runtime
from outrider.host.paths import Home
from outrider.host.process import caller
from outrider.sessions.run import credentials
from outrider.sessions.run.debug_frames import DebugFrames
from outrider.sessions.run.driver import Driver
from outrider.sessions.run.guard_protocol import RunGuard
from outrider.sessions.run.live import LiveRun
from outrider.sessions.store.database import Store
from outrider.sessions.store.rows import RunRow, SessionRow, Stop
from outrider.sessions.stored_caller import remembered_caller

_TICK_S = 0.5
_MANY_RUNS = 100  # Past this, ticks come half as often, which spares the CPU while the runs are quiet.
_KEEP_FRAMES_S = 60
_KEEP_CALLER_S = 60  # For the commands that tell of a run's end.
_EXIT_TIMEOUT_S = 2  # How long a git may stand still while the daemon waits to exit.
_ANY_SESSION = 0  # No session has this number.


class Supervisor:
    """The daemon's live runs, each with the task that drives it."""

    def __init__(
        self, home: Home, store: Store, runtimes: Callable[[str], Awaitable[Runtime]], guard: RunGuard
    ) -> None:
        self.home = home
        self.store = store
        self.runtimes = runtimes
        self.guard = guard
        self.max_parallel_runs = 10
        # These three are by run id.
        self.live: dict[str, LiveRun] = {}
        self.drivers: dict[str, Driver] = {}
        self.frames: dict[str, DebugFrames] = {}
        self.reserved: dict[str, SessionRow] = {}  # The work trees that an undo or an apply is writing in.
        self._ended_callers: dict[str, caller.Caller] = {}
        self._queues: dict[int, list[LiveRun]] = {}  # By session number.
        self._driver_tasks: set[asyncio.Task[None]] = set()
        self._ticker: asyncio.Task[None] | None = None
        self._waiters: dict[int, set[asyncio.Future[None]]] = defaultdict(set)  # By session number.

    def recover(self, env: Env) -> None:
        """Carry on with the runs that the last daemon left, and delete the folders of all others."""
        for run in self.store.live_runs():
            session = self.store.session_by_number(run.session)
            assert session
            live = self._add(session, run, env, recovered=True)
            live.offer(env, addressed=False)
        self._schedule()
        if os.path.isdir(self.home.runs):
            for run_id in os.listdir(self.home.runs):
                if run_id not in self.live:
                    shutil.rmtree(os.path.join(self.home.runs, run_id), ignore_errors=True)

    def admit(self, session: SessionRow, run: RunRow, env: Env, *, debug: bool) -> LiveRun:
        """Take on a run that has just been stored."""
        live = self._add(session, run, env, recovered=False)
        if debug:
            live.frames = DebugFrames()
            self.frames[run.id] = live.frames
        self._schedule()
        return live

    def spec_of(self, session: SessionRow, run: RunRow) -> RunSpec:
        """Describe a run as runtimes and the guard know it."""
        run_folder = os.path.join(self.home.runs, run.id)
        session_folder = os.path.join(self.home.sessions, session.uid)
        return RunSpec(
            run.id,
            session.uid,
            session.title,
            session.location,
            run.options,
            run_folder,
            session_folder,
            run.sandbox,
        )

    def queue(self, session: SessionRow) -> list[LiveRun]:
        """Return a session's live runs, the one whose turn it is first."""
        return self._queues.get(session.number, [])

    def current(self, session: SessionRow) -> SessionRow:
        """Return the one row that the session's live runs share, or `session` itself if it has none."""
        queue = self.queue(session)
        return queue[0].session if queue else session

    def caller_of(self, run_id: str) -> caller.Caller:
        """Return whoever started the run. Soon after its end, only what the store keeps of them is known."""
        if run_id in self.live:
            return self.live[run_id].caller
        if run_id in self._ended_callers:
            return self._ended_callers[run_id]
        run = self.store.run(run_id)
        return remembered_caller(run.stored_caller if run else None)

    def require_free(self, top: str, session: SessionRow) -> None:
        """Raise if another session is writing in that work tree."""
        writers = [self.reserved[top]] if top in self.reserved else []
        for live in self.live.values():
            if live.run.options.writes_here and live.session.location.repo == top:
                writers.append(live.session)
        for holder in writers:
            if holder.uid != session.uid:
                raise CheckoutBusy(
                    f"Session {holder.title!r} is already editing {top}.",
                    advice(
                        "Wait for it, stop it with ",
                        Command("stop", holder.title),
                        ", or start runs with ",
                        Option("worktree"),
                        ".",
                    ),
                )

    async def wait_for_change(self, session: SessionRow | None, timeout_s: float) -> None:
        """Wait until anything about the session changes; with none, until any run begins, asks or ends."""
        loop = asyncio.get_running_loop()
        number = session.number if session else _ANY_SESSION
        waiter: asyncio.Future[None] = loop.create_future()
        timer = loop.call_later(timeout_s, _wake, waiter)
        waiters = self._waiters[number]
        waiters.add(waiter)
        try:
            await waiter
        finally:
            timer.cancel()
            waiters.discard(waiter)
            if not waiters and self._waiters.get(number) is waiters:
                del self._waiters[number]

    def replaceable_by(self, env: Env) -> bool:
        """Whether a daemon started by that caller could take over every run unharmed."""
        key_fingerprint = credentials.fingerprint(env)
        for live in self.live.values():
            if live.execution is None or not live.execution.resumable:
                return False
            if live.needs_key and live.run.key_fingerprint != key_fingerprint:
                return False
        return True

    async def close(self) -> None:
        """Let go of every run, and stop none."""
        for live in self.live.values():
            live.stall_limit.shorten(_EXIT_TIMEOUT_S)
        for driver_task in self._driver_tasks:
            driver_task.cancel()
        await asyncio.gather(*self._driver_tasks, return_exceptions=True)

    def _add(self, session: SessionRow, run: RunRow, env: Env, *, recovered: bool) -> LiveRun:
        session = self.current(session)
        spec = self.spec_of(session, run)
        live = LiveRun(
            self.home, self.store, session, run, spec, env, self.guard, self._on_change, recovered=recovered
        )
        self.live[run.id] = live
        self.drivers[run.id] = Driver(
            self.home, self.store, live, lambda: self.runtimes(str(run.options.runtime))
        )
        queue = self._queues.setdefault(run.session, [])
        queue.append(live)
        queue.sort(key=_order_in_session)
        driver_task = asyncio.create_task(self._drive(live))
        self._driver_tasks.add(driver_task)
        driver_task.add_done_callback(self._driver_tasks.discard)
        if self._ticker is None:
            self._ticker = asyncio.create_task(self._tick())
        return live

    async def _drive(self, live: LiveRun) -> None:
        caller.act_for(live.caller)
        live.stall_limit.use()
        await self.drivers[live.run.id].drive()
        self._remove(live)
        self._schedule()
        live.ended.set()
        self._on_change(live, ())
        # The spool is the only other copy of the events, so it goes once the store's is on the disk.
        with suppress(OSError):
            await self.store.flush()
            await asyncio.to_thread(shutil.rmtree, live.spec.folder)

    def _remove(self, live: LiveRun) -> None:
        run = live.run
        del self.live[run.id]
        del self.drivers[run.id]
        queue = self._queues[run.session]
        queue.remove(live)
        if not queue:
            del self._queues[run.session]
        loop = asyncio.get_running_loop()
        self._ended_callers[run.id] = live.caller
        loop.call_later(_KEEP_CALLER_S, self._ended_callers.pop, run.id)
        if run.id in self.frames:
            loop.call_later(_KEEP_FRAMES_S, self.frames.pop, run.id)

    def _schedule(self) -> None:
        """Give each session's first run its turn, and a slot unless the machine is full."""
        first_runs = [queue[0] for queue in self._queues.values()]
        by_claim = sorted(filter(_needs_slot, first_runs), key=_order_for_slots)
        past_limit = by_claim[self.max_parallel_runs :]
        must_wait = {live.run.id for live in past_limit if not live.run.has_started}
        for live in first_runs:
            if self._has_lost_race(live.run):
                live.stop(Stop(states.CANCELLED))
            live.turn.set()
            if live.run.id not in must_wait:
                live.slot.set()

    def _has_lost_race(self, run: RunRow) -> bool:
        peers = map(self.store.run, run.race_peers)
        return any(peer and peer.passed and peer.files for peer in peers)

    def _on_change(self, live: LiveRun, events: Sequence[Event]) -> None:
        """Wake those who wait. With no `events`, something else about the run has changed."""
        self._wake_waiters(live.run.session)
        if not events or any(isinstance(event, Lifecycle) for event in events):
            self._wake_waiters(_ANY_SESSION)
        if events:
            self.guard.observe(live, events)

    def _wake_waiters(self, session: int) -> None:
        for waiter in self._waiters.pop(session, ()):
            _wake(waiter)

    async def _tick(self) -> None:
        last_tick = time.monotonic()
        while self.live:
            pause_s = 2 * _TICK_S if len(self.live) > _MANY_RUNS else _TICK_S
            await asyncio.sleep(pause_s)
            now = time.monotonic()
            # A longer gap is a sleeping laptop or a stopped process, not time in which the agent was idle.
            passed_s = min(now - last_tick, 2 * pause_s)
            last_tick = now
            for live in self.live.values():
                live.tick(passed_s)
            if any(live.git_stalled for live in self.live.values()):
                self._schedule()
        self._ticker = None


def _wake(waiter: asyncio.Future[None]) -> None:
    if not waiter.done():
        waiter.set_result(None)


def _needs_slot(live: LiveRun) -> bool:
    """Whether the run counts against the machine's limit. One whose git stands still uses nothing."""
    return capabilities_of(live.run.options.runtime).works_here and not live.git_stalled


def _order_in_session(live: LiveRun) -> tuple[bool, bool, int]:
    """Sort the run under way first, then a message that interrupted it, then the rest by age."""
    has_turn = live.turn.is_set() or live.run.has_had_turn
    return not has_turn, not live.run.interrupts, live.run.number


def _order_for_slots(live: LiveRun) -> tuple[bool, int]:
    """Sort the runs that hold a slot first, then the rest by age."""
    has_slot = live.slot.is_set() or live.run.has_started
    return not has_slot, live.run.number
