"""Hearing of runs without watching them. docs/mcp.md describes subscriptions and notices."""

from __future__ import annotations

from outrider.client import messages
from outrider.client.results import AttrDict, Result
from outrider.core.errors import UsageError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Sequence

    from outrider.client.operations import ClientBase, Handle
    from outrider.client.pool import ConnectionPool, Steps


def subscribe(session: Handle, interval_s: float | None = None, *, digests: bool = True) -> Steps[AttrDict]:
    """Have the client's caller told of endings and questions, with a digest at that interval.

    With no interval, the stored one holds, or else 180 s. 0 removes this caller's subscription.
    """
    return (yield from _subscribe(session.line, session.id, interval_s, digests))


def subscribe_to_all(
    client: ClientBase, interval_s: float | None = None, *, digests: bool = True
) -> Steps[AttrDict]:
    """As a session's `subscribe`, for every session, present and future."""
    return (yield from _subscribe(client.line, None, interval_s, digests))


def notices(
    client: ClientBase,
    wait_s: float = 0,
    *,
    callers: Sequence[str] | None = None,
    prefixes: Sequence[str] = (),
    held: Iterable[str] = (),
    endings_only: bool = False,
    limit: int = 20,
) -> Steps[list[AttrDict]]:
    """What the client's caller has not acknowledged, oldest first, apart from the ids `held`.

    A host that serves many gives their names as `callers`, or the starts of their names as `prefixes`.
    """
    whose = {"callers": [_caller(client.line)] if callers is None else callers, "prefixes": prefixes}
    choices = {"held": list(held), "endings_only": endings_only, "limit": limit, "wait_s": wait_s}
    found = yield "delivery.notices", {**whose, **choices}
    return [AttrDict(notice, result=Result(notice.result)) for notice in found]


def acknowledge(client: ClientBase, *ids: str) -> Steps[None]:
    """Those notices have arrived, so they are never given again."""
    yield "delivery.acknowledge", {"ids": ids}


def mark_seen(client: ClientBase, result: Result) -> Steps[None]:
    """Acknowledge the ending or the question in a result that the caller got by asking."""
    question = result.question and result.question.id
    yield "delivery.seen", {"run": result.run, "caller": _caller(client.line), "question": question}


def reminders(client: ClientBase, limit: int, *, seen: Result | None = None) -> Steps[list[AttrDict]]:
    """After `mark_seen(seen)`, the `session`, `run` and `status` of each unread ending.

    One whose session has had a later run is named only once.
    """
    told = {"run": seen and seen.run, "question": seen and seen.question and seen.question.id}
    found: list[AttrDict] = yield (
        "delivery.reminders",
        {"caller": _caller(client.line), "limit": limit, **told},
    )
    return found


def take_over(client: ClientBase, agent: str, title: str, repo: str, *, runtime: str) -> Steps[Result]:
    """A session that continues a cloud agent which was begun elsewhere. Asking twice makes one."""
    from uuid import NAMESPACE_URL, uuid5

    draft = messages.draft(title, repo) | {"uid": str(uuid5(NAMESPACE_URL, ascii(agent)))}
    params = {"draft": draft, "options": {"runtime": runtime}, "agent": agent, "caller": client.line.caller}
    return Result((yield "delivery.take_over", params))


def _subscribe(
    line: ConnectionPool, session: str | None, interval_s: float | None, digests: bool
) -> Steps[AttrDict]:
    params = {"session": session, "caller": _caller(line), "interval_s": interval_s, "digests": digests}
    return AttrDict((yield "delivery.subscribe", params))


def _caller(line: ConnectionPool) -> str:
    if line.caller is None:
        raise UsageError(
            "Notices are kept by the caller's name.", "Give the client one: Client(caller=NAME)."
        )
    return line.caller
