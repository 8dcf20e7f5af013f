"""Makes single requests to Cursor's REST API, and says what a failure means. The caller decides on retries."""

import asyncio
import random
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote

import aiohttp
import msgspec

from outrider.core import json_text, limits
from outrider.core.errors import ServiceError
from outrider.core.json_text import mappings, number, string
from outrider.core.next_steps import (
    Note,
    advice,
)
from outrider.core.runtime import Journal, Stopped
from outrider.host.cursor import api
from outrider.host.network import NetworkRoute
from outrider.runtimes.cloud.rate_limits import Pauses, endpoint_of

SILENCE_S = 120  # A create can take over 30 s, and a new stream can stay silent for as long.
_TIMEOUT = aiohttp.ClientTimeout(total=None, sock_connect=15, sock_read=SILENCE_S)
_STREAM_TIMEOUT = aiohttp.ClientTimeout(total=None, sock_connect=15)
_LONGEST_RETRY_AFTER_S = 3600
_NEVER_RETRIED = ("usage_limit_exceeded", "client_cancelled", "not_implemented")
_PAGES_OF_RUNS = 10
_REPLY_MIB = limits.EVENT_BYTES // limits.MIB
_NEVER_SENT = (
    aiohttp.ClientConnectorError,
    aiohttp.ConnectionTimeoutError,
    aiohttp.ClientHttpProxyError,
    aiohttp.InvalidURL,
)
GARBLED = "garbled"  # Our own code, for a reply that cannot be Cursor's.


class FailedRequest(ServiceError):
    """A request that failed.

    `status` is 0 when no usable reply came. `may_have_acted` means that the service may have acted all the same.
    """

    def __init__(
        self, cause: str, cure: Note, *, status: int = 0, code: str = "", may_have_acted: bool
    ) -> None:
        super().__init__(cause, cure)
        self.status = status
        self.code = code
        self.may_have_acted = may_have_acted
        self.retry_after_s = 0
        self.service_message = ""  # Cursor's own words, for refusals that have no code of their own.

    def add_to_cure(self, sentence: str) -> None:
        self.advice = advice(self.advice, " ", sentence)
        self.cure = str(self.advice)

    @property
    def is_temporary(self) -> bool:
        """Whether the same request could fare better later."""
        return self.code not in _NEVER_RETRIED and (self.status in (0, 408, 429) or self.status >= 500)

    @property
    def is_final(self) -> bool:
        """Whether Cursor itself, and not a proxy, has said that reading is of no use either."""
        return self.status == 401 or (bool(self.code) and self.status in (400, 403, 404))


@dataclass
class ServiceState:
    """What all the runs of one key at one address have learnt of the service."""

    reached: bool = False
    pauses: Pauses = field(default_factory=Pauses)


