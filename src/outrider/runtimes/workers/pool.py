"""The pool of this machine's workers. Each work tree has one, which runs lease and which ends when idle."""

import asyncio
import hashlib
import json
import logging
import os
import time
from collections.abc import Callable
from contextlib import suppress

import msgspec
from msgspec import structs

from outrider.core.errors import OutriderError, WorkerError
from outrider.core.runtime import Env
from outrider.core.wording import command
from outrider.host import files, trust
from outrider.host.cursor.api import service_address
from outrider.host.cursor.api_key import KEY
from outrider.host.cursor.cli import child_environment
from outrider.host.git.command import Git
from outrider.host.git.threads import in_thread
from outrider.host.paths import Home, private_folder
from outrider.host.process import caller
from outrider.host.process.agent_environment import environment_for_agent
from outrider.host.settings import user_settings
from outrider.runtimes.workers import systemd
from outrider.runtimes.workers.worker import Worker, WorkerFolder, WorkerState
from outrider.runtimes.workers.worker_sandbox import WorkerSandbox, can_serve

DIED = "died"

# These would make it a team's worker, or another account's.
_FOREIGN = ("CURSOR_WORKER_", "CURSOR_AGENT_WORKER_ID", "CURSOR_AUTH_TOKEN")
_SHELL_STATE = ("_", "PWD", "OLDPWD", "SHLVL", "COLUMNS", "LINES")
_SHORTEST_BACKSTOP_S = 3600
_COMMITS_WAIT = "Another run uses the worker, so what git made in its sandbox comes in when that run ends."

log = logging.getLogger(__name__)


class OtherSandbox(Exception):
    """The tree's worker is busy, and its sandbox is not the one that the run needs."""


