"""What a person has let through: approved holds, and exceptions to rules. Each is a row of `grants`."""

from __future__ import annotations

import json
import os
import time

from outrider.core.errors import PolicyError, UsageError
from outrider.core.wording import command
from outrider.guard.decide import FIXED, JudgedCall
from outrider.guard.entry.checkouts import repository_of
from outrider.guard.policy import Match, Verdict
from outrider.guard.policy.verdict import lifting_names

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from outrider.guard.record.store import Record

    Row = dict[str, Any]

APPROVAL, EXCEPTION = "approval", "exception"
# Each scope, and how long it lasts unless the approver says otherwise.
SCOPES = {"once": 3600, "session": 86400, "call": 86400, "workspace": 7 * 86400}
REASON_CHARS = 2000

_NEXT_GATE_S = 120
_REPEAT_S = 2


def rows(record: Record, query: str, *values: object) -> list[Row]:
    cursor = record.db.execute(query, values)
    return [dict(zip((column[0] for column in cursor.description), row, strict=True)) for row in cursor]


def key_of(match: Match) -> str:
    return f"{match.layer}/{match.rule}"


def is_liftable(match: Match) -> bool:
    return match.rule not in FIXED and (match.layer != "system" or match.exceptions)


def lifted(record: Record, case: JudgedCall, verdict: Verdict) -> Verdict:
    """Inside a transaction: `verdict`, less what grants set aside. They are used up only if the call then runs."""
    now, matches, used = time.time(), [match.copy() for match in verdict.matches], []
    live = (
        "SELECT * FROM grants WHERE state = 'granted' AND expires > ?"
        " AND (workspace = ? OR workspace = ? AND scope = 'workspace') ORDER BY scope = 'once'"
    )
    for grant in rows(record, live, now, case.entry.workspace, repository_of(case.entry.workspace)):
        if _fits(grant, case, now):
            for match in matches:
                may = match.action == "hold" if grant["kind"] == APPROVAL else is_liftable(match)
                if may and not match.lifted_by and _names(grant, match):
                    match.lifted_by = f"{grant['kind']} {grant['id']}"
                    used.append(grant)
    left = Verdict(matches, verdict.problems)
    for grant in used if not left.stops else ():
        if grant["scope"] == "once":
            record.db.execute(
                "UPDATE grants SET used = coalesce(used, ?), used_by = iif(used, used_by, ?), passed = passed || ?"
                " WHERE id = ? AND kind = ?",
                (now, case.entry.call_id, _gate(case), grant["id"], grant["kind"]),
            )
    return left


def _names(grant: Row, match: Match) -> bool:
    granted = json.loads(grant["rules"])
    return any(f"{match.layer}/{name}" in granted for name in lifting_names(match.layer, match.rule))


def _gate(case: JudgedCall) -> str:
    return f"[{case.entry.event}/{case.scope}]"


def _fits(grant: Row, case: JudgedCall, now: float) -> bool:
    scope = grant["scope"]
    if (scope == "session" or grant["kind"] == APPROVAL) and grant["session"] != case.session:
        return False
    if scope in ("once", "call") and grant["call"] != case.call:
        return False
    return scope != "once" or not grant["used"] or _is_same_call(grant, case, now)


def _is_same_call(grant: Row, case: JudgedCall, now: float) -> bool:
    """Whether the call that used the grant has come to its next gate, or been delivered twice."""
    first, own = case.source == "hook" and case.entry.event == "preToolUse", case.entry.call_id
    named = own and grant["used_by"] and case.source == "hook"
    if now - grant["used"] > _NEXT_GATE_S or case.source == "check" or (named and own != grant["used_by"]):
        return False
    if _gate(case) in grant["passed"]:
        fresh = first and "[before" not in grant["passed"] and now - grant["used"] < _REPEAT_S
        return bool(named and (case.began < grant["used"] or fresh))
    return not first or bool(named) or case.began < grant["used"]