class Api:
    """One key at one address. `journal` is that of the run whose requests these are, if there is one."""

    def __init__(
        self,
        http: aiohttp.ClientSession,
        address: str,
        key: str,
        state: ServiceState | None = None,
        journal: Journal | None = None,
    ) -> None:
        self.address = address
        self.state = state or ServiceState()
        self._journal = journal
        self._http = http
        self._headers = api.headers(key)

    async def get(self, path: str, needed: str, **query: str) -> dict[str, Any]:
        """Make a GET request, whose reply must have the field `needed`."""
        return require_field(await self._json("GET", path, params=query), needed)

    async def runs(self, agent: str, back_to: str | None = None) -> list[str]:
        """List the agent's latest runs, newest first, and go on to the page that holds `back_to`.

        A `run-goal-` run cannot be read by its id, so it is left out.
        """
        runs: list[str] = []
        query = {"limit": "100"}
        for _ in range(_PAGES_OF_RUNS):
            page = await self.get(agent_path(agent, "runs"), "items", **query)
            listed = (string(run.get("id")) for run in mappings(page["items"]))
            runs += (run for run in listed if run and not run.startswith("run-goal-"))
            query["cursor"] = string(page.get("nextCursor"))
            has_enough = back_to in runs if back_to else bool(runs)
            if has_enough or not query["cursor"]:
                break
        return runs

    async def runs_after(self, agent: str, run: str) -> list[str]:
        """List the agent's runs that are newer than `run`, oldest first."""
        runs = await self.runs(agent, back_to=run)
        if run not in runs:
            return []
        newer = runs[: runs.index(run)]
        return newer[::-1]

    async def post(self, path: str, body: object, idempotency_key: str | None = None) -> dict[str, Any]:
        headers = {"Content-Type": "application/json"}
        if idempotency_key:
            headers["Idempotency-Key"] = idempotency_key
        return await self._json("POST", path, headers, data=msgspec.json.encode(body))

    @asynccontextmanager
    async def stream(self, path: str, after: str) -> AsyncIterator[AsyncIterator[bytes]]:
        """Open an event stream after that event id. The caller limits the wait for it, and for each chunk."""
        headers = {"Accept": "text/event-stream"}
        if after:
            headers["Last-Event-ID"] = after
        async with self._open("GET", path, headers, timeout=_STREAM_TIMEOUT) as reply:
            if reply.content_type != "text/event-stream":
                raise self._unusable(f"sent {reply.content_type} in place of an event stream")
            yield reply.content.iter_any()

    def pause_left_s(self, method: str, path: str) -> float:
        return self.state.pauses.left_s(endpoint_of(method, path))

    async def wait_out_pause(self, method: str, path: str) -> None:
        """Wait until this endpoint's pause is over. A run that is being stopped waits for none."""
        journal = self._journal
        if not self.pause_left_s(method, path):
            return
        if journal is None:
            await self._sleep_through_pause(method, path)
        elif not journal.stopping.is_set():
            # Another run may have drawn the 429. This one is then unseen, which is not the same as silent.
            journal.wait_for("the service. Cursor has asked for a pause in this key's requests.")
            try:
                with suppress(Stopped):
                    await journal.unless_stopped(self._sleep_through_pause(method, path))
            finally:
                journal.wait_for(None)

    async def _sleep_through_pause(self, method: str, path: str) -> None:
        """Sleep through the pause. The jitter keeps a crowd of runs from drawing the next 429."""
        while left_s := self.pause_left_s(method, path):
            await asyncio.sleep(left_s + random.uniform(0, 0.25))

    async def _json(
        self, method: str, path: str, headers: dict[str, str] | None = None, **request: Any
    ) -> dict[str, Any]:
        async with self._open(method, path, headers or {}, timeout=_TIMEOUT, **request) as reply:
            body = await _body(reply)
            if body is None:
                raise self._unusable(
                    f"sent a reply that is not JSON of at most {_REPLY_MIB} MiB", code=GARBLED
                )
            return body

    @asynccontextmanager
    async def _open(
        self, method: str, path: str, headers: dict[str, str], **request: Any
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        await self.wait_out_pause(method, path)
        endpoint = endpoint_of(method, path)
        with self._as_failures():
            async with self._http.request(
                method,
                self.address + path,
                headers=self._headers | headers,
                allow_redirects=False,
                **request,
            ) as reply:
                self.state.reached = True
                if reply.status >= 300:
                    raise self._error_reply(endpoint, reply, await _body(reply))
                self.state.pauses.served(endpoint)
                yield reply

    @contextmanager
    def _as_failures(self) -> Iterator[None]:
        """Turn aiohttp's errors into a `FailedRequest`."""
        try:
            yield
        except _NEVER_SENT as error:
            raise self._unusable(
                f"cannot be reached ({_connection_problem(error)})", may_have_acted=False
            ) from None
        except (aiohttp.ClientError, TimeoutError, ConnectionError) as error:
            raise self._unusable(f"broke off its reply ({type(error).__name__})") from None

    def _unusable(self, how: str, *, code: str = "", may_have_acted: bool = True) -> FailedRequest:
        cause = f"Cursor at {self.address} {how}."
        return FailedRequest(cause, api.NETWORK_CURE, code=code, may_have_acted=may_have_acted)

    def _error_reply(self, endpoint: str, reply: aiohttp.ClientResponse, body: object) -> FailedRequest:
        """Turn an error reply into a `FailedRequest`, and note any pause that it asks for."""
        status = reply.status
        code, cause, cure, message = api.refusal(
            status, reply.reason, body, reply.headers.get("x-request-id")
        )
        failure = FailedRequest(
            cause, cure, status=status, code=code, may_have_acted=status >= 500 or status == 408
        )
        failure.service_message = message
        asked_s = number(reply.headers.get("Retry-After"))
        failure.retry_after_s = min(asked_s or 0, _LONGEST_RETRY_AFTER_S)
        # A cap on open streams is no reason to hold back the streams that have a place under it.
        shared = failure.is_temporary and code != "too_many_open_streams"
        if shared and (status == 429 or (status == 503 and asked_s)):
            self.state.pauses.refused(endpoint, None if asked_s is None else failure.retry_after_s)
        return failure


def require_field(reply: dict[str, Any], needed: str) -> dict[str, Any]:
    """Return `reply`, or raise if it lacks the field `needed`."""
    if reply.get(needed) is None:
        cause = f"Cursor's reply has no `{needed}`."
        raise FailedRequest(cause, "Try again, or update Outrider.", code=GARBLED, may_have_acted=True)
    return reply


def agent_path(agent: str, *below: str) -> str:
    return "/".join(("/v1/agents", *(quote(part, safe="") for part in (agent, *below))))


def new_http(route: NetworkRoute) -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0, ssl=route.tls),
        proxy=route.proxy,
        cookie_jar=aiohttp.DummyCookieJar(),
        read_bufsize=2**17,
    )


def _connection_problem(error: Exception) -> str:
    """Say why no connection was made, but never in the error's own text, which can hold a proxy's password."""
    if isinstance(error, aiohttp.ClientHttpProxyError):
        return f"the proxy answered {error.status}"
    if isinstance(error, aiohttp.InvalidURL):
        return "its address, or the proxy's, is not valid"
    return getattr(error, "strerror", None) or "no answer"


async def _body(reply: aiohttp.ClientResponse) -> dict[str, Any] | None:
    """Read a reply's JSON object. Return None for anything else, or for one that is too large."""
    data = bytearray()
    async for chunk in reply.content.iter_any():
        data += chunk
        if len(data) > limits.EVENT_BYTES:
            return None
    try:
        body = json_text.loads(bytes(data))
    except ValueError:
        return None
    return body if isinstance(body, dict) else None
