"""The `local` runtime: a cloud agent whose tools run in its work tree's worker. It never falls back to a VM."""

import asyncio
import re
import time
from contextlib import suppress
from typing import Any

from msgspec import structs

from outrider.core import states
from outrider.core.errors import NotSignedIn, RepositoryError, WorkerError
from outrider.core.events import note
from outrider.core.next_steps import (
    USE_THE_CLI,
    Option,
    advice,
    explained,
)
from outrider.core.runtime import Conversation, Env, Journal, Outcome, Prepared, RunSpec, Stopped
from outrider.core.wording import command, one_line
from outrider.host import trust
from outrider.host.cursor import cli
from outrider.host.cursor.api import WORKER_KEY_CURE, require_users_key
from outrider.host.git.origin import origin_url, pushed_branch
from outrider.host.git.threads import in_thread
from outrider.host.paths import Home
from outrider.host.process import agent_environment
from outrider.host.settings import user_settings
from outrider.runtimes import agent_sandbox
from outrider.runtimes.cloud.api import Api, FailedRequest
from outrider.runtimes.cloud.create_run import SendIntent
from outrider.runtimes.cloud.runtime import CloudExecution, CloudRuntime
from outrider.runtimes.cloud.stream_parser import CloudPosition
from outrider.runtimes.workers.pool import DIED, OtherSandbox, Pool
from outrider.runtimes.workers.worker import Worker, WorkerFolder
from outrider.runtimes.workers.worker_sandbox import WorkerSandbox

_CONNECT_S = 60
_POLL_S = 0.25
_CONNECT_POLL_S = 0.05
_BUSY_POLL_S = 1
_KEY_CHECK_S = 5
_REFUSED = (400, 403, 404, 409)
_NOT_ENTITLED = ("feature_unavailable", "role_forbidden", "forbidden", "")
_WRONG_KIND_OF_KEY = ("key_not_supported", "user_required")
_ROUTING_CURE = advice(
    "The key's account, the worker's name and the repository must all match, and no other worker may serve"
    " this checkout. Check cursor.com/agents, or ",
    USE_THE_CLI,
    ".",
)
_SHARED_WORKER = (
    "The worker was busy and so was not restarted: commands have the environment of an earlier caller."
)


class LocalRuntime(CloudRuntime):
    def __init__(self, home: Home) -> None:
        super().__init__(home)
        self.home = home
        self.pool = Pool(home)

    async def prepare(self, spec: RunSpec, conversation: Conversation, env: Env) -> Prepared:
        tree = spec.location.repo
        cwd = spec.location.cwd
        assert cwd
        path = cli.find(env, user_settings(self.home).cursor_agent)
        try:
            prepared = await super().prepare(spec, conversation, env)
        except NotSignedIn as error:
            raise NotSignedIn(error.cause, WORKER_KEY_CURE) from None
        await asyncio.to_thread(trust.require, self.home, tree, cwd)
        notes = [] if cwd == tree else [f"On a worker the agent starts in {tree}, the top of the work tree."]
        given = agent_environment.environment_for_agent(self.home, env)
        placement = await asyncio.to_thread(
            agent_sandbox.place_cursor, self.home, spec, path, given.env, private=True
        )
        details = prepared.details | {"program": path}
        return Prepared(details, prepared.notes + notes, given.withheld, placement)

    def location_fields(self, spec: RunSpec) -> tuple[dict[str, Any], list[str]]:
        tree = spec.location.repo
        if not spec.location.in_git:
            raise RepositoryError(
                f"{tree} is not a git repository, and a worker is known to Cursor by its origin.",
                advice(Option("repo", verb="Pass"), " with a checkout, or ", USE_THE_CLI, "."),
            )
        repository = {"url": origin_url(tree)}
        with suppress(RepositoryError):  # Nothing is cloned, so the branch need not have been pushed.
            repository["startingRef"] = pushed_branch(tree)
        machine = {"type": "machine", "name": WorkerFolder.of(self.home, tree).name}
        return {"repos": [repository], "env": machine}, []

    def execution(self, spec: RunSpec, journal: Journal) -> "LocalExecution":
        return LocalExecution(self, spec, journal)