def request(record: Record, stop: Row, reason: str) -> None:
    _require_liftable(stop)
    if not reason.strip() or len(reason) > REASON_CHARS:
        raise UsageError(f"The reason is empty, or over {REASON_CHARS:,} characters.", "Say briefly why.")
    from outrider.core.redaction import Redactor, secrets_in

    reason = Redactor(secrets_in(os.environ)).text(reason.strip())
    with record.transaction():
        known = find(record, stop["id"])
        if known and state_of(known) == "granted":
            raise UsageError(f"An exception for {stop['id']} is in force already.", "Try the call again.")
        _put(record, stop, EXCEPTION, "requested", "", "[]", reason, 0)
        act(record, "exception-requested", stop, reason=reason)


def grant(record: Record, stop: Row, scope: str, lasts_s: float | None, by: str) -> float:
    """Returns when it expires."""
    _require_liftable(stop)
    if scope == "session" and not stop["session"]:
        raise UsageError("Cursor did not say which conversation made that call.", "Choose another --scope.")
    expires, liftable = time.time() + (lasts_s or SCOPES[scope]), json.loads(stop["liftable"])
    rules = liftable if scope in ("once", "call") else liftable[:1]
    with record.transaction():
        reason = (find(record, stop["id"]) or {}).get("reason", "")
        _put(record, stop, EXCEPTION, "granted", scope, json.dumps(rules), reason, expires)
        act(record, "exception-granted", stop, scope=scope, expires=round(expires), by=by, reason=reason)
    return expires


def approve_once(record: Record, stop: Row, lasts_s: float) -> float:
    expires = time.time() + lasts_s
    _put(record, stop, APPROVAL, "granted", "once", stop["held"], "", expires)
    return expires


def close(record: Record, stop: Row, was: str, state: str, by: str) -> bool:
    """Deny a request, or revoke a grant. Says whether there was one."""
    with record.transaction():
        change = "UPDATE grants SET state = ? WHERE id = ? AND state = ?"
        if closed := record.db.execute(change, (state, stop["id"], was)).rowcount > 0:
            act(record, f"exception-{state}", stop, by=by)
    return closed


def find(record: Record, name: str) -> Row | None:
    return next(iter(rows(record, "SELECT * FROM grants WHERE id = ? AND kind = ?", name, EXCEPTION)), None)


def listed(record: Record) -> list[Row]:
    if not record.exists:
        return []
    found = rows(
        record,
        "SELECT id, grants.state, scope, expires, used, grants.reason, rule, title, grants.workspace, asked"
        " FROM grants JOIN stops USING (id) WHERE kind = ? ORDER BY asked",
        EXCEPTION,
    )
    return [row | {"state": state_of(row), "expires": row["expires"] or None} for row in found]


def state_of(grant: Row) -> str:
    if grant["state"] != "granted":
        return str(grant["state"])
    return "used" if grant["used"] else "expired" if grant["expires"] <= time.time() else "granted"


def act(record: Record, event: str, stop: Row, **details: object) -> None:
    about = {name: stop[name] for name in ("conversation", "workspace", "rule")}
    record.act(event, stop["id"], details, **about)


def _require_liftable(stop: Row) -> None:
    if json.loads(stop["liftable"])[:1] != [f"{stop['layer']}/{stop['rule']}"]:
        system = stop["layer"] == "system" and stop["rule"] not in FIXED
        raise PolicyError(
            f"No exception can lift the {'system ' * system}rule {stop['rule']}.",
            "Ask whoever keeps the system policy; the rule needs `exceptions = true`."
            if system
            else f"`{command('guard', 'show', stop['id'])}` says why the call was stopped.",
        )


def _put(
    record: Record, stop: Row, kind: str, state: str, scope: str, rules: str, reason: str, expires: float
) -> None:
    # Under its repository's name, the grant outlasts the worktree in which it was made.
    workspace = repository_of(stop["workspace"]) if scope == "workspace" else stop["workspace"]
    about = (stop["call"], stop["session"], workspace)
    record.db.execute(
        "INSERT OR REPLACE INTO grants VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, NULL, '', '')",
        (stop["id"], kind, state, scope, rules, reason, time.time(), expires, *about),
    )
