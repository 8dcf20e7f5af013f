"""All live runs: whose turn it is, their clocks, and who is waiting to hear of them."""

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
from outrider.core.next_steps import (
    Command,
    Option,
    advice,
)
from outrider.core.runtime import Env, RunSpec, Runtime
from outrider.host.paths import Home
from outrider.host.process import caller
from outrider.sessions.run import credentials
from outrider.sessions.run.debug_frames import Frames
from outrider.sessions.run.driver import Driver
from outrider.sessions.run.guard_protocol import RunGuard
from outrider.sessions.run.live import LiveRun
from outrider.sessions.store.database import Store
from outrider.sessions.store.rows import RunRow, SessionRow, Stop
from outrider.sessions.stored_caller import remembered_caller

_TICK_S = 0.5
_MANY_RUNS = 100  # Past this, ticks come half as often, which spares the CPU while they are quiet.
_FRAMES_KEPT_S = 60
_CALLER_KEPT_S = 60  # For the commands that tell of a run's end.
_LEAVING_S = 2  # How long a git may stand still while the daemon waits to exit.
_ANY = 0  # No session has this number.


class Supervisor:
    def __init__(
        self, home: Home, store: Store, runtimes: Callable[[str], Awaitable[Runtime]], guard: RunGuard
    ) -> None:
        self.home = home
        self.store = store
        self.runtimes = runtimes
        self.guard = guard
        self.max_parallel_runs = 10
        self.live: dict[str, LiveRun] = {}
        self.drivers: dict[str, Driver] = {}
        self.frames: dict[str, Frames] = {}
        self.reserved: dict[str, SessionRow] = {}  # Work trees that a change is being moved in.
        self._ended_callers: dict[str, caller.Caller] = {}
        self._queues: dict[int, list[LiveRun]] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._ticker: asyncio.Task[None] | None = None
        self._listeners: dict[int, set[asyncio.Future[None]]] = defaultdict(set)

    def recover(self, env: Env) -> None:
        """Carry on with what the last daemon left."""
        for run in self.store.live_runs():
            session = self.store.session_by_number(run.session)
            assert session
            self._add(session, run, env, recovered=True).offer(env, addressed=False)
        self._schedule()
        for name in os.listdir(self.home.runs) if os.path.isdir(self.home.runs) else ():
            if name not in self.live:
                shutil.rmtree(os.path.join(self.home.runs, name), ignore_errors=True)

    def admit(self, session: SessionRow, run: RunRow, env: Env, *, debug: bool) -> LiveRun:
        """Take on a run that has just been stored."""
        live = self._add(session, run, env, recovered=False)
        if debug:
            live.frames = self.frames[run.id] = Frames()
        self._schedule()
        return live

    def spec_of(self, session: SessionRow, run: RunRow) -> RunSpec:
        folders = os.path.join(self.home.runs, run.id), os.path.join(self.home.sessions, session.uid)
        return RunSpec(run.id, session.uid, session.title, session.place, run.options, *folders)

    def queue(self, session: SessionRow) -> list[LiveRun]:
        """A session's live runs, the one whose turn it is first."""
        return self._queues.get(session.number, [])

    def current(self, session: SessionRow) -> SessionRow:
        """While a session has live runs, they all share one record of it."""
        queue = self.queue(session)
        return queue[0].session if queue else session

    def caller_of(self, run: str) -> caller.Caller:
        """Whoever started it. Soon after its end, only what the store keeps of them is known."""
        if live := self.live.get(run):
            return live.caller
        stored = self.store.run(run)
        return self._ended_callers.get(run) or remembered_caller(stored.origin if stored else None)

    def require_free(self, top: str, session: SessionRow) -> None:
        """Raise if another session is writing in that work tree."""
        writers = (
            live.session
            for live in self.live.values()
            if live.run.options.writes_here and live.session.place.repo == top
        )
        for holder in (self.reserved.get(top), *writers):
            if holder and holder.uid != session.uid:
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
        loop, subject = asyncio.get_running_loop(), session.number if session else _ANY
        news: asyncio.Future[None] = loop.create_future()
        timer = loop.call_later(timeout_s, _wake, news)
        listeners = self._listeners[subject]
        listeners.add(news)
        try:
            await news
        finally:
            timer.cancel()
            listeners.discard(news)
            if not listeners and self._listeners.get(subject) is listeners:
                del self._listeners[subject]

    def replaceable_by(self, env: Env) -> bool:
        """Whether a daemon started by that caller could take over every run unharmed."""
        key = credentials.fingerprint(env)
        return all(
            live.execution and live.execution.resumable and (not live.needs_key or live.run.key == key)
            for live in self.live.values()
        )

    async def close(self) -> None:
        """Let go of every run, and stop none."""
        for live in self.live.values():
            live.patience.shorten(_LEAVING_S)
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def _add(self, session: SessionRow, run: RunRow, env: Env, *, recovered: bool) -> LiveRun:
        session = self.current(session)
        live = LiveRun(
            self.store,
            session,
            run,
            self.spec_of(session, run),
            env,
            self.guard,
            self._changed,
            recovered=recovered,
        )
        self.live[run.id] = live
        self.drivers[run.id] = Driver(
            self.home, self.store, live, lambda: self.runtimes(str(run.options.runtime))
        )
        queue = self._queues.setdefault(run.session, [])
        queue.append(live)
        queue.sort(key=_rank)
        task = asyncio.create_task(self._drive(live))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        self._ticker = self._ticker or asyncio.create_task(self._tick())
        return live

    async def _drive(self, live: LiveRun) -> None:
        run = live.run
        caller.act_for(live.caller)
        live.patience.use()
        await self.drivers[run.id].drive()
        self._ended_callers[run.id] = live.caller
        asyncio.get_running_loop().call_later(_CALLER_KEPT_S, self._ended_callers.pop, run.id)
        del self.live[run.id], self.drivers[run.id]
        self._queues[run.session].remove(live)
        if not self._queues[run.session]:
            del self._queues[run.session]
        self._schedule()
        live.ended.set()
        self._changed(live, ())
        if run.id in self.frames:
            asyncio.get_running_loop().call_later(_FRAMES_KEPT_S, self.frames.pop, run.id)
        # The spool is the only other copy, so it goes once the store's is on the disk.
        with suppress(OSError):
            await self.store.flush()
            await asyncio.to_thread(shutil.rmtree, live.spec.folder)

    def _schedule(self) -> None:
        heads = [queue[0] for queue in self._queues.values()]
        here = sorted(filter(_takes_room, heads), key=_order)
        crowded = {live.run.id for live in here[self.max_parallel_runs :] if live.run.started is None}
        for live in heads:
            if any(
                (rival := self.store.run(name)) and rival.passed and rival.files
                for name in live.run.race_peers
            ):
                live.stop(Stop(states.CANCELLED))
            live.turn.set()
            if live.run.id not in crowded:
                live.slot.set()

    def _changed(self, live: LiveRun, events: Sequence[Event]) -> None:
        general = not events or any(isinstance(event, Lifecycle) for event in events)
        for subject in (live.run.session, _ANY) if general else (live.run.session,):
            for news in self._listeners.pop(subject, ()):
                _wake(news)
        if events:
            self.guard.observe(live, events)

    async def _tick(self) -> None:
        last = time.monotonic()
        while self.live:
            await asyncio.sleep(pause_s := _TICK_S * (2 if len(self.live) > _MANY_RUNS else 1))
            # A longer gap is a sleeping laptop or a stopped process, not time in which the agent was idle.
            passed_s, last = min(time.monotonic() - last, 2 * pause_s), time.monotonic()
            for live in self.live.values():
                live.tick(passed_s)
            if any(live.git_stalled for live in self.live.values()):
                self._schedule()
        self._ticker = None


def _wake(news: asyncio.Future[None]) -> None:
    if not news.done():
        news.set_result(None)


def _takes_room(live: LiveRun) -> bool:
    """A run whose git stands still uses nothing, and must not keep others waiting."""
    return capabilities_of(live.run.options.runtime).works_here and not live.git_stalled


def _rank(live: LiveRun) -> tuple[bool, bool, int]:
    """Within a session: the run under way, then a message that interrupted, then the queue."""
    run = live.run
    return not live.turn.is_set() and run.first_seq is None, not run.interrupts, run.number


def _order(live: LiveRun) -> tuple[bool, int]:
    return not live.slot.is_set() and live.run.started is None, live.run.number
