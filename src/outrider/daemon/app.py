"""The daemon's object, which joins sessions, runtimes and services, and loads each when it is first needed."""

import asyncio
import logging
import os
from collections.abc import Callable
from contextlib import suppress
from contextvars import Context
from pkgutil import resolve_name
from typing import Any

from outrider.core.capabilities import capabilities_of
from outrider.core.errors import OutriderError
from outrider.core.options import Options
from outrider.core.runtime import Env, Runtime
from outrider.daemon import caller_details
from outrider.daemon.guard.run_guard import DaemonRunGuard
from outrider.daemon.service_host import S, ServiceHost
from outrider.host.cursor.api_key import KEY, stored_key
from outrider.host.paths import Home
from outrider.host.process import caller
from outrider.host.process.own_processes import basics_of
from outrider.host.settings import user_settings
from outrider.runtimes import registry
from outrider.sessions.external_runs import Adoption
from outrider.sessions.intake import Intake
from outrider.sessions.lookup import find_session
from outrider.sessions.run.credentials import key_in
from outrider.sessions.store.database import Store
from outrider.sessions.store.rows import RunRow, SessionRow
from outrider.sessions.supervisor import Supervisor

_WORKER_REAPER = "outrider.daemon.services.worker_reaper:WorkerReaper"
# Services that have work of their own from the start, if the named file or folder of the state folder exists.
_RESUMED: dict[str, str] = {
    "outrider.daemon.services.notifier:Notifier": "notified",
    _WORKER_REAPER: "workers/live.json",
    "outrider.daemon.services.maintenance:Maintenance": "removing",
    "outrider.daemon.guard.record_writer:RecordWriter": "record",
}

log = logging.getLogger(__name__)


