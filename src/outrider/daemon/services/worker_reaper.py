"""Looks after workers between runs: ends idle ones, and adopts the runs that people start on them elsewhere."""

import asyncio
import logging
import time
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, NamedTuple, cast

from outrider.core.errors import OutriderError
from outrider.core.runtime import Env
from outrider.daemon.service_host import ServiceHost
from outrider.guard.cursor import temporary_hooks
from outrider.host.process import caller
from outrider.host.settings import Settings, user_settings
from outrider.runtimes import registry
from outrider.sessions.store.database import SessionFilter

if TYPE_CHECKING:
    from outrider.runtimes.workers.pool import Pool
    from outrider.runtimes.workers.runtime import LocalRuntime
    from outrider.runtimes.workers.worker import Worker

_TICK_S = 1
_SESSIONS_ASKED = 10
# Not the column `repo`, which for a session in a worktree of ours is the user's repository.
_FIRST_PAUSE_S = 2
_LONGEST_PAUSE_S = 120

log = logging.getLogger(__name__)


class _Check(NamedTuple):
    """The last time that Cursor was asked about external runs on one worker."""

    active: bool  # This and the next are what the worker's metrics said then.
    sessions_ended: float
    when: float
    pause_s: float  # Before asking again, if the metrics stay the same.


class WorkerReaper:
    """The daemon's service for the pool of workers."""

    def __init__(self, daemon: ServiceHost) -> None:
        self._daemon = daemon
        self._pool: Pool | None = None
        self._idle_s = Settings().worker_idle_s
        self._checks: dict[str, _Check] = {}
        self._early_callers: list[Env] = []
        self._maintaining = asyncio.create_task(self._maintain())

    async def pool(self) -> "Pool":
        """Return the pool. Its callbacks are set here, before any worker starts or is ended."""
        if self._pool is None:
            self._pool = cast("LocalRuntime", await self._daemon.runtime(registry.WORKER_RUNTIME)).pool
            self._pool.is_live = self._is_live
            self._pool.before_start = partial(temporary_hooks.for_worker, self._daemon.home)
            self._pool.after_gone = partial(temporary_hooks.after_worker, self._daemon.home)
            while self._early_callers:
                self._pool.offer(self._early_callers.pop())
        return self._pool

    def greeted(self, env: Env) -> None:
        """Offer the workers a caller's key. Asking about external runs needs one, and a restart may have lost it."""
        if self._pool:
            self._pool.offer(env)
        else:
            self._early_callers.append(env)

    @property
    def busy(self) -> bool:
        return bool(self._pool and self._pool.workers)

    async def close(self) -> None:
        """Stop looking after the workers. They stay, for the next daemon."""
        self._maintaining.cancel()

    def _is_live(self, run: str) -> bool:
        supervisor = self._daemon.supervising
        if supervisor is None:
            return True
        live = supervisor.live.get(run)
        return live is not None and live.run.is_live

    async def _maintain(self) -> None:
        pool = await self.pool()
        while True:
            if pool.workers:
                with suppress(OutriderError):
                    self._idle_s = user_settings(self._daemon.home).worker_idle_s
                try:
                    await pool.maintain(self._idle_s)
                    for worker in list(pool.workers.values()):
                        if not pool.leases(worker):
                            await self._adopt(worker)
                except (OutriderError, OSError) as error:
                    log.warning("workers were not tended: %s", error)
            await asyncio.sleep(_TICK_S)

    async def _adopt(self, worker: "Worker") -> None:
        """Look for external runs. Requests are rationed, so ask only when the metrics show work, ever more rarely."""
        supervisor = self._daemon.supervising
        if supervisor is None:
            return
        tree = worker.state.tree
        metrics = worker.metrics
        last = self._checks.get(tree)
        now = time.monotonic()
        if last is None or last.active != metrics.active or last.sessions_ended != metrics.sessions_ended:
            pause_s: float = _FIRST_PAUSE_S
        elif metrics.active and now - last.when > last.pause_s:
            pause_s = min(last.pause_s * 2, _LONGEST_PAUSE_S)
        else:
            return
        self._checks[tree] = _Check(metrics.active, metrics.sessions_ended, now, pause_s)
        # The request goes through the proxy of the caller who started this worker.
        caller.act_for(caller.this_process().with_env(worker.env))
        here = SessionFilter(runtime=registry.WORKER_RUNTIME, work_tree=tree)
        for session in supervisor.store.recent_sessions(here, 0, _SESSIONS_ASKED):
            self._daemon.adoption(worker.env).begin_query(session, worker.env)
