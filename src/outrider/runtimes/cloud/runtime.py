"""The `cloud` runtime. A session is one of Cursor's cloud agents, and each message is one of that agent's runs."""

import asyncio
import time
from collections import Counter, defaultdict
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import aiohttp
from msgspec import structs

from outrider.core import states
from outrider.core.errors import ConversationLost, RepositoryError, ServiceError, Unsupported
from outrider.core.events import Prompt, Usage
from outrider.core.json_text import mapping, mappings, string
from outrider.core.next_steps import (
    USE_THE_CLI,
    Option,
    advice,
)
from outrider.core.runtime import (
    Conversation,
    Env,
    ExternalRun,
    Journal,
    Message,
    Outcome,
    Prepared,
    RunSpec,
)
from outrider.host.cursor.api import service_address
from outrider.host.git.origin import cloud_source_of, origin_url, pushed_branch
from outrider.host.git.threads import in_thread
from outrider.host.network import NetworkRoute, route_to
from outrider.host.paths import Home
from outrider.runtimes.cloud import backoff
from outrider.runtimes.cloud.api import Api, FailedRequest, ServiceState, agent_path, new_http
from outrider.runtimes.cloud.create_run import SendIntent, Starter, prompt, prompt_of
from outrider.runtimes.cloud.stream_parser import VM_ROOT, CloudPosition, checksum
from outrider.runtimes.cloud.stream_reader import StreamReader
from outrider.runtimes.tool_calls import read_usage

_STATUSES = {"FINISHED": states.COMPLETED, "CANCELLED": states.CANCELLED}
_SUCCESSOR_WAIT_S = 8
_SUCCESSOR_POLL_S = 0.5
_ECHO_WAIT_S = 1.5
_USAGE_WAIT_S = 5
_ECHOES_AT_ONCE = 10  # Cursor caps the streams that one caller has open.
_UNKNOWN_PROMPT = "(Cursor had not yet told this message.)"


class CloudRuntime:
    def __init__(self, home: Home) -> None:
        self._http: dict[NetworkRoute, aiohttp.ClientSession] = {}
        self._service_states: defaultdict[tuple[str, str, NetworkRoute], ServiceState] = defaultdict(
            ServiceState
        )

    def api(self, address: str, key: str, journal: Journal | None = None) -> Api:
        """Make a client with the current caller's proxy and certificates. Callers who differ in those share nothing."""
        route = route_to(address)
        if route not in self._http:
            self._http[route] = new_http(route)
        return Api(self._http[route], address, key, self._service_states[address, key, route], journal)

    async def prepare(self, spec: RunSpec, conversation: Conversation, env: Env) -> Prepared:
        address = service_address(env)
        if conversation.id and conversation.details.get("address", address) != address:
            raise ConversationLost(
                f"The agent of {spec.title!r} lives at {conversation.details['address']}, not at {address}.",
                "Set CURSOR_BACKEND_URL as it was, or start a new session.",
            )
        if conversation.id:
            return Prepared({"address": address})
        create, notes = await in_thread(self.location_fields, spec)
        if spec.options.open_pr:
            create["autoCreatePR"] = True
        return Prepared({"address": address, "create": create}, notes)

    def location_fields(self, spec: RunSpec) -> tuple[dict[str, Any], list[str]]:
        """Return the fields of a create request that say where tools run, and notes for the user. Blocks."""
        repository, notes = _repository(spec)
        fields: dict[str, Any] = {"repos": [repository]}
        if spec.options.pool:
            fields["env"] = {"type": "pool", "name": spec.options.pool}
        return fields, notes

    def execution(self, spec: RunSpec, journal: Journal) -> "CloudExecution":
        return CloudExecution(self, spec, journal)

    async def external_runs(self, spec: RunSpec, conversation: Conversation, env: Env) -> list[ExternalRun]:
        agent = conversation.id
        last = conversation.details.get("run")
        address = service_address(env)
        if not (agent and last and conversation.details.get("address") == address):
            return []
        api = self.api(address, env["CURSOR_API_KEY"].strip())
        streams = asyncio.Semaphore(_ECHOES_AT_ONCE)

        runs = await api.runs_after(agent, last)

        async def describe(run: str) -> ExternalRun:
            async with streams:
                text = await prompt_of(api, agent, run, _ECHO_WAIT_S)
            # "untold" means that its prompt was not to be had.
            details = {"address": address, "adopted": run, "untold": not text, "superseded": run != runs[-1]}
            return ExternalRun(run, Message(text or _UNKNOWN_PROMPT), details)

        return await asyncio.gather(*map(describe, runs))

    async def close(self) -> None:
        for http in self._http.values():
            await http.close()


