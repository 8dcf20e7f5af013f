"""The Python API's operations on sessions and runs.

Each is written once, as a generator that yields a request and is sent the reply. It does no I/O itself:
blocking.py and aio.py each give it a way to wait.
"""

from __future__ import annotations

import time

from outrider.client import messages
from outrider.client.pool import ConnectionPool
from outrider.core import limits, replies, states
from outrider.core.errors import UsageError, WaitTimeout
from outrider.host.paths import Home

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence
    from typing import Unpack

    from outrider.client.keywords import EventKind, PageOptions, RunOptions, SessionOptions, StrPath
    from outrider.client.pool import Steps

STOP_WAIT_S = 30
EVENTS_A_PAGE = 2000
_LONG_POLL_S = 60
# A wait with a time limit is made of requests this short, so that a daemon's restart cannot stretch it by much.
_TIMED_WAIT_S = 5


class ClientBase:
    """What the blocking and the asyncio client share.

    `env` replaces the environment of this client's runs. `caller` is a name to find its sessions by.
    """

    def __init__(
        self,
        *,
        home: StrPath | Home | None = None,
        env: Mapping[str, str] | None = None,
        caller: str | None = None,
    ) -> None:
        if not isinstance(home, Home):
            home = Home.find(home)
        self.pool = ConnectionPool(home, env, caller)

    def close(self) -> None:
        """Close the client's connections. Runs go on."""
        self.pool.close()


class Handle:
    """A session, or one of its runs. `id` is any name that the daemon knows it by."""

    def __init__(
        self,
        pool: ConnectionPool,
        id: str,
        known: replies.Result | None = None,
        env: Mapping[str, str] | None = None,
    ) -> None:
        self.pool = pool
        self.id = id
        self.known = known or replies.Result.of({})  # The result when this handle was made, or else empty.
        self.env = env

    @property
    def title(self) -> str:
        return str(self.known.get("session", self.id))

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.title!r} {self.id}>"


def create(
    pool: ConnectionPool,
    new_session: Mapping[str, object],
    env: Mapping[str, str] | None,
    options: Mapping[str, object],
) -> Steps[replies.Result]:
    """Register a session, and start nothing."""
    params = {
        "draft": new_session,
        "options": options,
        "caller": pool.caller,
        "env": pool.env if env is None else dict(env),
    }
    return replies.Result.of((yield "sessions.create", params))


def start(
    pool: ConnectionPool,
    /,
    task: str,
    *,
    title: str | None = None,
    repo: StrPath = ".",
    images: Sequence[StrPath] = (),
    env: Mapping[str, str] | None = None,
    debug: bool = False,
    id: str | None = None,
    **options: Unpack[SessionOptions],
) -> Steps[replies.Result]:
    """Make a session and send it `task`, or do neither."""
    request = messages.send_request(pool, task, images=images, env=env, debug=debug, id=id)
    params = {"draft": messages.new_session(title, repo), "letter": request, "options": options}
    return replies.Result.of((yield "sessions.start", params))


def send(
    session: Handle,
    message: str,
    *,
    queue: bool = False,
    steer: bool = False,
    images: Sequence[StrPath] = (),
    env: Mapping[str, str] | None = None,
    debug: bool = False,
    id: str | None = None,
    **options: Unpack[RunOptions],
) -> Steps[replies.Result]:
    """Send a message to an existing session."""
    when = _when_to_deliver(queue=queue, steer=steer)
    if env is None:
        env = session.env
    request = messages.send_request(
        session.pool, message, images=images, env=env, debug=debug, when=when, id=id
    )
    params = {"session": session.id, "letter": request, "options": options}
    return replies.Result.of((yield "sessions.send", params))


def _when_to_deliver(*, queue: bool, steer: bool) -> str:
    if queue and steer:
        raise UsageError("A message cannot both wait its turn and steer.", "Choose one.")
    if queue:
        return "queue"
    return "steer" if steer else "now"


