"""Hands a message to a cloud agent exactly once, whichever replies are lost and whenever we are killed."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

from msgspec import Struct, field, structs

from outrider.core.events import note
from outrider.core.json_text import mapping, string
from outrider.core.options import split_model
from outrider.core.runtime import Conversation, Journal, Message, RunSpec, Stopped
from outrider.core.sandbox_limits import without_limits
from outrider.runtimes.cloud import backoff
from outrider.runtimes.cloud.api import GARBLED, Api, FailedRequest, agent_path, require_field
from outrider.runtimes.cloud.stream_parser import CloudPosition, CloudStreamParser

_TRIES = 6
# When the service is known to be there but is busy, throttling or away: about ten minutes.
_OUTAGE_TRIES = 70
_UNCONFIRMED = (
    "Cursor never confirmed this message, and had no run for it at the stop."
    " One could still appear at cursor.com/agents."
)


class SendIntent(Struct):
    """The intent to send one message. Once it is stored, the message may have been sent."""

    agent: str
    earlier: list[str] | None  # The agent's runs before a follow-up; None when creating it.
    run: str | None = None  # Cursor's id for the run, once that is known.
    steers: list[int] = []  # The checksum of each steering message that may have arrived.
    # The checksums of those that were stored as prompts without waiting for their echo.
    stored_steers: list[int] = field(default_factory=list, name="told")


class Starter:
    """Sends one run's message, or finds the run that an earlier try started. `ready` is awaited before each try."""

    def __init__(
        self, api: Api, spec: RunSpec, journal: Journal, ready: Callable[[], Awaitable[None]]
    ) -> None:
        self._api = api
        self._ready = ready
        self._spec = spec
        self._journal = journal
        self._intent = journal.state(SendIntent)
        self._may_have_arrived = self._intent is not None
        self._adopted: str | None = journal.prepared.get("adopted")
        # From the session's own id, so that not even a later run can create a second agent.
        self._agent = journal.conversation.id or f"bc-{spec.session}"
        # An earlier run's create may have arrived unconfirmed. The agent's first run is then not this one.
        self._may_exist = bool(journal.conversation.id or "address" in journal.conversation.details)
        self._url = journal.conversation.url

    async def start(self) -> SendIntent:
        """Return the intent, with Cursor's id for its run."""
        if self._intent is None or self._intent.run is None:
            try:
                run = self._adopted or await self._deliver()
            except Stopped:
                if self._may_have_arrived:
                    await self._journal.announce(note(_UNCONFIRMED))
                raise
            self._intent = self._intent or SendIntent(self._agent, [])
            self._intent.run = run
            await self._journal.save(self._intent, self._conversation(run, self._intent))
        self._journal.wait_for(None)
        return self._intent

    def _conversation(self, run: str, intent: SendIntent) -> Conversation:
        # The model is left out of follow-ups only for as long as it is the one that the agent was made with.
        model = self._spec.options.model or ""
        if intent.earlier is not None and self._model_differs:
            model = ""
        url = self._url or f"https://cursor.com/agents/{self._agent}"
        return Conversation(self._agent, url, self._details(run=run, model=model))

    @property
    def _model_differs(self) -> bool:
        return self._spec.options.model != self._journal.conversation.details.get("model")

    @property
    def _service_is_known(self) -> bool:
        """Whether Cursor has ever answered here. If not, the address may be wrong, which no waiting cures."""
        return self._api.state.reached or self._may_have_arrived or self._journal.conversation.id is not None

    def _details(self, **more: str) -> dict[str, str]:
        return self._journal.conversation.details | {"address": self._api.address} | more

    async def _deliver(self) -> str:
        """Send the message until Cursor has a run for it, and return that run's id.

        After a request that may have arrived, its run is looked for before anything else, even giving up.
        """
        failures = 0
        last_failure: FailedRequest | None = None
        while True:
            run = await self._find_started_run() if self._may_have_arrived else None
            if run:
                return run
            if last_failure:
                raise last_failure
            await self._journal.unless_stopped(
                self._api.wait_out_pause("POST", self._path(creating=not self._may_exist))
            )
            await self._ready()
            await self._save_intent()
            try:
                return await self._send()
            except FailedRequest as failure:
                failures += 1
                self._may_have_arrived |= failure.may_have_acted
                self._may_exist |= failure.code == "agent_id_conflict"
                if failures < self._tries(failure):
                    await self._pause(failure, failures)
                else:
                    last_failure = failure

    def _tries(self, failure: FailedRequest) -> int:
        """Return how often to send a message that fails in this way."""
        is_away = self._service_is_known and failure.status == 0 and not failure.may_have_acted
        is_throttling = failure.is_temporary and failure.status == 429
        if is_away or is_throttling or failure.code == "agent_busy":
            return _OUTAGE_TRIES
        return _TRIES if failure.is_temporary or failure.code == "agent_id_conflict" else 1

    async def _pause(self, failure: FailedRequest, failures: int) -> None:
        self._journal.wait_for(backoff.waiting_reason(failure))
        pause = asyncio.sleep(backoff.pause_s(failures))
        if self._may_have_arrived:  # A stop must wait until we know whether there is a run to cancel.
            await pause
        else:
            await self._journal.unless_stopped(pause)

    async def _runs(self) -> list[str] | None:
        """List the agent's runs, or return None if the agent is yet to be made."""
        failures = 0
        while True:
            try:
                return await self._api.runs(self._agent)
            except FailedRequest as failure:
                if failure.status == 404 and self._journal.conversation.id is None:
                    return None
                failures += 1
                outage = self._service_is_known and failure.is_temporary and failure.code != GARBLED
                most_tries = _OUTAGE_TRIES if outage else _TRIES
                if failure.is_final or failures >= most_tries:
                    if self._may_have_arrived:
                        failure.add_to_cure("The message may have arrived: look at cursor.com/agents first.")
                    raise
                await self._pause(failure, failures)

    async def _save_intent(self) -> None:
        """Store that the message is about to be sent, with the runs that the agent has before it."""
        if not self._may_have_arrived:
            journal = self._journal
            earlier = await journal.unless_stopped(self._runs()) if self._may_exist else None
            self._intent = SendIntent(self._agent, earlier)
            await journal.save(self._intent, structs.replace(journal.conversation, details=self._details()))

    async def _send(self) -> str:
        assert self._intent
        creating = self._intent.earlier is None
        body = self._body(await self._journal.message(), creating=creating)
        path = self._path(creating=creating)
        # The request itself would go at once after a stop, and start a run that nobody wants.
        await self._journal.unless_stopped(self._api.wait_out_pause("POST", path))
        reply = await self._api.post(path, body, idempotency_key=f"{self._spec.run}-{self._journal.attempt}")
        run = require_field(mapping(reply.get("run")), "id")
        self._url = string(mapping(reply.get("agent")).get("url")) or self._url
        return string(run["id"])

    def _path(self, *, creating: bool) -> str:
        return "/v1/agents" if creating else agent_path(self._agent, "runs")

    def _body(self, message: Message, *, creating: bool) -> dict[str, Any]:
        options = self._spec.options
        body: dict[str, Any] = {"prompt": prompt(message), "mode": options.mode}
        if options.model and (creating or self._model_differs):
            name, parameters = split_model(options.model)
            listed = [{"id": key, "value": value} for key, value in parameters.items()]
            body["model"] = {"id": name}
            if listed:
                body["model"]["params"] = listed
        if creating:
            body |= {"agentId": self._agent, "name": self._spec.title, **self._journal.prepared["create"]}
        return body

    async def _find_started_run(self) -> str | None:
        """Find the run that a request with no reply started, if it did."""
        assert self._intent
        earlier = self._intent.earlier
        runs = await self._runs() or []
        if earlier is None:
            return runs[-1] if runs else None
        text = without_limits((await self._journal.message()).text)
        for run in reversed(runs):
            if run not in earlier:
                # With no echo to go by, take it: better to watch a stranger's run than to pay twice.
                echo = await prompt_of(self._api, self._agent, run)
                if echo is None or without_limits(echo).strip() == text.strip():
                    return run
                earlier.append(run)
        return None


async def prompt_of(api: Api, agent: str, run: str, wait_s: float = 60) -> str | None:
    """Read a run's prompt from its stream, which is the only place that has it."""
    parser = CloudStreamParser(CloudPosition(run))
    with suppress(TimeoutError, FailedRequest):
        async with (
            asyncio.timeout(wait_s),
            api.stream(agent_path(agent, "runs", run, "stream"), "") as chunks,
        ):
            async for chunk in chunks:
                if parser.feed(chunk) or parser.prompt is not None or parser.done:
                    break
    return parser.prompt


def prompt(message: Message) -> dict[str, object]:
    """Put a message in the form of the API's `prompt` field."""
    if message.images:
        return {"text": message.text, "images": message.images}
    return {"text": message.text}
