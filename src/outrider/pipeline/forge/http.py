"""Blocking JSON over HTTP for GitHub and the trackers: one host, one token, pacing, limits and retries."""

import json
import re
import ssl
import time
from collections.abc import Callable, Iterator, Mapping
from email.message import Message
from functools import wraps
from http.client import HTTPException
from typing import Any, NamedTuple, ParamSpec, TypeVar
from urllib import request
from urllib.parse import urljoin, urlsplit

from outrider.core import json_text, limits
from outrider.core.errors import ForgeError, ForgeUnavailable
from outrider.core.redaction import Redactor
from outrider.core.version import VERSION
from outrider.core.wording import duration, one_line
from outrider.pipeline.forge.github.urls import is_loopback

P = ParamSpec("P")
T = TypeVar("T")
Json = dict[str, Any]

TIMEOUT_S = 30

_AGAIN = "Try again later: nothing will be made twice."
_TOO_MUCH = "Check the service's address, or split the pull request or ticket."
_DETOURS = 8
_UNSTATED_PAUSE_S = 60
_MAX_WAIT_S = 900  # On rate limits, for one request.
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
    on_wait: Callable[[str], object] | None = None  # Is told of each pause for a limit, in a sentence.
    sleep: Callable[[float], object] = time.sleep


USUAL = RetryPolicy()


class Refused(ForgeError):
    """The service understood the request and did not carry it out."""

    status = 0

    def says(self, fragment: str) -> bool:
        return fragment in self.cause.lower()


class Reply(NamedTuple):
    status: int
    headers: Message
    body: Any  # None unless it is JSON.

    @property
    def errors(self) -> list[Json]:
        """GitHub's can be objects or plain strings."""
        listed = json_text.mapping(self.body).get("errors")
        items = listed if isinstance(listed, list) else [listed] if listed else []
        return [item if isinstance(item, dict) else {"message": item} for item in items]

    @property
    def complaint(self) -> str:
        words = [json_text.mapping(self.body).get("message")]
        for error in self.errors:
            extensions = json_text.mapping(error.get("extensions"))
            words += [error.get(key) for key in ("type", "field", "code", "message")]
            words += [extensions.get(key) for key in ("type", "code", "userPresentableMessage")]
        return ": ".join(dict.fromkeys(str(word) for word in words if word))


def shaped(reader: Callable[P, T]) -> Callable[P, T]:
    """For a function that reads replies as the vendor's schema has them, which a proxy's may not be."""

    @wraps(reader)
    def checked(*args: P.args, **kwargs: P.kwargs) -> T:
        try:
            return reader(*args, **kwargs)
        except (LookupError, TypeError, AttributeError, ValueError) as error:
            raise ForgeError(
                f"The reply to {reader.__qualname__} is JSON of the wrong shape ({type(error).__name__}).",
                "Check the service's address, and any proxy on the way.",
            ) from error

    return checked


def token(service: str, env: Mapping[str, str], *names: str) -> tuple[str, str]:
    """The name and the value of the first of these variables that is set."""
    for name in names:
        if value := env.get(name, "").strip():
            if not re.fullmatch("[!-~]+", value):
                raise ForgeError(f"{name} holds characters that no token has.", "Copy the token again.")
            return name, value
    raise ForgeError(f"There is no token for {service}.", f"Set {' or '.join(names)}.")


def opener(*urls: str) -> request.OpenerDirector:
    """For one service's addresses. With no other handlers, it follows no redirect and raises on no status."""
    made = request.OpenerDirector()
    made.add_handler(request.ProxyHandler({} if any(map(is_loopback, urls)) else None))
    made.add_handler(request.HTTPHandler())
    if any(url.startswith("https:") for url in urls):
        made.add_handler(request.HTTPSHandler(context=ssl.create_default_context()))
    return made