def list_sessions(
    client: ClientBase,
    *,
    status: str | None = None,
    runtime: str | None = None,
    repo: StrPath | None = None,
    since: float | None = None,
    caller: str | None = None,
    offset: int = 0,
    limit: int | None = 50,
) -> Steps[list[replies.Result]]:
    """List sessions, the last used first. `since` is a Unix time."""
    filters = {
        "status": status,
        "runtime": runtime,
        "since": since,
        "caller": caller,
        **messages.repo_filter(repo),
    }
    # By id, since a session can be on two pages if another is used between the requests.
    found: dict[str, replies.Result] = {}
    while True:
        page_size = limits.PAGE_SESSIONS
        if limit is not None:
            page_size = min(limit - len(found), page_size)
        page = yield "reading.sessions", {**filters, "offset": offset, "limit": page_size}
        for result in replies.Result.list_of(page):
            found[result.id] = result
        offset += len(page)
        if len(page) < page_size or len(found) == limit:
            return list(found.values())


def status(handle: Handle) -> Steps[replies.Result]:
    """Return the result so far. Looking changes nothing."""
    return replies.Result.of((yield "reading.status", {"session": handle.id}))


def settle(handle: Handle, timeout_s: float | None = None) -> Steps[replies.Result]:
    """Wait as `wait` does, but when time runs out, return the live run's status."""
    if timeout_s is None:
        return (yield from _wait_once(handle, None))
    deadline = time.monotonic() + timeout_s
    left_s = timeout_s
    while True:
        result = yield from _wait_once(handle, min(left_s, _TIMED_WAIT_S))
        left_s = deadline - time.monotonic()
        if result.status not in states.LIVE or left_s <= 0:
            return result


def _wait_once(handle: Handle, timeout_s: float | None) -> Steps[replies.Result]:
    return replies.Result.of((yield "reading.wait", {"session": handle.id, "timeout_s": timeout_s}))


def wait(handle: Handle, timeout_s: float | None = None) -> Steps[replies.Result]:
    """Return the result, however the run ended. Raises WaitTimeout, which leaves the run going."""
    result = yield from settle(handle, timeout_s)
    if result.status in states.LIVE:
        raise WaitTimeout(
            f"{result.session!r} is still {result.status} after {timeout_s:g} s.", "Wait again, or stop it."
        )
    return result


def stop(handle: Handle, timeout_s: float = STOP_WAIT_S) -> Steps[replies.Result]:
    """Stop the work, and report what was seen: a run that has not ended in time is still `running`."""
    return replies.Result.of((yield "sessions.stop", {"session": handle.id, "timeout_s": timeout_s}))


def answer(
    handle: Handle, *choices: str | int, question: str | None = None, may_approve: bool = True
) -> Steps[replies.Result]:
    """Answer the run's `question`, by number, id or label. With no choice, skip it."""
    params = {
        "session": handle.id,
        "choices": [str(choice) for choice in choices],
        "question": question,
        "may_approve": may_approve,
    }
    return replies.Result.of((yield "sessions.answer", params))


def page(
    handle: Handle, offset: int = -1, limit: int = 50, *, kind: EventKind | None = None, whole: bool = False
) -> Steps[replies.Page]:
    """Read one page of the session's events.

    It starts at the seq `offset`, or if that is negative, ends that far from the end.
    """
    params = {"session": handle.id, "offset": offset, "limit": limit, "kind": kind, "whole": whole}
    return replies.Page.of((yield "reading.events", params))


class EventReader:
    """Reads events a page at a time. The daemon keeps nothing for a reader, so a slow one delays nobody."""

    def __init__(
        self, handle: Handle, offset: int, options: PageOptions, *, follow: bool, of_run: bool
    ) -> None:
        self.done = False
        self._follow = follow
        self._params: dict[str, object] = {
            "session": handle.id,
            "offset": offset,
            "limit": EVENTS_A_PAGE,
            "wait_s": _LONG_POLL_S if follow else 0,
            "of_run": of_run,
            **options,
        }

    def next_page(self) -> Steps[replies.Page]:
        page = replies.Page.of((yield "reading.events", self._params))
        self._params |= {"offset": page.next, "waiting": page.waiting}
        more_may_come = self._follow and page.live
        self.done = page.next >= page.total and not more_may_come
        return page