class _Followed(NamedTuple):
    """The run at Cursor that is being followed just now."""

    api: Api
    intent: SendIntent
    position: CloudPosition


class CloudExecution:
    """One attempt at a run on a cloud agent. `root` is the folder in which the agent's tools work."""

    def __init__(self, runtime: CloudRuntime, spec: RunSpec, journal: Journal, root: str = VM_ROOT) -> None:
        self._runtime = runtime
        self._root = root
        self._spec = spec
        self._journal = journal
        self._followed: _Followed | None = None
        self._steering = asyncio.Lock()
        self.resumable = True

    @property
    def adopted(self) -> bool:
        """Whether somebody else started this run, and we only follow it."""
        return "adopted" in self._journal.prepared

    @property
    def begun(self) -> bool:
        """Whether Cursor may have the run already, so that stopping it takes a request."""
        return self.adopted or self._journal.state(SendIntent) is not None

    async def run(self) -> Outcome:
        journal = self._journal
        api = await self.api()
        intent = await Starter(api, self._spec, journal, self.before_sending).start()
        assert intent.run
        # If an adopted run's prompt was not to be had, its first echo is news like any later one.
        prompts = 1 if journal.prepared.get("untold") else 0
        position = journal.cursor(CloudPosition) or CloudPosition(intent.run, prompts=prompts)
        try:
            while True:
                self._followed = _Followed(api, intent, position)
                run = await self.follow(api, intent, position)
                async with self._steering:
                    self._followed = None
                successor = await self._successor(api, intent, position)
                if not successor:
                    break
                position = position.succeeded_by(successor)
                known = journal.conversation
                await journal.save(intent, structs.replace(known, details=known.details | {"run": successor}))
        except FailedRequest as failure:
            cause = f"The run can no longer be followed, and may go on at {journal.conversation.url}."
            raise ServiceError(f"{cause} {failure.cause}", failure.advice) from None
        outcome = _outcome(run, await _usage(api, intent.agent, position))
        # Somebody else's message is not ours to send again, and a run that we could not see may have done work.
        repeatable = not (self.adopted or position.incomplete or position.earlier)
        return outcome if repeatable else structs.replace(outcome, transient=False)

    async def api(self) -> Api:
        """Make this run's client. If a restart has lost its key, wait for a caller who has it."""
        journal = self._journal
        if self.begun:  # Even a stop needs the key.
            key = await journal.key()
        else:
            key = await journal.unless_stopped(journal.key())
        return self._runtime.api(journal.prepared["address"], key, journal)

    async def before_sending(self) -> None:
        """Get ready for a try at sending the message. Cursor's own machines need nothing of us."""

    async def follow(self, api: Api, intent: SendIntent, position: CloudPosition) -> dict[str, Any]:
        """Follow one of Cursor's runs, and return it as it is at its end."""
        return await StreamReader(api, self._journal, intent, position, self._root).until_ended(
            self.wait_for_cancel
        )

    async def wait_for_cancel(self) -> None:
        """Return when the run is to be cancelled."""
        await self._journal.stopping.wait()

    async def steer(self, message: Message) -> str:
        # Any pause is waited out before the lock is taken, since the run cannot end while that is held.
        if self._followed:
            api, intent, _ = self._followed
            await api.wait_out_pause("POST", agent_path(intent.agent, "runs"))
        async with self._steering:
            if self._followed is None:
                raise Unsupported("The run was not yet, or no longer, under way at Cursor.")
            api, intent, position = self._followed
            text_checksum = checksum(message.text)
            intent.steers.append(text_checksum)
            await self._journal.save(intent)
            echoes_before = position.steers.get(text_checksum)
            try:
                body = {"prompt": prompt(message), "delivery": "steer"}
                reply = await api.post(agent_path(intent.agent, "runs"), body)
            except FailedRequest as failure:
                if position.steers.get(text_checksum) == echoes_before:
                    if not failure.may_have_acted:
                        intent.steers.remove(text_checksum)
                        await self._journal.save(intent)
                    raise _steering_error(failure) from None
                reply = {"delivery": "steered"}  # The stream was quicker than the reply.
            # The echo or the reply, whichever comes first, makes it a prompt.
            intent.stored_steers.append(text_checksum)
            if (
                intent.stored_steers.count(text_checksum) > position.steers.get(text_checksum, 0)
                or text_checksum == position.first_prompt
            ):
                await self._journal.announce(Prompt(message.text))
            await self._journal.save(intent)
            return string(reply.get("delivery")) or "queued"

    async def _successor(self, api: Api, intent: SendIntent, position: CloudPosition) -> str | None:
        """Find the run that Cursor starts for a steering message that came too late. That is still this run's work."""
        deadline = time.monotonic() + _SUCCESSOR_WAIT_S
        while _has_unechoed_steer(intent, position) and time.monotonic() < deadline:
            list_newer_runs = partial(api.runs_after, intent.agent, position.run)
            if newer := await backoff.retry_read(self._journal, list_newer_runs):
                return newer[0]
            await asyncio.sleep(_SUCCESSOR_POLL_S)
        return None


