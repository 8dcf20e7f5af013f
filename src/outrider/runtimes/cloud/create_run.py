"""Handing a message to a cloud agent exactly once, whichever replies are lost and whenever we are killed."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

from msgspec import Struct, structs

from outrider.core.events import note
from outrider.core.json_text import mapping, string
from outrider.core.options import split_model
from outrider.core.runtime import Conversation, Journal, Message, RunSpec, Stopped
from outrider.runtimes.cloud import backoff
from outrider.runtimes.cloud.api import GARBLED, Api, Failure, agent_path, complete
from outrider.runtimes.cloud.stream_parser import Position, StreamParser

_TRIES = 6
# When the service is known to be there but is busy, throttling or away: about ten minutes.
_PATIENT_TRIES = 70
_UNCONFIRMED = (
    "Cursor never confirmed this message, and had no run for it at the stop."
    " One could still appear at cursor.com/agents."
)


class Launch(Struct):
    """The intent to send one message. Once it is stored, the message may have been sent."""

    agent: str
    earlier: list[str] | None  # The agent's runs before a follow-up; None when creating it.
    run: str | None = None
    steers: list[int] = []  # The checksum of each steering message that may have arrived,
    told: list[int] = []  # and of those that are stored as prompts without waiting for their echo.
    steered: int = 0  # Those that version 0.1 sent before them: it only counted.


class Starter:
    def __init__(
        self, api: Api, task: RunSpec, journal: Journal, ready: Callable[[], Awaitable[None]]
    ) -> None:
        self._api = api
        self._ready = ready
        self._task = task
        self._journal = journal
        self._launch = journal.state(Launch)
        self._doubtful = self._launch is not None
        self._adopted: str | None = journal.prepared.get("adopted")
        # From the session's own id, so that not even a later run can create a second agent.
        self._agent = journal.conversation.id or f"bc-{task.session}"
        # An earlier run's create may have arrived unconfirmed. The agent's first run is then not this one.
        self._may_exist = bool(journal.conversation.id or "address" in journal.conversation.details)
        self._url = journal.conversation.url

    async def start(self) -> Launch:
        """The launch, with its run."""
        journal = self._journal
        if self._launch is None or self._launch.run is None:
            try:
                run = self._adopted or await self._deliver()
            except Stopped:
                if self._doubtful:
                    await journal.announce(note(_UNCONFIRMED))
                raise
            launch = self._launch = self._launch or Launch(self._agent, [])
            launch.run = run
            # The model is left out of follow-ups only for as long as it is the one that the agent was made with.
            model = "" if launch.earlier is not None and self._model_differs else self._task.options.model
            url = self._url or f"https://cursor.com/agents/{self._agent}"
            await journal.save(
                launch, Conversation(self._agent, url, self._details(run=run, model=model or ""))
            )
        journal.wait_for(None)
        return self._launch

    @property
    def _model_differs(self) -> bool:
        return self._task.options.model != self._journal.conversation.details.get("model")

    @property
    def _service_is_known(self) -> bool:
        """If not, the address may simply be wrong, which no waiting cures."""
        return self._api.standing.reached or self._doubtful or self._journal.conversation.id is not None

    def _details(self, **more: str) -> dict[str, str]:
        return self._journal.conversation.details | {"address": self._api.address} | more

    async def _deliver(self) -> str:
        """Whatever follows a request that may have arrived, even giving up, comes after a look for its run."""
        failures = 0
        refusal: Failure | None = None
        while True:
            if self._doubtful and (run := await self._look()):
                return run
            if refusal:
                raise refusal
            await self._journal.unless_stopped(
                self._api.turn("POST", self._path(creating=not self._may_exist))
            )
            await self._ready()
            await self._intend()
            try:
                return await self._send()
            except Failure as failure:
                failures += 1
                self._doubtful |= failure.doubtful
                self._may_exist |= failure.code == "agent_id_conflict"
                if failures < self._tries(failure):
                    await self._pause(failure, failures)
                else:
                    refusal = failure

    def _tries(self, failure: Failure) -> int:
        """How often to send a message that fails in this way."""
        away = self._service_is_known and failure.status == 0 and not failure.doubtful
        if away or failure.code == "agent_busy" or (failure.passing and failure.status == 429):
            return _PATIENT_TRIES
        return _TRIES if failure.passing or failure.code == "agent_id_conflict" else 1

    async def _pause(self, failure: Failure, failures: int) -> None:
        self._journal.wait_for(backoff.awaited(failure))
        pause = asyncio.sleep(backoff.pause_s(failures))
        await (pause if self._doubtful else self._journal.unless_stopped(pause))

    async def _runs(self) -> list[str] | None:
        """The agent's runs; None if it is yet to be made."""
        failures = 0
        while True:
            try:
                return await self._api.runs(self._agent)
            except Failure as failure:
                if failure.status == 404 and self._journal.conversation.id is None:
                    return None
                failures += 1
                outage = self._service_is_known and failure.passing and failure.code != GARBLED
                if failure.final or failures >= (_PATIENT_TRIES if outage else _TRIES):
                    if self._doubtful:
                        failure.add_to_cure("The message may have arrived: look at cursor.com/agents first.")
                    raise
                await self._pause(failure, failures)

    async def _intend(self) -> None:
        if not self._doubtful:
            journal = self._journal
            earlier = await journal.unless_stopped(self._runs()) if self._may_exist else None
            self._launch = Launch(self._agent, earlier)
            await journal.save(self._launch, structs.replace(journal.conversation, details=self._details()))

    async def _send(self) -> str:
        assert self._launch
        creating = self._launch.earlier is None
        body = self._body(await self._journal.message(), creating=creating)
        path = self._path(creating=creating)
        # The request itself would go at once after a stop, and start a run that nobody wants.
        await self._journal.unless_stopped(self._api.turn("POST", path))
        reply = await self._api.post(path, body, once=f"{self._task.run}-{self._journal.attempt}")
        run = complete(mapping(reply.get("run")), "id")
        self._url = string(mapping(reply.get("agent")).get("url")) or self._url
        return string(run["id"])

    def _path(self, *, creating: bool) -> str:
        return "/v1/agents" if creating else agent_path(self._agent, "runs")

    def _body(self, message: Message, *, creating: bool) -> dict[str, Any]:
        options = self._task.options
        body: dict[str, Any] = {"prompt": prompt(message), "mode": options.mode}
        if options.model and (creating or self._model_differs):
            name, parameters = split_model(options.model)
            listed = [{"id": key, "value": value} for key, value in parameters.items()]
            body["model"] = {"id": name} | ({"params": listed} if listed else {})
        if creating:
            body |= {"agentId": self._agent, "name": self._task.title, **self._journal.prepared["create"]}
        return body

    async def _look(self) -> str | None:
        """The run that a request with no reply started, if it did."""
        assert self._launch
        earlier, runs = self._launch.earlier, await self._runs() or []
        if earlier is None:
            return runs[-1] if runs else None
        text = (await self._journal.message()).text
        for run in reversed(runs):
            if run not in earlier:
                # With no echo to go by, take it: better to watch a stranger's run than to pay twice.
                echo = await prompt_of(self._api, self._agent, run)
                if echo is None or echo.strip() == text.strip():
                    return run
                earlier.append(run)
        return None


async def prompt_of(api: Api, agent: str, run: str, wait_s: float = 60) -> str | None:
    """Only a run's stream tells its prompt."""
    parser = StreamParser(Position(run))
    with suppress(TimeoutError, Failure):
        async with (
            asyncio.timeout(wait_s),
            api.stream(agent_path(agent, "runs", run, "stream"), "") as chunks,
        ):
            async for chunk in chunks:
                if parser.feed(chunk) or parser.prompt is not None or parser.done:
                    break
    return parser.prompt


def prompt(message: Message) -> dict[str, object]:
    return {"text": message.text} | ({"images": message.images} if message.images else {})