class Pool:
    """Starts, leases and ends workers, and stores them for the next daemon."""

    def __init__(self, home: Home) -> None:
        # Both take a work tree, and are called in a thread. If `before_start` raises, no worker starts.
        # `after_gone` follows every `before_start`: after a crash in the next daemon, and so perhaps twice.
        self.before_start: Callable[[str], None] = lambda tree: None
        self.after_gone: Callable[[str], None] = lambda tree: None
        # A lease lasts for as long as this is true of its run.
        self.is_live: Callable[[str], bool] = lambda run: True
        self.workers: dict[str, Worker] = {}  # By work tree.
        self._home = home
        self._path = os.path.join(home.workers, "live.json")
        self._lock = asyncio.Lock()
        stored = files.read_if_there(self._path) or b"[]"
        for state in msgspec.json.decode(stored, type=list[WorkerState]):
            self.workers[state.tree] = Worker(home, state)
            self.workers[state.tree].find_process()

    def leases(self, worker: Worker) -> list[str]:
        """List the live runs that use the worker."""
        return list(filter(self.is_live, worker.state.leases))

    def offer(self, env: Env) -> None:
        """Where a worker of this caller's account hid its key from us after a restart, take the caller's."""
        with suppress(OutriderError):  # The caller has no key.
            for worker in self.workers.values():
                if KEY not in worker.env and worker.state.account == _account(env):
                    worker.env = {**(worker.env or env), KEY: env[KEY]}

    async def lease(
        self,
        tree: str,
        run: str,
        program: str,
        env: Env,
        sandbox: WorkerSandbox | None = None,
        *,
        is_named: bool = False,
    ) -> tuple[Worker, bool]:
        """Lease the tree's worker to `run`, starting one if need be. It may not be connected yet.

        Also returns whether the worker has this caller's environment. A busy one is not restarted for that.
        Raises OtherSandbox. `is_named` says that somebody asked for the level of `sandbox`.
        """
        given = environment_for_agent(self._home, env)
        current_caller = caller.current()
        withheld = {name: env[name] for name in given.withheld}
        env = _environment(given.env, user_settings(self._home).worker_idle_s)
        account = _account(env)
        origin = await in_thread(Git(tree).ask, "config", "--get-all", "remote.origin.url")
        # A worker stays in its folder, so a new clone at the same path needs a new one.
        setup = _digest(
            program, origin, env, withheld, current_caller.umask, current_caller.limits, os.stat(tree).st_ino
        )
        async with self._lock:
            await self._remove_dead()
            worker = self.workers.get(tree)
            differs = worker and (worker.state.setup, worker.state.sandbox) != (setup, sandbox)
            if worker and differs and await self._is_idle(worker):
                await self._end(worker, "was replaced")
                worker = None
            if worker and worker.state.account != account:
                raise WorkerError(
                    f"The worker of {tree} is busy, under another API key or service address.",
                    "Wait for its run to end, or work in another checkout.",
                )
            if worker and not can_serve(worker.state.sandbox, sandbox, is_named=is_named):
                raise OtherSandbox
            if worker is None:
                name = WorkerFolder.of(self._home, tree).name
                state = WorkerState(name, tree, _new_mark(), account, setup, time.time(), sandbox=sandbox)
                worker = await self._start(state, program, env, withheld)
            await self._lease(worker, run)
            return worker, worker.state.setup == setup

    async def bring_out_git(self, worker: Worker, run: str) -> list[str]:
        """As `run` ends, replace a worker in whose sandbox git has worked, and return notes on that work."""
        state = worker.state
        if state.sandbox is None:
            return []
        has_work = await asyncio.to_thread(state.sandbox.needs_finishing)
        if not has_work:
            return []
        async with self._lock:
            if self.workers.get(state.tree) is not worker:
                return []
            if set(self.leases(worker)) - {run}:
                return [_COMMITS_WAIT]
            notes = await self._end(worker, "was replaced")
            if worker.started_with:  # A message from cursor.com needs a worker too.
                sandbox = await in_thread(state.sandbox.renewed)
                successor = structs.replace(state, mark=_new_mark(), pid=None, leases=[], sandbox=sandbox)
                with suppress(OutriderError):  # The next run will meet that error, and report it.
                    await self._start(successor, *worker.started_with)
                    await self._save()
            return notes

    async def join(self, tree: str, run: str) -> Worker | None:
        """Lease the tree's worker, if there is one, to a run that Cursor has already."""
        async with self._lock:
            if worker := self.workers.get(tree):
                await self._lease(worker, run)
            return worker

    async def stop(self, worker: Worker, end_reason: str, *, force: bool, ignoring_run: str = "") -> bool:
        """End the worker, unless it is in use by more than the run `ignoring_run`. Say whether it has gone."""
        async with self._lock:
            if self.workers.get(worker.state.tree) is not worker:
                return True
            if not force and worker.alive and not await self._is_idle(worker, ignoring_run):
                return False
            await self._end(worker, end_reason if worker.alive else DIED)
            return True

    async def maintain(self, idle_s: float) -> None:
        """Read the metrics, and end workers that died, lost their tree, or idled for `idle_s` (0: never)."""
        await asyncio.gather(*(worker.read_metrics() for worker in self.workers.values() if worker.alive))
        async with self._lock:
            await self._remove_dead()
            for worker in list(self.workers.values()):
                state = worker.state
                await asyncio.to_thread(worker.folder.trim, worker.env)
                if state.leases or worker.metrics.active:
                    state.used = time.time()
                    leases = self.leases(worker)
                    if leases != state.leases:
                        state.leases = leases
                        await self._save()
                elif _has_expired(state, idle_s) and await self._is_idle(worker):
                    await self._end(worker, "was idle")

    async def _is_idle(self, worker: Worker, ignoring_run: str = "") -> bool:
        """Whether no run uses the worker, ours or anybody else's, apart from the run `ignoring_run`."""
        if set(self.leases(worker)) - {ignoring_run}:
            return False
        metrics = await worker.read_metrics()
        return not metrics.active

    async def _lease(self, worker: Worker, run: str) -> None:
        worker.state.leases = sorted({*self.leases(worker), run})
        worker.state.used = time.time()
        await self._save()

    async def _start(self, state: WorkerState, program: str, env: Env, withheld: Env) -> Worker:
        await asyncio.to_thread(trust.require, self._home, state.tree, state.tree)
        await self._make_room(user_settings(self._home).max_workers)
        state.unit = f"outrider-{state.mark}" if systemd.available() else None
        worker = self.workers[state.tree] = Worker(self._home, state)
        try:
            await self._save()
            await asyncio.to_thread(self.before_start, state.tree)
            await asyncio.to_thread(worker.start, program, env, withheld)
        except Exception:
            await self._end(worker, "did not start")
            raise
        return worker

    async def _make_room(self, most: int) -> None:
        """End idle workers, the longest unused first, until there are fewer than `most`."""
        for worker in sorted(self.workers.values(), key=lambda worker: worker.state.used):
            if len(self.workers) >= most and await self._is_idle(worker):
                await self._end(worker, "made room for another")
        if len(self.workers) >= most:
            raise WorkerError(
                f"Every worker is busy, and max_workers allows no more than {most}.",
                f"Wait for one (`{command('workers')}` lists them), or raise that setting in config.toml.",
            )

    async def _remove_dead(self) -> None:
        for worker in list(self.workers.values()):
            if not worker.alive:
                await self._end(worker, DIED)

    async def _end(self, worker: Worker, end_reason: str) -> list[str]:
        """End the worker, and return notes on what git made in its sandbox."""
        tree = worker.state.tree
        notes = []
        worker.end_reason = end_reason
        await asyncio.to_thread(worker.end)
        del self.workers[tree]
        try:
            if worker.state.sandbox:
                notes = await in_thread(worker.state.sandbox.finish, self._home)
            await asyncio.to_thread(self.after_gone, tree)
        except (OutriderError, OSError) as error:
            log.warning("%s was not tidied after its worker: %s", tree, error)
        for note in notes:
            log.info("%s: %s", tree, note)
        await self._save()
        return notes

    async def _save(self) -> None:
        """Store the workers. With none there is no file, and so nothing for the next daemon to load."""
        if states := [worker.state for worker in self.workers.values()]:
            private_folder(self._home.workers)
            await asyncio.to_thread(files.write_whole, self._path, msgspec.json.encode(states))
        else:
            files.remove(self._path)


def _new_mark() -> str:
    return f"worker-{os.urandom(12).hex()}"


def _has_expired(state: WorkerState, idle_s: float) -> bool:
    """Whether a worker has idled too long, or its work tree is gone."""
    return 0 < idle_s < time.time() - state.used or not os.path.isdir(state.tree)


def _environment(env: Env, idle_s: float) -> dict[str, str]:
    inherited = {
        name: value
        for name, value in env.items()
        if not name.startswith(_FOREIGN) and name not in _SHELL_STATE
    }
    # The worker's own timeout comes well after ours, and is for when no daemon is left to end it.
    backstop_s = round(max(2 * idle_s, _SHORTEST_BACKSTOP_S)) if idle_s else 0
    own = {
        "CURSOR_API_KEY": env["CURSOR_API_KEY"].strip(),
        "CURSOR_WORKER_IDLE_RELEASE_TIMEOUT": str(backstop_s),
    }
    return child_environment(inherited | own, None)


def _account(env: Env) -> str:
    address = service_address(env)
    return _digest(env[KEY].strip(), address)


def _digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]