def _has_unechoed_steer(intent: SendIntent, position: CloudPosition) -> bool:
    """Whether a steering message was sent that the stream has not echoed."""
    return bool(Counter(intent.steers) - Counter(position.steers))


def _steering_error(failure: FailedRequest) -> Exception:
    if failure.may_have_acted:
        cure = "It may have arrived, and then becomes a prompt in the run's events. Look before you send it again."
        return ServiceError(f"The message was not confirmed. {failure.cause}", cure)
    return Unsupported(failure.cause) if failure.status in (400, 403, 409) else failure


async def _usage(api: Api, agent: str, position: CloudPosition) -> Usage:
    """Ask Cursor what the run used. That endpoint is early access and often late, so the stream's count stands in."""
    total = Usage()
    path = agent_path(agent, "usage")
    if api.pause_left_s("GET", path) > _USAGE_WAIT_S:
        return position.usage
    for run in (*position.earlier, position.run):
        with suppress(FailedRequest, TimeoutError):
            async with asyncio.timeout(_USAGE_WAIT_S):
                reply = await api.get(path, "runs", runId=run)
            for entry in mappings(reply["runs"]):
                if entry.get("id") == run:
                    total += read_usage(entry.get("usage"), entry.get("cost"))
    return position.usage if total == Usage() else total


def _repository(spec: RunSpec) -> tuple[dict[str, str], list[str]]:
    """Return the repository and the branch that the agent is to clone, and notes on what it will not see."""
    location = spec.location
    branch = spec.options.branch
    if location.cwd is None:
        repository = {"url": location.repo}
        if branch:
            repository["startingRef"] = branch
        return repository, []
    if not location.in_git:
        raise RepositoryError(
            f"{location.repo} is not a git repository, so a cloud agent has nothing to clone.",
            advice(
                Option("repo", verb="Pass"),
                " with a checkout or a repository's address, or ",
                USE_THE_CLI,
                ".",
            ),
        )
    if branch:
        return {"url": origin_url(location.repo), "startingRef": pushed_branch(location.repo, branch)}, []
    origin = cloud_source_of(location.repo)
    return {"url": origin.url, "startingRef": origin.ref}, origin.warnings


def _outcome(run: dict[str, Any], usage: Usage) -> Outcome:
    branches = mappings(mapping(run.get("git")).get("branches"))
    pushed = [entry for entry in branches if entry.get("branch") or entry.get("prUrl")]
    branch = pushed[-1] if pushed else {}
    status = _STATUSES.get(run["status"], states.FAILED)
    detail = string(mapping(run.get("error")).get("message")) or string(run.get("error"))
    reason = detail.rstrip(".") or "it gave no reason"
    error = f"Cursor ended the run as {run['status']}: {reason}."
    return Outcome(
        status,
        f"{error} Send a message to carry on." if status == states.FAILED else None,
        transient=run["status"] == "ERROR" and not mapping(run.get("error")).get("code"),
        summary=string(run.get("result")) or None,
        usage=usage,
        branch=string(branch.get("branch")) or None,
        pr_url=string(branch.get("prUrl")) or None,
    )