class LocalExecution(CloudExecution):
    """One attempt at a cloud run, together with the worker that serves it."""

    def __init__(self, runtime: LocalRuntime, spec: RunSpec, journal: Journal) -> None:
        super().__init__(runtime, spec, journal, spec.location.repo)
        self._pool = runtime.pool
        self._folder = WorkerFolder.of(runtime.home, spec.location.repo)
        self._name = self._folder.name
        self._worker: Worker | None = None
        self._unrouted = False  # Cursor failed the run without giving it to the worker.

    async def run(self) -> Outcome:
        if self.begun:
            self._worker = await self._pool.join(self._root, self._spec.run)
        try:
            outcome = await super().run()
        except FailedRequest as failure:
            if failure.status in _REFUSED:
                await self._check_kind_of_key()
            raise self._explained(failure) from None
        was_lost = self._lost
        if self._worker and was_lost:
            # Before the closing snapshot, end the commands that it left running.
            await self._pool.stop(self._worker, DIED, force=True)
        elif self._worker:
            notes = await self._pool.bring_out_git(self._worker, self._spec.run)
            await self._journal.announce(*map(note, notes))
        if outcome.status == states.COMPLETED or self._journal.stopping.is_set():
            return outcome
        if was_lost:
            cause = f"The worker {self._name} {self._how_worker_ended()} during the run. {self._see_log}"
            error = WorkerError(cause, "Send a message to carry on with a new worker.")
        elif self._unrouted:
            error = WorkerError(f"Cursor never routed the run to the worker {self._name}.", _ROUTING_CURE)
        else:
            return outcome
        return structs.replace(
            outcome, status=states.FAILED, error=str(error), advice=explained(error), transient=False
        )

    async def follow(self, api: Api, intent: SendIntent, position: CloudPosition) -> dict[str, Any]:
        known = self._journal.conversation
        details = known.details | {"worker": self._name}
        if self._worker:
            # After a restart, or if it was busy, its environment is not that of any caller we know.
            self._journal.hide(self._worker.env)
            details["supervision"] = "systemd" if self._worker.state.unit else "detached"
        if details != known.details:
            await self._journal.save(intent, structs.replace(known, details=details))
        run = await super().follow(api, intent, position)
        # An unrouted run has only `status` frames: not even its prompt is echoed.
        has_begun = position.prompts or position.spoke
        self._unrouted = run["status"] == "ERROR" and not has_begun and not run.get("error")
        return run

    async def wait_for_cancel(self) -> None:
        """Return at a stop, or when the worker is lost: Cursor may wait for a dead worker for long."""
        with suppress(Stopped):
            await self._journal.unless_stopped(self._until_lost())

    async def _until_lost(self) -> None:
        while not self._lost:
            await asyncio.sleep(_POLL_S)

    @property
    def _lost(self) -> bool:
        """Whether the run's worker is gone."""
        if self._worker:
            return not self._worker.alive
        return not self.adopted  # Somebody else's run may have ended, or begun, when there was no worker.

    @property
    def _see_log(self) -> str:
        return f"`{command('workers', 'logs', self._name)}` shows its output."

    def _how_worker_ended(self) -> str:
        """Complete the sentence "The worker ..."."""
        if self._worker is None:
            return DIED
        code = self._worker.exit_code
        if self._worker.end_reason != DIED or code is None:
            return self._worker.end_reason or DIED
        if code < 0:
            return f"{DIED} (signal {-code})"
        return f"{DIED} (exit code {code})"

    async def before_sending(self) -> None:
        """Lease a worker and wait until it is connected, so that nothing is paid for before then."""
        journal = self._journal
        pool = self._pool
        self.resumable = False
        worker = earlier = pool.workers.get(self._root)
        # A run has its lease already after a restart, and on a second attempt.
        if not (worker and worker.alive and self._spec.run in worker.state.leases):
            env = await journal.unless_stopped(journal.environment())
            worker, has_our_environment = await self._lease(env)
            if worker is not earlier:
                how = "a user systemd service" if worker.state.unit else "a detached process group"
                await journal.announce(note(f"The worker {self._name} runs as {how}."))
            if not has_our_environment:
                await journal.announce(note(_SHARED_WORKER))
        self._worker = worker
        journal.wait_for(f"the worker {self._name} to connect to Cursor")
        try:
            connected = await journal.unless_stopped(_wait_until_connected(worker))
        finally:
            journal.wait_for(None)
        if not connected:
            await self._give_up(worker)
        self.resumable = True

    async def _lease(self, env: Env) -> tuple[Worker, bool]:
        """Lease the tree's worker. If that is busy in another sandbox, wait until it can be replaced."""
        journal = self._journal
        spec = self._spec
        program = journal.prepared["program"]
        try:
            while True:
                sandbox = await in_thread(WorkerSandbox.wanted_by, spec, self._folder.path)
                with suppress(OtherSandbox):
                    return await self._pool.lease(
                        self._root, spec.run, program, env, sandbox, is_named=spec.sandbox.is_named
                    )
                journal.wait_for(f"the worker {self._name}, which is busy in another sandbox")
                await journal.unless_stopped(asyncio.sleep(_BUSY_POLL_S))
        finally:
            journal.wait_for(None)

    async def _give_up(self, worker: Worker) -> None:
        """Stop a worker that did not connect, and raise the error that says why."""
        is_still_trying = worker.alive
        await self._pool.stop(worker, "did not connect", force=False, ignoring_run=self._spec.run)
        await self._check_kind_of_key()
        if is_still_trying:
            cause = f"The worker {self._name} did not connect to Cursor in {_CONNECT_S} s."
            raise WorkerError(cause, f"Check the network and any proxy. {self._see_log}")
        output = re.sub(r"\x1b\[[\d;]*m", "", await asyncio.to_thread(worker.folder.output, worker.env))
        said = one_line(" ".join(output.splitlines()[-3:]), 400).rstrip(".") or "it printed nothing"
        cause = f"The worker {self._name} {self._how_worker_ended()} before it connected: {said}."
        if re.search("(?i)API key|Authentication required", said):
            raise NotSignedIn(cause, WORKER_KEY_CURE)
        if "already running" in said:
            raise WorkerError(cause, f"End the other worker that uses {worker.folder.data}.")
        raise WorkerError(cause, f"Try `cursor-agent update`. {self._see_log}")

    async def _check_kind_of_key(self) -> None:
        """Raise if the key is a service account's. How Cursor words that refusal is unknown, so we ask."""
        api = await self.api()
        with suppress(FailedRequest, TimeoutError):
            async with asyncio.timeout(_KEY_CHECK_S):
                require_users_key(await api.get("/v1/me", "apiKeyName"))

    def _explained(self, failure: FailedRequest) -> Exception:
        """Reword a refusal that is about workers, and leave any other as it is."""
        if failure.status == 401 or failure.code in _WRONG_KIND_OF_KEY:
            return NotSignedIn(failure.cause, WORKER_KEY_CURE)
        if failure.status == 403 and failure.code in _NOT_ENTITLED:
            return WorkerError(
                f"This account may not run agents on self-hosted workers (My Machines). {failure.cause}",
                advice(
                    "Ask a team admin to allow them, or ",
                    USE_THE_CLI,
                    " or ",
                    Option("runtime", "cloud"),
                    ".",
                ),
            )
        is_about_worker = re.search("(?i)worker|machine", f"{failure.code} {failure.service_message}")
        if failure.status in (400, 404, 409) and is_about_worker:
            return WorkerError(
                f"Cursor cannot route the run to the worker {self._name}. {failure.cause}", _ROUTING_CURE
            )
        return failure


async def _wait_until_connected(worker: Worker) -> bool:
    deadline = time.monotonic() + _CONNECT_S
    while worker.alive and time.monotonic() < deadline:
        metrics = await worker.read_metrics()
        if metrics.connected:
            return True
        await asyncio.sleep(_CONNECT_POLL_S)
    return False
