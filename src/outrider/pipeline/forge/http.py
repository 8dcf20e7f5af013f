"""Blocking JSON over HTTP for forges and trackers: one host, one token, pacing, limits and retries."""

import json
import re
import ssl
import time
from collections.abc import Callable, Iterator, Mapping
from http.client import HTTPException
from typing import Any, NamedTuple, TypeVar
from urllib import request
from urllib.parse import urljoin, urlsplit

from outrider.core import json_text, limits
from outrider.core.errors import ForgeError, ForgeUnavailable
from outrider.core.redaction import Redactor
from outrider.core.version import VERSION
from outrider.core.wording import duration, one_line
from outrider.pipeline.forge.http_reply import HttpReply, Json
from outrider.pipeline.forge.service_urls import is_loopback

T = TypeVar("T")

TIMEOUT_S = 30

_TRY_LATER = "Try again later: nothing will be made twice."
_TOO_MUCH = "Check the service's address, or split the pull request or ticket."
_MOST_RESENDS = 8  # Of one request, after redirects and rate limits.
_MAX_WAIT_S = 900  # On rate limits, for one request.
_FIRST_BACKOFF_S = 0.5
_MAX_BACKOFF_S = 30
_PASSING_GRAPHQL_FAULT = "(?i)internal error|lock timeout|went wrong"
# GraphQL gives its true status in words.
_STATUS_IN_WORDS = {
    "authentication": 401,
    "forbidden": 403,
    "insufficient_scopes": 403,
    "not_found": 404,
    "not found": 404,
}


class RetryPolicy(NamedTuple):
    """How long a client goes on trying."""

    attempts: int = 3  # For a lost reply or a 5xx. Rate limits use none up.
    pace_s: float | None = None  # Between writes. None is 1 s, or 0 on loopback.
    on_wait: Callable[[str], object] | None = None  # Gets a sentence about each pause for a rate limit.
    sleep: Callable[[float], object] = time.sleep


DEFAULT_RETRIES = RetryPolicy()


class Refused(ForgeError):
    """The service understood the request and did not carry it out."""

    status = 0
    service_message = ""  # Its own words, for refusals that have no code of their own.

    def says(self, fragment: str) -> bool:
        return fragment in self.service_message.lower()


class _OutcomeUnknown(ForgeUnavailable):
    """The request may or may not have been carried out."""


class Token(NamedTuple):
    variable: str  # The environment variable that held it.
    value: str


def find_token(service: str, env: Mapping[str, str], *variables: str) -> Token:
    """The token in the first of these variables that is set."""
    for variable in variables:
        if value := env.get(variable, "").strip():
            if not re.fullmatch("[!-~]+", value):
                raise ForgeError(f"{variable} holds characters that no token has.", "Copy the token again.")
            return Token(variable, value)
    raise ForgeError(f"There is no token for {service}.", f"Set {' or '.join(variables)}.")


def make_opener(*urls: str) -> request.OpenerDirector:
    """An opener for one service's addresses, which follows no redirect and raises on no status."""
    opener = request.OpenerDirector()
    proxies: dict[str, str] | None = None  # Those of the environment.
    if any(map(is_loopback, urls)):
        proxies = {}
    opener.add_handler(request.ProxyHandler(proxies))
    opener.add_handler(request.HTTPHandler())
    if any(url.startswith("https:") for url in urls):
        opener.add_handler(request.HTTPSHandler(context=ssl.create_default_context()))
    return opener


