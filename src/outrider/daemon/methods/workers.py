"""The workers of the `local` runtime. `worker` is a name, or a path at or below a work tree."""

import asyncio
import os
import time
from typing import TYPE_CHECKING, Annotated

from msgspec import Meta

from outrider.core.errors import UsageError, WorkerError
from outrider.core.wording import command
from outrider.daemon.app import RequestContext
from outrider.daemon.services.worker_reaper import WorkerReaper
from outrider.host.git import top_level
from outrider.host.paths import Home
from outrider.host.process import caller

if TYPE_CHECKING:  # Slow to import; Workers.pool loads them off the loop.
    from outrider.runtimes.workers.pool import Pool
    from outrider.runtimes.workers.worker import Worker, WorkerFolder


async def listing(call: RequestContext) -> object:
    pool = await call.daemon.part(WorkerReaper).pool()
    await pool.maintain(0)
    return [_report(call, pool, worker) for _, worker in sorted(pool.workers.items())]


async def stop(call: RequestContext, worker: str | None, cwd: str, force: bool) -> object:
    """Stop one worker, or with None all, and give the names of those that were running."""
    pool = await call.daemon.part(WorkerReaper).pool()
    folder = None if worker is None else await asyncio.to_thread(_folder, call.daemon.home, worker, cwd)
    chosen = [each for each in pool.workers.values() if folder is None or each.folder.path == folder.path]
    busy = [each.state.name for each in chosen if not await pool.stop(each, "was stopped", force=force)]
    if busy:
        raise WorkerError(
            f"In use, and so not stopped: {', '.join(busy)}.",
            f"Stop the run first (`{command('workers')}` names it), or pass --force, which fails it.",
        )
    return {"stopped": [each.state.name for each in chosen]}


async def logs(call: RequestContext, worker: str, cwd: str, lines: Annotated[int, Meta(ge=1)]) -> object:
    """The output of the tree's worker, or of its last one."""
    pool = await call.daemon.part(WorkerReaper).pool()
    folder = await asyncio.to_thread(_folder, call.daemon.home, worker, cwd)
    own = [each.env for each in pool.workers.values()]
    text = await asyncio.to_thread(folder.output, call.env, *own)
    return {"name": folder.name, "lines": text.splitlines()[-lines:]}


def _folder(home: Home, worker: str, cwd: str) -> "WorkerFolder":
    from outrider.runtimes.workers.worker import WorkerFolder

    named = WorkerFolder(home, worker[-8:].lower())
    if named.digest.isalnum() and worker.lower() == (named.given_name or "").lower():
        return named
    path = os.path.realpath(os.path.join(cwd, caller.expanduser(worker)))
    folder = WorkerFolder.of(home, (os.path.isdir(path) and top_level(path)) or path)
    if folder.given_name is None:
        raise UsageError(
            f"No worker goes by {worker!r}.", f"Give a name or a work tree that `{command('workers')}` lists."
        )
    return folder


def _report(call: RequestContext, pool: "Pool", worker: "Worker") -> dict[str, object]:
    state = worker.state
    leases = pool.leases(worker)
    busy = bool(leases) or worker.metrics.active
    return {
        "name": state.name,
        "repo": state.tree,
        "status": "disconnected" if not worker.metrics.connected else "busy" if busy else "idle",
        "supervision": "systemd" if state.unit else "detached",
        "unit": state.unit,
        "pid": state.pid,
        "port": state.port,
        "sessions": [call.supervisor.live[run].session.title for run in leases],
        "idle_s": None if busy else round(max(time.time() - state.used, 0), 3),
    }
