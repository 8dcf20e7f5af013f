"""Exceptions to rules: asking for one, granting it, and applying it or an approval to a stopped call."""

from __future__ import annotations

import os
import time

from outrider.core.errors import PolicyError, UsageError
from outrider.core.redaction import Redactor, secrets_in
from outrider.core.wording import command
from outrider.guard import dialects, hook_events, hosts
from outrider.guard.decide import FIXED_RULES
from outrider.guard.entry.checkouts import repository_of
from outrider.guard.policy import Match, Verdict
from outrider.guard.policy.verdict import lifting_names
from outrider.guard.record import grants
from outrider.guard.record.grants import APPROVAL, EXCEPTION, GRANTED, REQUESTED, Grant
from outrider.guard.record.stopped_calls import StoppedCall, rule_key

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from outrider.guard.judged_call import JudgedCall
    from outrider.guard.record.store import Record

REASON_CHARS = 2000

# Each scope, and how many seconds it lasts unless the approver says otherwise.
_USUAL_LIFE_S = {"once": 3600, "session": 86400, "call": 86400, "workspace": 7 * 86400}
_NEXT_GATE_S = 120  # How long a call may take from one of its gates to the next.
_REPEAT_S = 2  # How far apart two deliveries of one event may be.
_LATER_GATES = (*hook_events.SECOND_GATES, hook_events.COMPLETION_READ_GATE)


def is_liftable(match: Match) -> bool:
    return match.rule not in FIXED_RULES and (match.layer != "system" or match.exceptions)


def apply_grants(record: Record, call: JudgedCall, verdict: Verdict) -> Verdict:
    """Return `verdict`, less what grants set aside. Call it inside a transaction.

    A grant for one use is used up only if the call then runs.
    """
    now = time.time()
    workspace = call.entry.workspace
    matches = [match.copy() for match in verdict.matches]
    applied = []
    for grant in grants.unexpired(record, now, workspace, repository_of(workspace)):
        if not _covers_call(grant, call, now):
            continue
        for match in matches:
            if not match.lifted_by and _lifts(grant, match):
                match.lifted_by = f"{grant.kind} {grant.id}"
                applied.append(grant)
    remaining = Verdict(matches, verdict.problems)
    if not remaining.stops:
        for grant in applied:
            if grant.scope == "once" and _gate_of(call) not in grant.gates_passed:
                grants.mark_used(record, grant, now, call.entry.call_id, _gate_of(call))
    return remaining


def _lifts(grant: Grant, match: Match) -> bool:
    may_lift = match.action == "hold" if grant.kind == APPROVAL else is_liftable(match)
    names = lifting_names(match.layer, match.rule)
    return may_lift and any(rule_key(match.layer, name) in grant.rules for name in names)


def _gate_of(call: JudgedCall) -> str:
    return f"[{call.entry.event}/{call.scope}]"


def _covers_call(grant: Grant, call: JudgedCall, now: float) -> bool:
    is_for_one_session = grant.scope == "session" or grant.kind == APPROVAL
    if is_for_one_session and grant.session != call.session:
        return False
    if grant.scope in ("once", "call") and grant.fingerprint != call.fingerprint:
        return False
    if grant.scope == "once" and grant.used_at:
        return _is_the_call_that_used(grant, grant.used_at, call, now)
    return True


def _is_the_call_that_used(grant: Grant, used_at: float, call: JudgedCall, now: float) -> bool:
    """Whether the call that used the grant has come to its next gate, or has been delivered twice."""
    if call.source == hosts.SOURCE:  # All of one run's connections to a host are one call.
        return call.entry.call_id == grant.used_by
    if now - used_at > _NEXT_GATE_S or call.source == "check":
        return False
    is_hook = call.source == "hook"
    has_ids = is_hook and bool(call.entry.call_id and grant.used_by)
    if has_ids and call.entry.call_id != grant.used_by:
        return False
    is_first_gate = is_hook and call.event_kind == hook_events.TOOL_GATE
    began_before_use = call.began < used_at
    if _gate_of(call) not in grant.gates_passed:
        return has_ids or began_before_use or not is_first_gate
    has_gone_on = any(f"[{event}/" in grant.gates_passed for event in dialects.events_of(*_LATER_GATES))
    is_quick_repeat = is_first_gate and not has_gone_on and now - used_at < _REPEAT_S
    return has_ids and (began_before_use or is_quick_repeat)


