"""The Python API, written once and without I/O. blocking.py and aio.py each give it a way to wait."""

from __future__ import annotations

import time

from outrider.client import messages
from outrider.client.pool import ConnectionPool
from outrider.client.results import AttrDict, Event, Page, Result
from outrider.core import limits, states
from outrider.core.errors import UsageError, WaitTimeout
from outrider.host.paths import Home

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

    from outrider.client.messages import StrPath
    from outrider.client.pool import Steps

STOP_WAIT_S = 30
_POLL_S = 60


class ClientBase:
    """`env` replaces the environment of this client's runs. `caller` is a name to find its sessions by."""

    def __init__(
        self,
        *,
        home: StrPath | Home | None = None,
        env: Mapping[str, str] | None = None,
        caller: str | None = None,
    ) -> None:
        self.line = ConnectionPool(home if isinstance(home, Home) else Home.find(home), env, caller)

    def close(self) -> None:
        """Close its connections. Runs go on."""
        self.line.close()


class Handle:
    """A session, or one of its runs. `id` is any name that the daemon knows it by."""

    def __init__(
        self, line: ConnectionPool, id: str, known: Result | None = None, env: Mapping[str, str] | None = None
    ) -> None:
        self.line = line
        self.id = id
        self.known = known or Result()  # As it was when this handle was made.
        self.env = env

    @property
    def title(self) -> str:
        return str(self.known.get("session", self.id))

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.title!r} {self.id}>"


def create(
    line: ConnectionPool,
    title: str | None,
    repo: StrPath,
    env: Mapping[str, str] | None,
    options: Mapping[str, object],
) -> Steps[Result]:
    params = {"draft": messages.draft(title, repo), "options": options, "caller": line.caller}
    return Result((yield "sessions.create", params | {"env": line.env if env is None else dict(env)}))


def start(
    line: ConnectionPool,
    task: str,
    *,
    title: str | None = None,
    repo: StrPath = ".",
    images: Sequence[StrPath] = (),
    env: Mapping[str, str] | None = None,
    debug: bool = False,
    id: str | None = None,
    **options: object,
) -> Steps[Result]:
    letter = messages.letter(task, images, line.chosen_env if env is None else env, line.caller, debug, id=id)
    return Result(
        (yield "sessions.start", {"draft": messages.draft(title, repo), "letter": letter, "options": options})
    )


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
    **options: object,
) -> Steps[Result]:
    if queue and steer:
        raise UsageError("A message cannot both wait its turn and steer.", "Choose one.")
    env = next((given for given in (env, session.env, session.line.chosen_env) if given is not None), None)
    when = "queue" if queue else "steer" if steer else "now"
    letter = messages.letter(message, images, env, session.line.caller, debug, when, id)
    return Result((yield "sessions.send", {"session": session.id, "letter": letter, "options": options}))


def sessions(
    client: ClientBase,
    *,
    status: str | None = None,
    runtime: str | None = None,
    repo: StrPath | None = None,
    since: float | None = None,
    caller: str | None = None,
    offset: int = 0,
    limit: int | None = 50,
) -> Steps[list[Result]]:
    """Sessions, the last used first. `since` is a Unix time."""
    filters = {"status": status, "runtime": runtime, "repo": repo, "since": since, "caller": caller}
    filters["cwd"] = messages.working_folder() if repo else "/"
    found: dict[str, Result] = {}
    while True:
        most = limits.PAGE_SESSIONS if limit is None else min(limit - len(found), limits.PAGE_SESSIONS)
        page = yield "reading.sessions", {**filters, "offset": offset, "limit": most}
        found |= {report.id: Result(report) for report in page}
        offset += len(page)
        if len(page) < most or len(found) == limit:
            return list(found.values())


def status(handle: Handle) -> Steps[Result]:
    """How things stand. Looking changes nothing."""
    return Result((yield "reading.status", {"session": handle.id}))


def settle(handle: Handle, timeout_s: float | None = None) -> Steps[Result]:
    """As `wait`, but when time runs out it returns the live run's status."""
    deadline = None if timeout_s is None else time.monotonic() + timeout_s
    while True:
        # In short spells, so that a daemon's restart cannot stretch the wait by much.
        spell_s = None if timeout_s is None else min(timeout_s, 5)
        result = Result((yield "reading.wait", {"session": handle.id, "timeout_s": spell_s}))
        if (
            result.status not in states.LIVE
            or deadline is None
            or (timeout_s := deadline - time.monotonic()) <= 0
        ):
            return result


def wait(handle: Handle, timeout_s: float | None = None) -> Steps[Result]:
    """The result, however the run ended. Raises WaitTimeout, which leaves the run going."""
    result = yield from settle(handle, timeout_s)
    if result.status in states.LIVE:
        raise WaitTimeout(
            f"{result.session!r} is still {result.status} after {timeout_s:g} s.", "Wait again, or stop it."
        )
    return result


def stop(handle: Handle, timeout_s: float = STOP_WAIT_S) -> Steps[Result]:
    """Stop the work, and report what was seen: a run that has not ended in time is still `running`."""
    return Result((yield "sessions.stop", {"session": handle.id, "timeout_s": timeout_s}))


def answer(
    handle: Handle, *choices: str, question: str | None = None, may_approve: bool = True
) -> Steps[Result]:
    """Answer the run's `question`, by number, id or label. With no choice, skip it."""
    params = {"choices": list(map(str, choices)), "question": question, "may_approve": may_approve}
    return Result((yield "sessions.answer", {"session": handle.id, **params}))


def changes(handle: Handle, *, all: bool = False) -> Steps[AttrDict]:
    """The run's net change, or with `all` the session's: its `files`, and its `patch` as bytes for `git apply`.

    Its `notes` say what `apply` would take besides.
    """
    reply = yield (
        "reading.diff",
        {"session": handle.id, "whole": all, "cwd": messages.working_folder_if_any()},
    )
    return AttrDict(reply, patch=reply.patch.encode("latin-1"))


def diff(handle: Handle, *, all: bool = False) -> Steps[str]:
    """The run's net change as a unified diff."""
    return str((yield from changes(handle, all=all)).patch.decode(errors="replace"))


def page(
    handle: Handle, offset: int = -1, limit: int = 50, *, kind: str | None = None, whole: bool = False
) -> Steps[Page]:
    """One page of the session's events: from seq `offset`, or if that is negative, ending that far from the end."""
    return (
        yield from _page(
            {"session": handle.id, "offset": offset, "limit": limit, "kind": kind, "whole": whole}
        )
    )


def _page(params: Mapping[str, object]) -> Steps[Page]:
    reply = Page((yield "reading.events", params))
    reply["events"] = list(map(Event, reply.events))
    return reply


class Reading:
    """A reader's place. The daemon keeps nothing for it, so a slow one delays nobody."""

    def __init__(self, handle: Handle, offset: int, *, follow: bool, **choices: object) -> None:
        self.done = False
        self._follow = follow
        self._params = {
            "session": handle.id,
            "offset": offset,
            "limit": 2000,
            "wait_s": _POLL_S * follow,
            **choices,
        }

    def step(self) -> Steps[Page]:
        page = yield from _page(self._params)
        self._params |= {"offset": page.next, "waiting": page.waiting}
        self.done = page.next >= page.total and not (self._follow and page.live)
        return page