class Daemon:
    """All that one daemon process holds. Its services see it as a `ServiceHost`."""

    def __init__(self, home: Home) -> None:
        self.home = home
        self.leaving = asyncio.Event()
        self.opened = asyncio.Event()  # A caller has opened the store.
        self._supervisor: Supervisor | None = None
        self._intake: Intake | None = None
        self._adoption: Adoption | None = None
        self._stored_key: str | None = None
        self._key_file_mtime_ns = 0
        self._runtimes: dict[str, Runtime] = {}
        self._services: dict[object, Any] = {}

    def supervisor(self, env: Env) -> Supervisor:
        """Return the supervisor. The first caller opens the store, so it gets any error and brings the first key."""
        if self._supervisor is None:
            guard = DaemonRunGuard(self, self._model_notes)
            supervisor = Supervisor(self.home, Store(self.home.store), self.runtime, guard)
            with suppress(OutriderError):
                supervisor.max_parallel_runs = user_settings(self.home).max_parallel_runs
            if os.path.isdir(self.home.staged_changes) and os.listdir(self.home.staged_changes):
                resolve_name("outrider.sessions.changes.transaction:finish_interrupted")(supervisor)
            self._supervisor = supervisor
            supervisor.recover(env)
            self.opened.set()
        return self._supervisor

    def _model_notes(self, options: Options, env: Env) -> list[str]:
        from outrider.daemon.services.model_refresh import ModelRefresh

        return self.service(ModelRefresh).notes(options, env)

    @property
    def supervising(self) -> Supervisor | None:
        """The supervisor if there is one yet, for a service that must not be the one to open the store."""
        return self._supervisor

    def intake(self, env: Env) -> Intake:
        self._intake = self._intake or Intake(self.supervisor(env))
        return self._intake

    def adoption(self, env: Env) -> Adoption:
        self._adoption = self._adoption or Adoption(self.supervisor(env), self.intake(env))
        return self._adoption

    async def with_api_key(self, env: dict[str, str]) -> dict[str, str]:
        """Return `env`, with the key from `outrider login` if it has none of its own."""
        if key_in(env) or not os.path.exists(self.home.key):
            return env
        mtime_ns = os.stat(self.home.key).st_mtime_ns
        if self._stored_key is None or mtime_ns != self._key_file_mtime_ns:
            self._stored_key = await asyncio.to_thread(stored_key, self.home)
            self._key_file_mtime_ns = mtime_ns
        return env | {KEY: self._stored_key} if self._stored_key else env

    async def runtime(self, name: str) -> Runtime:
        if name not in self._runtimes:
            runtime_class = await asyncio.to_thread(registry.load, name)
            if name not in self._runtimes:
                self._runtimes[name] = runtime_class(self.home)
                if capabilities_of(name).uses_worker:
                    self.service(resolve_name(_WORKER_REAPER))
        return self._runtimes[name]

    def service(self, kind: Callable[[ServiceHost], S]) -> S:
        if kind not in self._services:
            # It outlives this request, so its tasks must not inherit this caller.
            self._services[kind] = Context().run(kind, self)
        service: S = self._services[kind]
        return service

    def greeted(self, env: Env) -> None:
        """Pass a new caller's environment to each service that has a `greeted` method."""
        for service in self._services.values():
            if hasattr(service, "greeted"):
                service.greeted(env)

    def resume(self) -> None:
        """Start the services for which the last daemon left work."""
        for service, marker in _RESUMED.items():
            if os.path.exists(os.path.join(self.home.state, marker)):
                try:
                    self.service(resolve_name(service))
                except OutriderError as error:
                    log.warning("%s did not resume: %s", service, error)

    @property
    def busy(self) -> bool:
        """Whether a run or a service still needs the daemon."""
        if self._supervisor and self._supervisor.live:
            return True
        return any(service.busy for service in self._services.values())

    def can_hand_over(self, env: Env) -> bool:
        """Whether a daemon started by the caller with `env` could carry on with every run, and lose nothing."""
        if any(getattr(service, "prevents_handover", False) for service in self._services.values()):
            return False
        if self._supervisor is None:
            return True
        if self._intake and self._intake.pending.has_any:
            return False
        for live in self._supervisor.live.values():
            # These need secrets of their caller's environment, which only this daemon's memory holds.
            if live.run.options.checks or (live.run.stored_caller and live.run.stored_caller.proxies):
                return False
        return self._supervisor.replaceable_by(env)

    async def close(self) -> None:
        if self._supervisor:
            await self._supervisor.close()
        for service in (*self._services.values(), *self._runtimes.values()):
            await service.close()
        if self._supervisor:
            self._supervisor.store.close()


class RequestContext:
    """One connection, with the environment that its caller greeted us with."""

    def __init__(self, daemon: Daemon) -> None:
        self.daemon = daemon
        self.env: Env = {}
        self.is_greeted = False
        self.caller = caller.this_process()

    def act_with(self, env: Env, *, chosen: bool = False) -> None:
        """For the rest of this request, act for our caller with the environment that its message brings."""
        whole = caller_details.completed(env, basics_of(self.caller.env))
        caller.act_for(caller.Caller(whole, self.caller.umask, self.caller.limits, chose_env=chosen))

    @property
    def supervisor(self) -> Supervisor:
        return self.daemon.supervisor(self.env)

    @property
    def intake(self) -> Intake:
        return self.daemon.intake(self.env)

    async def catch_up(self, name: str, *, refresh: bool = False) -> tuple[SessionRow, RunRow | None]:
        """Find a session as `find` does, after looking for runs that were started elsewhere."""
        session, run = self.find(name)
        await self.daemon.adoption(self.env).adopt_new_runs(session, self.env, refresh=refresh)
        return self.supervisor.current(session), run

    def find(self, name: str) -> tuple[SessionRow, RunRow | None]:
        """Find a session, and a run if `name` is a run's id. Runs that lost their environment are offered ours."""
        session, run = find_session(self.supervisor.store, name)
        if self.env:
            for live in self.supervisor.queue(session):
                live.offer(self.env, addressed=True)
        return self.supervisor.current(session), run