def request(record: Record, stopped: StoppedCall, reason: str) -> None:
    """Ask for an exception, which a person then grants or denies."""
    _require_liftable(stopped)
    if not reason.strip() or len(reason) > REASON_CHARS:
        raise UsageError(f"The reason is empty, or over {REASON_CHARS:,} characters.", "Say briefly why.")
    wanted = _new_grant(stopped, EXCEPTION, REQUESTED)
    wanted.reason = Redactor(secrets_in(os.environ)).text(reason.strip())
    with record.transaction():
        earlier = grants.exception_for(record, stopped.id)
        if earlier and earlier.is_in_force:
            raise UsageError(f"An exception for {stopped.id} is in force already.", "Try the call again.")
        grants.insert(record, wanted)
        record_act(record, "exception-requested", stopped, reason=wanted.reason)


def is_requested(record: Record, stopped: StoppedCall) -> bool:
    exception = grants.exception_for(record, stopped.id)
    return exception is not None and exception.state == REQUESTED


def grant(record: Record, stopped: StoppedCall, scope: str, lasts_s: float | None, by: str) -> float:
    """Grant an exception, and return when it expires."""
    _require_liftable(stopped)
    if scope == "session" and not stopped.session:
        raise UsageError("Cursor did not say which conversation made that call.", "Choose another --scope.")
    granted = _new_grant(stopped, EXCEPTION, GRANTED)
    granted.scope = scope
    granted.expires = time.time() + (lasts_s or _USUAL_LIFE_S[scope])
    # A scope that reaches other calls lifts only the rule that decided.
    granted.rules = stopped.liftable_rules if scope in ("once", "call") else stopped.liftable_rules[:1]
    if scope == "workspace":
        # Under its repository's name, the grant outlasts the worktree in which it was made.
        granted.workspace = repository_of(stopped.workspace)
    with record.transaction():
        if earlier := grants.exception_for(record, stopped.id):
            granted.reason = earlier.reason
        grants.insert(record, granted)
        expires = round(granted.expires)
        record_act(
            record, "exception-granted", stopped, scope=scope, expires=expires, by=by, reason=granted.reason
        )
    return granted.expires


def approve_once(record: Record, held: StoppedCall, lasts_s: float) -> None:
    """Let the same call pass its holds once."""
    approval = _new_grant(held, APPROVAL, GRANTED)
    approval.scope = "once"
    approval.rules = held.held_rules
    approval.expires = time.time() + lasts_s
    grants.insert(record, approval)


def deny_request(record: Record, stopped: StoppedCall, by: str) -> bool:
    """Deny the request for an exception. Returns whether there was one."""
    return _close(record, stopped, REQUESTED, "denied", by)


def revoke(record: Record, stopped: StoppedCall, by: str) -> bool:
    """Take back what was granted for this call. Returns whether there was anything."""
    return _close(record, stopped, GRANTED, "revoked", by)


def _close(record: Record, stopped: StoppedCall, old_state: str, new_state: str, by: str) -> bool:
    with record.transaction():
        is_closed = grants.change_state(record, stopped.id, old_state, new_state)
        if is_closed:
            record_act(record, f"exception-{new_state}", stopped, by=by)
    return is_closed


def listed(record: Record) -> list[dict[str, Any]]:
    """Return every exception and every request for one, as `guard exceptions --json` prints them."""
    if not record.exists:
        return []
    rows = grants.all_exceptions(record)
    for row in rows:
        row["state"] = grants.shown_state(row["state"], row["used"], row["expires"])
        row["expires"] = row["expires"] or None
    return rows


def record_act(record: Record, event: str, stopped: StoppedCall, **details: object) -> None:
    """Add to the record's chain what someone has decided about a stopped call."""
    record.act(
        event,
        stopped.id,
        details,
        conversation=stopped.conversation,
        workspace=stopped.workspace,
        rule=stopped.rule,
    )


def _require_liftable(stopped: StoppedCall) -> None:
    if stopped.is_liftable:
        return
    if stopped.layer == "system" and stopped.rule not in FIXED_RULES:
        raise PolicyError(
            f"No exception can lift the system rule {stopped.rule}.",
            "Ask whoever keeps the system policy; the rule needs `exceptions = true`.",
        )
    raise PolicyError(
        f"No exception can lift the rule {stopped.rule}.",
        f"`{command('guard', 'show', stopped.id)}` says why the call was stopped.",
    )


def _new_grant(stopped: StoppedCall, kind: str, state: str) -> Grant:
    return Grant(
        stopped.id,
        kind,
        state,
        fingerprint=stopped.fingerprint,
        session=stopped.session,
        workspace=stopped.workspace,
    )
