"""Finding and deciding the calls that rules have held. `stopping.py` is the side of the call that waits."""

from __future__ import annotations

import os
import time

from outrider.core.errors import UsageError
from outrider.core.redaction import Redactor, secrets_in
from outrider.core.wording import command, one_line
from outrider.guard import exceptions
from outrider.guard.record import stopped_calls
from outrider.guard.record.stopped_calls import APPROVED, DENIED, WAITING, StoppedCall

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from outrider.core import replies
    from outrider.guard.record.store import Record

_SHORTEST_ID = 4
# How long an approval lasts, unless the approver says otherwise.
_LONG_APPROVAL_S = 86400
_AWAITED_APPROVAL_S = 120
_USUAL_APPROVAL_S = 3600


def find(record: Record, name: str) -> StoppedCall:
    """Return the stopped call with this id, or with an id that starts so."""
    name = name.strip().lower()
    may_be_id = len(name) >= _SHORTEST_ID and name.isalnum() and name.isascii()
    found = stopped_calls.starting_with(record, name) if may_be_id and record.exists else []
    if len(found) != 1:
        how_many = "Several" if found else "No"
        raise UsageError(
            f"{how_many} held or refused calls have the id {one_line(name, 40)!r}.",
            "Give the decision id from the message, or four or more of its first characters."
            " `outrider guard holds` lists what waits.",
        )
    return found[0]


def decide(
    record: Record, held: StoppedCall, state: str, by: str, why: str = "", lasts_s: float | None = None
) -> None:
    """Close a hold that waits. An approval lets the same call through once."""
    why = Redactor(secrets_in(os.environ)).text(why)
    with record.transaction():
        if not stopped_calls.close(record, held.id, state, by, why):
            raise _does_not_wait(find(record, held.id))
        if state == APPROVED:
            exceptions.approve_once(record, held, lasts_s or _approval_life_s(held, by))
        exceptions.record_act(
            record, f"hold-{state}", held, by=by, reason=why, permission_mode=held.permission_mode
        )


def _does_not_wait(stopped: StoppedCall) -> UsageError:
    why = f"it is {stopped.state} already." if stopped.state else "it is no hold."
    return UsageError(
        f"Decision {stopped.id} does not wait: {why}",
        f"For an exception, run: {command('guard', 'exception', stopped.id, '--reason', 'WHY')}",
    )


def _approval_life_s(held: StoppedCall, by: str) -> float:
    if held.decider == "team" or held.is_for_host:
        return _LONG_APPROVAL_S
    # Only the hook that is waiting may use the approval of a reviewer, or of someone who supervises a run.
    if by == "reviewer" or held.is_in_long_wait:
        return _AWAITED_APPROVAL_S
    return _USUAL_APPROVAL_S


def approve(
    record: Record, name: str, by: str, scope: str | None = None, lasts_s: float | None = None
) -> dict[str, Any]:
    """Approve a hold, or grant an exception. Returns what `guard approve --json` prints."""
    stopped = find(record, name)
    is_plain_approval = not scope or (scope == "once" and stopped.state == WAITING)
    scope = scope or "once"
    with record.transaction():
        if is_plain_approval and not exceptions.is_requested(record, stopped):
            kind = "hold"
            expires = None
            decide(record, stopped, APPROVED, by, lasts_s=lasts_s)
        else:
            kind = "exception"
            expires = exceptions.grant(record, stopped, scope, lasts_s, by)
            stopped_calls.mark_approved(record, stopped.id)
    return {"id": stopped.id, "kind": kind, "scope": scope, "title": stopped.title, "expires": expires}


def remember(record: Record, name: str, by: str) -> None:
    """Approve a hold for its whole repository, unless another answer has come first."""
    with record.transaction():
        held = find(record, name)
        if held.state != WAITING:
            raise _does_not_wait(held)
        approve(record, held.id, by, "workspace")


def deny(record: Record, name: str, by: str, why: str = "") -> dict[str, Any]:
    """Deny a hold, a request for an exception, or both. Returns what `guard deny --json` prints."""
    stopped = find(record, name)
    with record.transaction():
        had_request = exceptions.deny_request(record, stopped, by)
        if stopped.state == WAITING or not had_request:
            decide(record, stopped, DENIED, by, one_line(why, exceptions.REASON_CHARS))
    return {"id": stopped.id, "title": stopped.title}


def withdraw(record: Record, run: str) -> None:
    """Close the holds of a supervised run that has ended, since nobody need answer them any more."""
    with record.transaction():
        for held in stopped_calls.long_waits_of(record, run):
            decide(record, held, DENIED, "the run's end", "The run ended.")


def waiting(record: Record) -> list[replies.Hold]:
    """Return the holds and the requests for exceptions that nobody has decided, oldest first."""
    from outrider.core.replies import Hold  # A hook loads this module, and never lists holds.

    if not record.exists:
        return []
    now = time.time()
    rows = stopped_calls.undecided(record, now)
    for row in rows:
        row["agent_waits"] = row["kind"] == "hold" and row["until"] > now
    return Hold.list_of(rows)
