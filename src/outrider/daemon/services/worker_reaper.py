"""Between runs: reaps idle workers, and adopts the runs that people start on them from elsewhere."""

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

if TYPE_CHECKING:
    from outrider.runtimes.workers.pool import Pool
    from outrider.runtimes.workers.runtime import LocalRuntime
    from outrider.runtimes.workers.worker import Worker

_TICK_S = 1
_SESSIONS_ASKED = 10
# Not the column `repo`, which for a session in a worktree of ours is the user's repository.
_TREE = "json_extract(CAST(record AS TEXT), '$.place.repo')"
_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 2, 120

log = logging.getLogger(__name__)


class _Look(NamedTuple):
    """The last look for strays on one worker."""

    at: tuple[bool, float]  # What its gauges said.
    when: float
    pause_s: float


class WorkerReaper:
    def __init__(self, daemon: ServiceHost) -> None:
        self._daemon = daemon
        self._pool: Pool | None = None
        self._idle_s = Settings().worker_idle_s
        self._looks: dict[str, _Look] = {}
        self._early_callers: list[Env] = []
        self._tending = asyncio.create_task(self._tend())

    async def pool(self) -> "Pool":
        """The place to set the pool's `before_start` and `after_gone`: no worker starts or is buried earlier."""
        if self._pool is None:
            self._pool = cast("LocalRuntime", await self._daemon.runtime(registry.WORKER_RUNTIME)).pool
            self._pool.is_live = self._is_live
            self._pool.before_start = partial(temporary_hooks.for_worker, self._daemon.home)
            self._pool.after_gone = partial(temporary_hooks.after_worker, self._daemon.home)
            while self._early_callers:
                self._pool.offer(self._early_callers.pop())
        return self._pool

    def greeted(self, env: Env) -> None:
        """A look for runs that were started elsewhere needs a key, which a restart may have lost."""
        if self._pool:
            self._pool.offer(env)
        else:
            self._early_callers.append(env)

    @property
    def busy(self) -> bool:
        return bool(self._pool and self._pool.workers)

    async def close(self) -> None:
        """The workers stay, for the next daemon."""
        self._tending.cancel()

    def _is_live(self, run: str) -> bool:
        if (supervisor := self._daemon.supervising) is None:
            return True
        live = supervisor.live.get(run)
        return live is not None and live.run.is_live

    async def _tend(self) -> None:
        pool = await self.pool()
        while True:
            if pool.workers:
                with suppress(OutriderError):
                    self._idle_s = user_settings(self._daemon.home).worker_idle_s
                try:
                    await pool.tend(self._idle_s)
                    for worker in list(pool.workers.values()):
                        if not pool.leases(worker):
                            await self._adopt(worker)
                except (OutriderError, OSError) as error:
                    log.warning("workers were not tended: %s", error)
            await asyncio.sleep(_TICK_S)

    async def _adopt(self, worker: "Worker") -> None:
        """Requests are rationed, so Cursor is asked only when the gauges show work, and ever more rarely."""
        supervisor, tree, now = self._daemon.supervising, worker.record.tree, time.monotonic()
        at, last = (worker.gauges.active, worker.gauges.sessions_ended), self._looks.get(tree)
        if supervisor is None:
            return
        if last is None or last.at != at:
            self._looks[tree] = _Look(at, now, _FIRST_PAUSE_S)
        elif worker.gauges.active and now - last.when > last.pause_s:
            self._looks[tree] = _Look(at, now, min(last.pause_s * 2, _LONGEST_PAUSE_S))
        else:
            return
        # The look goes through the proxy of the caller who started this worker.
        caller.act_for(caller.this_process().with_env(worker.env))
        here: dict[str, object] = {"runtime = ?": registry.WORKER_RUNTIME, f"{_TREE} = ?": tree}
        for session in supervisor.store.recent_sessions(here, 0, _SESSIONS_ASKED):
            self._daemon.adoption(worker.env).begin_look(session, worker.env)
