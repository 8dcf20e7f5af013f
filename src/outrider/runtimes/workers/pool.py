"""This machine's workers: one a work tree, lent to runs, and ended when nobody needs them."""

import asyncio
import hashlib
import json
import logging
import os
import time
from collections.abc import Callable
from contextlib import suppress

import msgspec

from outrider.core.errors import OutriderError, WorkerError
from outrider.core.runtime import Env
from outrider.core.wording import command
from outrider.host import files, trust
from outrider.host.cursor.api import service_address
from outrider.host.cursor.api_key import KEY
from outrider.host.cursor.cli import child_environment
from outrider.host.git import Git
from outrider.host.git.threads import in_thread
from outrider.host.paths import Home, private_folder
from outrider.host.process import caller
from outrider.host.process.agent_environment import launch
from outrider.host.settings import user_settings
from outrider.runtimes.workers import systemd
from outrider.runtimes.workers.worker import Worker, WorkerFolder, WorkerState

DIED = "died"

# These would make it a team's worker, or another account's.
_FOREIGN = ("CURSOR_WORKER_", "CURSOR_AGENT_WORKER_ID", "CURSOR_AUTH_TOKEN")
_SHELL_STATE = ("_", "PWD", "OLDPWD", "SHLVL", "COLUMNS", "LINES")

log = logging.getLogger(__name__)