class JsonClient:
    """A client of one service. Its token goes in a header, and only to the hosts that it was set up with."""

    def __init__(
        self,
        name: str,
        token: Token,
        headers: Mapping[str, str],
        retry_policy: RetryPolicy,
        *,
        rest: str = "",
        graphql: str = "",
    ) -> None:
        self._name = name
        self._rest = rest
        self._graphql = graphql
        self._policy = retry_policy
        self._token_variable = token.variable
        self._redactor = Redactor([token.value])
        self._headers = {"User-Agent": f"outrider/{VERSION}", "Content-Type": "application/json", **headers}
        usual_pace_s = 0.0 if is_loopback(rest or graphql) else 1.0
        self._pace_s = usual_pace_s if retry_policy.pace_s is None else retry_policy.pace_s
        self._next_write_at = 0.0
        self._opener = make_opener(rest, graphql)

    def get(self, path: str) -> Any:
        return self._send("GET", self._rest + path, None, write=False, repeatable=True).body

    def search(self, path: str, body: Json) -> Any:
        """Send a POST that only reads."""
        return self._send("POST", self._rest + path, body, write=False, repeatable=True).body

    def write(self, method: str, path: str, body: Json) -> Any:
        """Send a write that does no harm when it arrives twice."""
        return self._send(method, self._rest + path, body, write=True, repeatable=True).body

    def create(self, path: str, body: Json) -> Any:
        """Send a POST that is never repeated blindly. Call this inside `find_or_create`."""
        return self._send("POST", self._rest + path, body, write=True, repeatable=False).body

    def items(self, path: str) -> Iterator[Json]:
        """Every item of a REST list."""
        separator = "&" if "?" in path else "?"
        url = f"{self._rest}{path}{separator}per_page=100"
        for _ in range(limits.FORGE_PAGES):
            reply = self._send("GET", url, None, write=False, repeatable=True)
            yield from reply.body
            next_page = re.search(r'<([^<>]+)>;\s*rel="next"', reply.headers.get("Link", ""))
            if not next_page:
                return
            url = self._on_same_host(url, next_page[1])
        raise self._too_many_pages()

    def graphql(self, query: str, *, repeatable: bool = True, **variables: object) -> Any:
        body = {"query": query, "variables": variables}
        write = query.startswith("mutation")
        return self._send("POST", self._graphql, body, write=write, repeatable=repeatable).body["data"]

    def nodes(self, query: str, path: str, **variables: object) -> Iterator[Json]:
        """Every node of the GraphQL list at the dotted `path`. The query takes `$after`."""
        for _ in range(limits.FORGE_PAGES):
            page = self.graphql(query, repeatable=True, **variables)
            for name in path.split("."):
                page = page[name]
                if page is None:
                    raise self._refusal(404, f"there is no such {name}")
            yield from filter(None, page["nodes"])
            if not page["pageInfo"]["hasNextPage"]:
                return
            variables["after"] = page["pageInfo"]["endCursor"]
        raise self._too_many_pages()

    def find_or_create(self, find: Callable[[], T | None], create: Callable[[], T]) -> T:
        """Give what `find` finds, else what `create` makes.

        A `create` that seemed to fail may have worked, so `find` is called again after each failure.
        """
        failures = 0
        final_error: ForgeError | None = None
        while True:
            found = find()
            if found is not None:
                return found
            if final_error:
                raise final_error
            try:
                return create()
            except Refused as refusal:
                final_error = refusal
            except _OutcomeUnknown as error:
                failures += 1
                self._back_off(failures)
                if failures >= self._policy.attempts:
                    final_error = error

    def _send(self, method: str, url: str, body: Json | None, *, write: bool, repeatable: bool) -> HttpReply:
        failures = 0
        while True:
            try:
                reply = self._send_with_pacing(method, url, body, write=write)
                self._raise_for_status(reply, url)
                return reply
            except _OutcomeUnknown:
                failures += 1
                if not repeatable or failures >= self._policy.attempts:
                    raise
                self._back_off(failures)

    def _send_with_pacing(self, method: str, url: str, body: Json | None, *, write: bool) -> HttpReply:
        """Send until the reply is neither a redirect nor a rate limit."""
        pauses_s: list[float] = []
        for _ in range(_MOST_RESENDS):
            exchange = self._paced_exchange if write else self._exchange
            reply = exchange(method, url, body)
            if reply.status in (301, 302, 307, 308):
                url = self._on_same_host(url, reply.headers.get("Location", ""))
                continue
            pause_s = reply.rate_limit_pause_s(len(pauses_s))
            if pause_s is None:
                return reply
            pauses_s.append(pause_s)
            message = f"{self._name}'s rate limit asks for a pause of {duration(pause_s)}."
            if sum(pauses_s) > _MAX_WAIT_S:
                raise ForgeUnavailable(message, _TRY_LATER)
            if self._policy.on_wait:
                self._policy.on_wait(message)
            self._policy.sleep(pause_s)
        raise ForgeUnavailable(
            f"{self._name} put off or redirected a request {_MOST_RESENDS} times.", _TRY_LATER
        )

    def _paced_exchange(self, method: str, url: str, body: Json | None) -> HttpReply:
        too_early_s = self._next_write_at - time.monotonic()
        if too_early_s > 0:
            self._policy.sleep(too_early_s)
        try:
            return self._exchange(method, url, body)
        finally:
            self._next_write_at = time.monotonic() + self._pace_s

    def _exchange(self, method: str, url: str, body: Json | None) -> HttpReply:
        data = None if body is None else json.dumps(body).encode()
        outgoing = request.Request(url, data, self._headers, method=method)
        try:
            with self._opener.open(outgoing, timeout=TIMEOUT_S) as response:
                raw = response.read(limits.FORGE_REPLY_BYTES + 1)
        except (OSError, HTTPException) as error:
            cause = getattr(error, "reason", error)
            reason = getattr(cause, "strerror", None) or type(cause).__name__
            raise _OutcomeUnknown(
                f"{self._name} at {urlsplit(url).netloc} did not answer ({reason}).", _TRY_LATER
            ) from None
        if len(raw) > limits.FORGE_REPLY_BYTES:
            raise ForgeError(
                f"{self._name} sent a reply of over {limits.FORGE_REPLY_BYTES:,} bytes.", _TOO_MUCH
            )
        try:
            return HttpReply(response.status, response.headers, json_text.loads(raw))
        except ValueError:
            return HttpReply(response.status, response.headers, None)

    def _raise_for_status(self, reply: HttpReply, url: str) -> None:
        reason = reply.error_text
        is_graphql = url == self._graphql
        is_passing_fault = is_graphql and re.search(_PASSING_GRAPHQL_FAULT, reason)
        if reply.status >= 500 or reply.status == 408 or is_passing_fault:
            raise _OutcomeUnknown(
                f"{self._name} failed ({reply.status}): {self._safe_to_show(reason)}.", _TRY_LATER
            )
        if reply.status == 404:
            raise self._refusal(reply.status, f"{urlsplit(url).path}: {reason}")
        if reply.status >= 300 or reply.errors:
            raise self._refusal(reply.status, reason)
        lacks_data = is_graphql and not json_text.mapping(reply.body).get("data")
        if reply.body is None or lacks_data:
            raise _OutcomeUnknown(f"{self._name}'s reply is not the JSON that was expected.", _TRY_LATER)

    def _refusal(self, status: int, reason: str) -> Refused:
        if status in (200, 400):
            stated = (code for words, code in _STATUS_IN_WORDS.items() if words in reason.lower())
            status = next(stated, status)
        cures = {
            401: f"Check that {self._token_variable} is right and has not expired.",
            403: f"Give the token in {self._token_variable} the permission for this.",
            404: f"Check the address, and that the token in {self._token_variable} can see it.",
        }
        cure = cures.get(status, f"Put right what {self._name} reports, then try again.")
        refusal = Refused(f"{self._name} refused ({status}): {self._safe_to_show(reason)}.", cure)
        refusal.status = status
        refusal.service_message = reason
        return refusal

    def _safe_to_show(self, reason: str) -> str:
        line = one_line(self._redactor.text(reason), 500)
        printable = "".join(filter(str.isprintable, line))
        return printable.rstrip(".") or "no reason was given"

    def _on_same_host(self, url: str, link: str) -> str:
        """The address to which a link at `url` leads. It may not leave the scheme and the host."""
        target = urljoin(url, link)
        here = urlsplit(url)
        there = urlsplit(target)
        if there.scheme != here.scheme or there.netloc != here.netloc:
            raise ForgeError(
                f"{self._name} pointed to another host, and the token is not sent there.",
                "Check the service's address.",
            )
        return target

    def _back_off(self, failures: int) -> None:
        self._policy.sleep(min(_FIRST_BACKOFF_S * 2.0 ** (failures - 1), _MAX_BACKOFF_S))

    def _too_many_pages(self) -> ForgeError:
        return ForgeError(f"A list at {self._name} has over {limits.FORGE_PAGES:,} pages.", _TOO_MUCH)
