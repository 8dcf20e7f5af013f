"""The Python API's subscriptions and notices, by which a caller learns of runs that it does not watch.

docs/mcp.md describes them.
"""

from __future__ import annotations

from outrider.client import messages
from outrider.core import replies
from outrider.core.errors import UsageError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Sequence

    from outrider.client.operations import ClientBase, Handle
    from outrider.client.pool import ConnectionPool, Steps


def subscribe(
    session: Handle, interval_s: float | None = None, *, digests: bool = True
) -> Steps[replies.Subscription]:
    """Have the client's caller notified of endings and questions, with a digest at that interval.

    With no interval, the stored one holds, or else 180 s. 0 removes this caller's subscription.
    """
    return _subscribe(session.pool, session.id, interval_s, digests)


def subscribe_to_all(
    client: ClientBase, interval_s: float | None = None, *, digests: bool = True
) -> Steps[replies.Subscription]:
    """Do as a session's `subscribe` does, for every session, present and future."""
    return _subscribe(client.pool, None, interval_s, digests)


def notices(
    client: ClientBase,
    wait_s: float = 0,
    *,
    callers: Sequence[str] | None = None,
    prefixes: Sequence[str] = (),
    held: Iterable[str] = (),
    endings_only: bool = False,
    limit: int = 20,
) -> Steps[list[replies.Notice]]:
    """List the notices that the client's caller has not acknowledged, oldest first, apart from the ids `held`.

    A host that serves many callers gives their names as `callers`, or the starts of their names as `prefixes`.
    """
    params = {
        "callers": [_caller_of(client.pool)] if callers is None else callers,
        "prefixes": prefixes,
        "held": list(held),
        "endings_only": endings_only,
        "limit": limit,
        "wait_s": wait_s,
    }
    return replies.Notice.list_of((yield "delivery.notices", params))


def acknowledge(client: ClientBase, *ids: str) -> Steps[None]:
    """Confirm that those notices have arrived, so that they are never given again."""
    yield "delivery.acknowledge", {"ids": ids}


def mark_seen(client: ClientBase, result: replies.Result) -> Steps[None]:
    """Acknowledge the ending or the question in a result that the caller got by asking."""
    yield "delivery.seen", {"caller": _caller_of(client.pool), **_what_was_seen(result)}


def reminders(
    client: ClientBase, limit: int, *, seen: replies.Result | None = None
) -> Steps[list[replies.Reminder]]:
    """Do `mark_seen(seen)`, and list the endings that the caller has not read.

    An ending whose session has had a later run is listed only once.
    """
    params = {"caller": _caller_of(client.pool), "limit": limit, **_what_was_seen(seen)}
    return replies.Reminder.list_of((yield "delivery.reminders", params))


def take_over(
    client: ClientBase, agent: str, title: str, repo: str, *, runtime: str
) -> Steps[replies.Result]:
    """Make a session that continues a cloud agent which was begun elsewhere. Asking twice makes one."""
    from uuid import NAMESPACE_URL, uuid5

    new_session = messages.new_session(title, repo)
    new_session["uid"] = str(uuid5(NAMESPACE_URL, ascii(agent)))
    params = {
        "draft": new_session,
        "options": {"runtime": runtime},
        "agent": agent,
        "caller": client.pool.caller,
    }
    return replies.Result.of((yield "delivery.take_over", params))


def _subscribe(
    pool: ConnectionPool, session: str | None, interval_s: float | None, digests: bool
) -> Steps[replies.Subscription]:
    params = {"session": session, "caller": _caller_of(pool), "interval_s": interval_s, "digests": digests}
    return replies.Subscription.of((yield "delivery.subscribe", params))


def _what_was_seen(result: replies.Result | None) -> dict[str, str | None]:
    if not result:
        return {"run": None, "question": None}
    return {"run": result.run, "question": result.question.id if result.question else None}


def _caller_of(pool: ConnectionPool) -> str:
    if pool.caller is None:
        raise UsageError(
            "Notices are kept by the caller's name.", "Give the client one: Client(caller=NAME)."
        )
    return pool.caller
