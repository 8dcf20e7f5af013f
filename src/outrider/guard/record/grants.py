"""The table `grants`: approvals of held calls, and exceptions to rules."""

from __future__ import annotations

import json
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from outrider.guard.record.store import Record

APPROVAL = "approval"
EXCEPTION = "exception"

REQUESTED = "requested"
GRANTED = "granted"


class Grant:
    """Leave for a stopped call to run, or a request for that. `id` is the stopped call's."""

    def __init__(
        self,
        id: str,
        kind: str,
        state: str,
        *,
        fingerprint: str,
        session: str,
        workspace: str,
        scope: str = "",
        rules: list[str] | None = None,
        reason: str = "",
        expires: float = 0,
    ) -> None:
        self.id = id
        self.kind = kind
        self.state = state
        self.fingerprint = fingerprint
        self.session = session
        self.workspace = workspace
        self.scope = scope
        self.rules = rules or []  # The keys of the rules that it lifts.
        self.reason = reason
        self.expires = expires
        # The rest is for the scope `once`.
        self.used_at: float | None = None
        self.used_by = ""  # The id of the call that used it.
        self.gates_passed = ""  # `[event/scope]` for each hook that has let that call through.

    @property
    def is_in_force(self) -> bool:
        return shown_state(self.state, self.used_at, self.expires) == GRANTED


def shown_state(state: str, used_at: float | None, expires: float) -> str:
    """Return a grant's state as users see it, where a granted one may also be used or expired."""
    if state != GRANTED:
        return state
    if used_at:
        return "used"
    return "expired" if expires <= time.time() else GRANTED


def insert(record: Record, grant: Grant) -> None:
    """Store an unused grant, in place of any earlier one of its kind for the same stopped call."""
    record.db.execute(
        "INSERT OR REPLACE INTO grants VALUES (:id, :kind, :state, :scope, :rules, :reason, :asked, :expires,"
        " :fingerprint, :session, :workspace, NULL, '', '')",
        vars(grant) | {"rules": json.dumps(grant.rules), "asked": time.time()},
    )


def mark_used(record: Record, grant: Grant, now: float, call_id: str, gate: str) -> None:
    record.db.execute(
        "UPDATE grants SET used = coalesce(used, ?), used_by = iif(used, used_by, ?), passed = passed || ?"
        " WHERE id = ? AND kind = ?",
        (now, call_id, gate, grant.id, grant.kind),
    )


def change_state(record: Record, grant_id: str, old_state: str, new_state: str) -> bool:
    """Return whether there was a grant in the old state."""
    change = "UPDATE grants SET state = ? WHERE id = ? AND state = ?"
    return record.db.execute(change, (new_state, grant_id, old_state)).rowcount > 0


def unexpired(record: Record, now: float, workspace: str, repository: str) -> list[Grant]:
    """Return what is granted in this workspace. Those for one use come last, so that they are not wasted."""
    query = (
        "SELECT * FROM grants WHERE state = 'granted' AND expires > ?"
        " AND (workspace = ? OR workspace = ? AND scope = 'workspace') ORDER BY scope = 'once'"
    )
    return [_from_row(row) for row in record.named_rows(query, now, workspace, repository)]


def exception_for(record: Record, stopped_id: str) -> Grant | None:
    rows = record.named_rows("SELECT * FROM grants WHERE id = ? AND kind = ?", stopped_id, EXCEPTION)
    return _from_row(rows[0]) if rows else None


def all_exceptions(record: Record) -> list[dict[str, Any]]:
    """Return each exception with the rule and the title of its stopped call, oldest first."""
    return record.named_rows(
        "SELECT id, grants.state, scope, expires, used, grants.reason, rule, title, grants.workspace, asked"
        " FROM grants JOIN stops USING (id) WHERE kind = ? ORDER BY asked",
        EXCEPTION,
    )


def _from_row(row: dict[str, Any]) -> Grant:
    grant = Grant(
        row["id"],
        row["kind"],
        row["state"],
        fingerprint=row["call"],
        session=row["session"],
        workspace=row["workspace"],
        scope=row["scope"],
        rules=json.loads(row["rules"]),
        reason=row["reason"],
        expires=row["expires"],
    )
    grant.used_at = row["used"]
    grant.used_by = row["used_by"]
    grant.gates_passed = row["passed"]
    return grant