class Pool:
    def __init__(self, home: Home) -> None:
        # Both take a work tree, and are called in a thread. If `before_start` raises, no worker starts.
        # `after_gone` follows every `before_start`: after a crash in the next daemon, and so perhaps twice.
        self.before_start: Callable[[str], None] = lambda tree: None
        self.after_gone: Callable[[str], None] = lambda tree: None
        # A lease lasts for as long as this is true of its run.
        self.is_live: Callable[[str], bool] = lambda run: True
        self.workers: dict[str, Worker] = {}
        self._home = home
        self._path = os.path.join(home.workers, "live.json")
        self._lock = asyncio.Lock()
        for record in msgspec.json.decode(files.read_if_there(self._path) or b"[]", type=list[WorkerState]):
            self.workers[record.tree] = Worker(home, record)
            self.workers[record.tree].recognise()

    def leases(self, worker: Worker) -> list[str]:
        return list(filter(self.is_live, worker.record.leases))

    def offer(self, env: Env) -> None:
        """Where a worker of this caller's account hid its key from us after a restart, take the caller's."""
        with suppress(OutriderError):  # The caller has no key.
            for worker in self.workers.values():
                if KEY not in worker.env and worker.record.account == _account(env):
                    worker.env = {**(worker.env or env), KEY: env[KEY]}

    async def hand_out(self, tree: str, run: str, program: str, env: Env) -> tuple[Worker, bool]:
        """The tree's worker, leased to `run`, and whether it has this environment. It may not be ready yet."""
        given, whose = launch(self._home, env), caller.current()
        withheld = {name: env[name] for name in given.withheld}
        env = _environment(given.env, user_settings(self._home).worker_idle_s)
        account = _account(env)
        origin = await in_thread(Git(tree).ask, "config", "--get-all", "remote.origin.url")
        # A worker stays in its folder, so a new clone at the same path needs a new one.
        setup = _digest(program, origin, env, withheld, whose.umask, whose.limits, os.stat(tree).st_ino)
        async with self._lock:
            await self._bury()
            worker = self.workers.get(tree)
            if worker and worker.record.setup != setup and await self._is_idle(worker):
                await self._end(worker, "was replaced")
                worker = None
            if worker and worker.record.account != account:
                raise WorkerError(
                    f"The worker of {tree} is busy, under another API key or service address.",
                    "Wait for its run to end, or work in another checkout.",
                )
            if worker is None:
                name = WorkerFolder.of(self._home, tree).name
                record = WorkerState(
                    name, tree, f"worker-{os.urandom(12).hex()}", account, setup, time.time()
                )
                worker = await self._start(record, program, env, withheld)
            await self._lease(worker, run)
            return worker, worker.record.setup == setup

    async def join(self, tree: str, run: str) -> Worker | None:
        """The tree's worker, if there is one, leased to a run that Cursor has already."""
        async with self._lock:
            if worker := self.workers.get(tree):
                await self._lease(worker, run)
            return worker

    async def stop(self, worker: Worker, fate: str, *, force: bool, despite: str = "") -> bool:
        """End the worker, unless it is in use by more than the run `despite`. Say whether it has gone."""
        async with self._lock:
            if self.workers.get(worker.record.tree) is not worker:
                return True
            if not (force or not worker.alive or await self._is_idle(worker, despite)):
                return False
            await self._end(worker, fate if worker.alive else DIED)
            return True

    async def tend(self, idle_s: float) -> None:
        """Read the gauges, and end those that are dead, have lost their tree, or idled for `idle_s` (0: never)."""
        await asyncio.gather(*(worker.sense() for worker in self.workers.values() if worker.alive))
        async with self._lock:
            await self._bury()
            for worker in list(self.workers.values()):
                record = worker.record
                await asyncio.to_thread(worker.folder.trim, worker.env)
                if record.leases or worker.gauges.active:
                    record.used = time.time()
                    if (leases := self.leases(worker)) != record.leases:
                        record.leases = leases
                        await self._save()
                elif _is_due(record, idle_s) and await self._is_idle(worker):
                    await self._end(worker, "was idle")

    async def _is_idle(self, worker: Worker, despite: str = "") -> bool:
        return not set(self.leases(worker)) - {despite} and not (await worker.sense()).active

    async def _lease(self, worker: Worker, run: str) -> None:
        worker.record.leases, worker.record.used = sorted({*self.leases(worker), run}), time.time()
        await self._save()

    async def _start(self, record: WorkerState, program: str, env: Env, withheld: Env) -> Worker:
        await asyncio.to_thread(trust.require, self._home, record.tree, record.tree)
        await self._make_room(user_settings(self._home).max_workers)
        record.unit = f"outrider-{record.mark}" if systemd.available() else None
        worker = self.workers[record.tree] = Worker(self._home, record)
        try:
            await self._save()
            await asyncio.to_thread(self.before_start, record.tree)
            await asyncio.to_thread(worker.start, program, env, withheld)
        except Exception:
            await self._end(worker, "did not start")
            raise
        return worker

    async def _make_room(self, most: int) -> None:
        for worker in sorted(self.workers.values(), key=lambda worker: worker.record.used):
            if len(self.workers) >= most and await self._is_idle(worker):
                await self._end(worker, "made room for another")
        if len(self.workers) >= most:
            raise WorkerError(
                f"Every worker is busy, and max_workers allows no more than {most}.",
                f"Wait for one (`{command('workers')}` lists them), or raise that setting in config.toml.",
            )

    async def _bury(self) -> None:
        for worker in list(self.workers.values()):
            if not worker.alive:
                await self._end(worker, DIED)

    async def _end(self, worker: Worker, fate: str) -> None:
        tree, worker.fate = worker.record.tree, fate
        await asyncio.to_thread(worker.end)
        del self.workers[tree]
        try:
            await asyncio.to_thread(self.after_gone, tree)
        except (OutriderError, OSError) as error:
            log.warning("%s was not tidied after its worker: %s", tree, error)
        await self._save()

    async def _save(self) -> None:
        """With no worker there is no file, and so nothing for the next daemon to load."""
        if records := [worker.record for worker in self.workers.values()]:
            private_folder(self._home.workers)
            await asyncio.to_thread(files.write_whole, self._path, msgspec.json.encode(records))
        else:
            files.remove(self._path)


def _is_due(record: WorkerState, idle_s: float) -> bool:
    return 0 < idle_s < time.time() - record.used or not os.path.isdir(record.tree)


def _environment(env: Env, idle_s: float) -> dict[str, str]:
    kept = {
        name: value
        for name, value in env.items()
        if not name.startswith(_FOREIGN) and name not in _SHELL_STATE
    }
    # Its own timeout comes well after ours, and is for when no daemon is left to end it.
    backstop_s = round(idle_s and max(2 * idle_s, 3600))
    own = {
        "CURSOR_API_KEY": env["CURSOR_API_KEY"].strip(),
        "CURSOR_WORKER_IDLE_RELEASE_TIMEOUT": str(backstop_s),
    }
    return child_environment(kept | own, None)


def _account(env: Env) -> str:
    address = service_address(env)
    return _digest(env[KEY].strip(), address)


def _digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]
