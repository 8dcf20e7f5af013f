"""The methods for the workers of the `local` runtime. `worker` is a name, or a path at or below a work tree."""

import asyncio
import os
import time
from typing import TYPE_CHECKING

from outrider.core import replies
from outrider.core.errors import UsageError, WorkerError
from outrider.core.wording import command
from outrider.daemon.app import RequestContext
from outrider.daemon.methods.parameters import Limit
from outrider.daemon.services.worker_reaper import WorkerReaper
from outrider.host.git.command import top_level
from outrider.host.paths import Home
from outrider.host.process import caller

if TYPE_CHECKING:  # These are slow to import, so WorkerReaper.pool loads them off the loop.
    from outrider.runtimes.workers.pool import Pool
    from outrider.runtimes.workers.worker import Worker, WorkerFolder

_DIGEST_CHARS = 8  # A worker's name ends with a digest of its work tree's path.


async def list_workers(context: RequestContext) -> list[replies.Worker]:
    pool = await context.daemon.service(WorkerReaper).pool()
    await pool.maintain(0)
    return [_describe(context, pool, worker) for _, worker in sorted(pool.workers.items())]


async def stop(context: RequestContext, worker: str | None, cwd: str, force: bool) -> replies.StoppedWorkers:
    """Stop one worker, or with None all, and give the names of those that were running."""
    pool = await context.daemon.service(WorkerReaper).pool()
    if worker is None:
        chosen = list(pool.workers.values())
    else:
        folder = await asyncio.to_thread(_find_folder, context.daemon.home, worker, cwd)
        chosen = [running for running in pool.workers.values() if running.folder.path == folder.path]
    busy = []
    for running in chosen:
        if not await pool.stop(running, "was stopped", force=force):
            busy.append(running.state.name)
    if busy:
        raise WorkerError(
            f"In use, and so not stopped: {', '.join(busy)}.",
            f"Stop the run first (`{command('workers')}` names it), or pass --force, which fails it.",
        )
    return replies.StoppedWorkers(stopped=[stopped.state.name for stopped in chosen])


async def read_log(context: RequestContext, worker: str, cwd: str, lines: Limit) -> replies.WorkerLog:
    """Return the last lines of output of the work tree's worker, or of its last one."""
    pool = await context.daemon.service(WorkerReaper).pool()
    folder = await asyncio.to_thread(_find_folder, context.daemon.home, worker, cwd)
    # The secrets in these environments are redacted.
    worker_envs = [running.env for running in pool.workers.values()]
    text = await asyncio.to_thread(folder.output, context.env, *worker_envs)
    return replies.WorkerLog(name=folder.name, lines=text.splitlines()[-lines:])


def _find_folder(home: Home, worker: str, cwd: str) -> "WorkerFolder":
    """Find a worker's folder by the worker's name, or by a path in its work tree."""
    from outrider.runtimes.workers.worker import WorkerFolder

    named = WorkerFolder(home, worker[-_DIGEST_CHARS:].lower())
    if named.digest.isalnum() and worker.lower() == (named.given_name or "").lower():
        return named
    path = os.path.realpath(os.path.join(cwd, caller.expanduser(worker)))
    work_tree = top_level(path) if os.path.isdir(path) else None
    folder = WorkerFolder.of(home, work_tree or path)
    if folder.given_name is None:
        raise UsageError(
            f"No worker goes by {worker!r}.", f"Give a name or a work tree that `{command('workers')}` lists."
        )
    return folder


def _describe(context: RequestContext, pool: "Pool", worker: "Worker") -> replies.Worker:
    state = worker.state
    run_ids = pool.leases(worker)
    is_busy = bool(run_ids) or worker.metrics.active
    if not worker.metrics.connected:
        status = "disconnected"
    elif is_busy:
        status = "busy"
    else:
        status = "idle"
    return replies.Worker(
        name=state.name,
        repo=state.tree,
        status=status,
        supervision="systemd" if state.unit else "detached",
        unit=state.unit,
        pid=state.pid,
        port=state.port,
        sessions=[context.supervisor.live[run_id].session.title for run_id in run_ids],
        idle_s=None if is_busy else round(max(time.time() - state.used, 0), 3),
    )