class JsonClient:
    """One service. Its token goes in a header, and only to the hosts that it was set up with."""

    def __init__(
        self,
        name: str,
        credential: tuple[str, str],
        headers: Mapping[str, str],
        patience: RetryPolicy,
        *,
        rest: str = "",
        graphql: str = "",
    ) -> None:
        self._name, self._rest, self._graphql, self.patience = name, rest, graphql, patience
        self._variable, self._redactor = credential[0], Redactor([credential[1]])
        self._headers = {"User-Agent": f"outrider/{VERSION}", "Content-Type": "application/json", **headers}
        local = is_loopback(rest or graphql)
        self._pace_s = float(not local) if patience.pace_s is None else patience.pace_s
        self._next_write = 0.0
        self._opener = opener(rest, graphql)

    def get(self, path: str) -> Any:
        return self._send("GET", self._rest + path, None, write=False, repeatable=True).body

    def search(self, path: str, body: Json) -> Any:
        """A POST that only reads."""
        return self._send("POST", self._rest + path, body, write=False, repeatable=True).body

    def write(self, method: str, path: str, body: Json) -> Any:
        """A write that does no harm when it arrives twice."""
        return self._send(method, self._rest + path, body, write=True, repeatable=True).body

    def create(self, path: str, body: Json) -> Any:
        """A POST that is never repeated blindly. Call it inside `once`."""
        return self._send("POST", self._rest + path, body, write=True, repeatable=False).body

    def items(self, path: str) -> Iterator[Json]:
        """Every item of a REST list."""
        url = f"{self._rest}{path}{'&' if '?' in path else '?'}per_page=100"
        for _ in range(limits.FORGE_PAGES):
            reply = self._send("GET", url, None, write=False, repeatable=True)
            yield from reply.body
            if not (link := re.search(r'<([^<>]+)>;\s*rel="next"', reply.headers.get("Link", ""))):
                return
            url = self._same_host(url, link[1])
        raise self._endless()

    def graphql(self, query: str, *, repeatable: bool = True, **variables: object) -> Any:
        body, write = {"query": query, "variables": variables}, query.startswith("mutation")
        return self._send("POST", self._graphql, body, write=write, repeatable=repeatable).body["data"]

    def nodes(self, query: str, path: str, **variables: object) -> Iterator[Json]:
        """Every node of the GraphQL list at the dotted `path`. The query takes `$after`."""
        for _ in range(limits.FORGE_PAGES):
            page = self.graphql(query, repeatable=True, **variables)
            for name in path.split("."):
                if (page := page[name]) is None:
                    raise self._refusal(404, f"there is no such {name}")
            yield from filter(None, page["nodes"])
            if not page["pageInfo"]["hasNextPage"]:
                return
            variables["after"] = page["pageInfo"]["endCursor"]
        raise self._endless()

    def once(self, find: Callable[[], T | None], create: Callable[[], T]) -> T:
        """What `find` finds, else what `create` makes. A create that seemed to fail may have worked."""
        failures = 0
        while (found := find()) is None:
            try:
                return create()
            except (Refused, _OutcomeUnknown) as error:
                if isinstance(error, _OutcomeUnknown):
                    failures += 1
                    self._back_off(failures)
                if isinstance(error, Refused) or failures >= self.patience.attempts:
                    if (found := find()) is None:
                        raise
                    break
        return found

    def _send(self, method: str, url: str, body: Json | None, *, write: bool, repeatable: bool) -> Reply:
        failures = 0
        while True:
            try:
                return self._judged(self._admitted(method, url, body, write), url)
            except _OutcomeUnknown:
                failures += 1
                if not repeatable or failures >= self.patience.attempts:
                    raise
                self._back_off(failures)

    def _admitted(self, method: str, url: str, body: Json | None, write: bool) -> Reply:
        """The first reply that is neither a redirect nor a rate limit."""
        waited_s, pauses = 0.0, 0
        for _ in range(_DETOURS):
            if write and (early_s := self._next_write - time.monotonic()) > 0:
                self.patience.sleep(early_s)
            try:
                reply = self._exchange(method, url, body)
            finally:
                if write:
                    self._next_write = time.monotonic() + self._pace_s
            if reply.status in (301, 302, 307, 308):
                url = self._same_host(url, reply.headers.get("Location", ""))
                continue
            if (pause_s := _pause_s(reply, pauses)) is None:
                return reply
            waited_s, pauses = waited_s + pause_s, pauses + 1
            asked = f"{self._name}'s rate limit asks for a pause of {duration(pause_s)}."
            if waited_s > _MAX_WAIT_S:
                raise ForgeUnavailable(asked, _AGAIN)
            if self.patience.on_wait:
                self.patience.on_wait(asked)
            self.patience.sleep(pause_s)
        raise ForgeUnavailable(f"{self._name} put off or redirected a request {_DETOURS} times.", _AGAIN)

    def _exchange(self, method: str, url: str, body: Json | None) -> Reply:
        data = None if body is None else json.dumps(body).encode()
        asked = request.Request(url, data, self._headers, method=method)
        try:
            with self._opener.open(asked, timeout=TIMEOUT_S) as response:
                raw = response.read(limits.FORGE_REPLY_BYTES + 1)
        except (OSError, HTTPException) as error:
            cause = getattr(error, "reason", error)
            reason = getattr(cause, "strerror", None) or type(cause).__name__
            raise _OutcomeUnknown(
                f"{self._name} at {urlsplit(url).netloc} did not answer ({reason}).", _AGAIN
            ) from None
        if len(raw) > limits.FORGE_REPLY_BYTES:
            raise ForgeError(
                f"{self._name} sent a reply of over {limits.FORGE_REPLY_BYTES:,} bytes.", _TOO_MUCH
            )
        try:
            return Reply(response.status, response.headers, json_text.loads(raw))
        except ValueError:
            return Reply(response.status, response.headers, None)

    def _judged(self, reply: Reply, url: str) -> Reply:
        said = reply.complaint
        passing = url == self._graphql and re.search("(?i)internal error|lock timeout|went wrong", said)
        if reply.status >= 500 or reply.status == 408 or passing:
            raise _OutcomeUnknown(f"{self._name} failed ({reply.status}): {self._safe(said)}.", _AGAIN)
        if reply.status >= 300 or reply.errors:
            missing = reply.status == 404
            raise self._refusal(reply.status, f"{urlsplit(url).path}: {said}" if missing else said)
        if reply.body is None or (url == self._graphql and not json_text.mapping(reply.body).get("data")):
            raise _OutcomeUnknown(f"{self._name}'s reply is not the JSON that was expected.", _AGAIN)
        return reply

    def _refusal(self, status: int, said: str) -> Refused:
        if status in (200, 400):
            status = next((code for words, code in _STATUS_IN_WORDS.items() if words in said.lower()), status)
        cures = {
            401: f"Check that {self._variable} is right and has not expired.",
            403: f"Give the token in {self._variable} the permission for this.",
            404: f"Check the address, and that the token in {self._variable} can see it.",
        }
        cure = cures.get(status, f"Put right what {self._name} reports, then try again.")
        refusal = Refused(f"{self._name} refused ({status}): {self._safe(said)}.", cure)
        refusal.status = status
        return refusal

    def _safe(self, said: str) -> str:
        line = one_line(self._redactor.text(said), 500)
        return "".join(filter(str.isprintable, line)).rstrip(".") or "no reason was given"

    def _same_host(self, url: str, target: str) -> str:
        target = urljoin(url, target)
        if urlsplit(target)[:2] != urlsplit(url)[:2]:
            raise ForgeError(
                f"{self._name} pointed to another host, and the token is not sent there.",
                "Check the service's address.",
            )
        return target

    def _back_off(self, failures: int) -> None:
        self.patience.sleep(min(0.5 * 2.0 ** (failures - 1), 30))

    def _endless(self) -> ForgeError:
        return ForgeError(f"A list at {self._name} has over {limits.FORGE_PAGES:,} pages.", _TOO_MUCH)


class _OutcomeUnknown(ForgeUnavailable):
    """The request may or may not have been carried out."""


def _pause_s(reply: Reply, earlier: int) -> float | None:
    """How long a rate limit asks us to wait; None if this reply is no such thing."""
    headers = reply.headers
    spent = "0" in (headers["x-ratelimit-remaining"], headers["x-ratelimit-requests-remaining"])
    # GraphQL says so with a status of 200 or 400.
    worded = re.search(r"\bRATE_?LIMITED\b|(?i:rate limit\b)|submitted too quickly", reply.complaint)
    if not (worded or reply.status == 429 or (reply.status == 403 and (spent or "retry-after" in headers))):
        return None
    if (stated := _number(headers["retry-after"])) is not None:
        return stated
    # GitHub counts in seconds, and Linear in milliseconds.
    reset = (
        _number(headers["x-ratelimit-reset"]) or (_number(headers["x-ratelimit-requests-reset"]) or 0) / 1000
    )
    return max(reset - time.time(), 0) + 1 if spent and reset else _UNSTATED_PAUSE_S * 2.0**earlier


def _number(header: str | None) -> float | None:
    return float(header) if header and re.fullmatch(r"[0-9]{1,15}(\.[0-9]+)?", header) else None
