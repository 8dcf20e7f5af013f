"""The table `stops`: the calls that a rule has held or refused."""

from __future__ import annotations

import json
import time

from outrider.guard import hosts

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from outrider.guard.record.store import Record

# The states of a hold. A refused call, and one that the agent itself puts to a person, has none.
WAITING = "waiting"
APPROVED = "approved"
DENIED = "denied"
LAPSED = "lapsed"  # The reviewer gave no verdict.

_LISTED_S = 7 * 86400
_KEPT_S = 90 * 86400
# The fields whose columns have other names.
_COLUMN_OF = {
    "held_rules": "held",
    "liftable_rules": "liftable",
    "fingerprint": "call",
    "long_wait": "patient",
}
_FIELD_OF = {column: field for field, column in _COLUMN_OF.items()}


class StoppedCall:
    """A call that a rule has held or refused. It is no dataclass, since those are slow for a hook to load."""

    id: str  # The decision's.
    at: float
    state: str
    action: str  # hold or block
    decider: str
    rule: str
    layer: str
    reason: str
    held_rules: list[str]  # The key of each rule that holds the call, the deciding rule first.
    liftable_rules: list[str]  # Likewise of each rule that stops it, and that an exception may lift.
    fingerprint: str  # As in `JudgedCall`.
    session: str
    conversation: str
    workspace: str
    run: str
    title: str
    permission_mode: str
    until: float  # When the agent stops waiting.
    long_wait: bool  # A supervised run's own hook waits, for up to an hour.
    detail: str  # The call as JSON, for a reviewer. Empty if it is too large, and once it is decided.
    decided: float | None = None
    decided_by: str | None = None
    why: str | None = None

    @property
    def is_liftable(self) -> bool:
        """Whether an exception may lift the rule that decided."""
        return self.liftable_rules[:1] == [rule_key(self.layer, self.rule)]

    @property
    def is_for_host(self) -> bool:
        """Whether it is a sandbox's ask for a host."""
        return self.layer == "built-in" and self.rule.startswith(hosts.RULE_PREFIX)

    @property
    def is_in_long_wait(self) -> bool:
        return self.long_wait and self.until > time.time()


def rule_key(layer: str, rule: str) -> str:
    """Return the name under which stopped calls and grants list a rule."""
    return f"{layer}/{rule}"


def insert(record: Record, stopped: StoppedCall) -> None:
    """Store a stopped call, and forget old ones to which no grant refers."""
    row = {_COLUMN_OF.get(field, field): value for field, value in vars(stopped).items()}
    row["held"] = json.dumps(stopped.held_rules)
    row["liftable"] = json.dumps(stopped.liftable_rules)
    placeholders = ", ".join(f":{column}" for column in row)
    record.db.execute(f"INSERT OR REPLACE INTO stops ({', '.join(row)}) VALUES ({placeholders})", row)
    record.db.execute(
        "DELETE FROM stops WHERE at < ? AND id NOT IN (SELECT id FROM grants)", (stopped.at - _KEPT_S,)
    )


def extend_wait(record: Record, hold_id: str, *, until: float, long_wait: bool, run: str) -> None:
    """Note that one more hook waits for this hold."""
    record.db.execute(
        "UPDATE stops SET patient = (patient AND until > ?) OR ?, until = max(until, ?), run = ?"
        " WHERE id = ?",
        (time.time(), long_wait, until, run, hold_id),
    )


def end_wait(record: Record, hold_id: str) -> None:
    """Note that nothing waits for this hold any more. It can still be decided."""
    record.db.execute("UPDATE stops SET until = min(until, ?) WHERE id = ?", (time.time(), hold_id))


def close(record: Record, hold_id: str, state: str, by: str, why: str) -> bool:
    """Store the decision on a hold. Returns False if it was not waiting."""
    change = record.db.execute(
        "UPDATE stops SET state = ?, decided = ?, decided_by = ?, why = ?, detail = ''"
        " WHERE id = ? AND state = 'waiting'",
        (state, time.time(), by, why, hold_id),
    )
    return change.rowcount > 0


def mark_approved(record: Record, hold_id: str) -> None:
    """End the wait of a hold for which an exception has been granted."""
    record.db.execute("UPDATE stops SET state = 'approved' WHERE id = ? AND state = 'waiting'", (hold_id,))


def starting_with(record: Record, prefix: str) -> list[StoppedCall]:
    """Return up to two stopped calls whose ids start with these letters and digits."""
    return _select(record, "SELECT * FROM stops WHERE id BETWEEN ? AND ? LIMIT 2", prefix, prefix + "~")


def latest_hold(
    record: Record, *, fingerprint: str, session: str, rule: str, decider: str, denied_since: float
) -> StoppedCall | None:
    """Return the latest hold of the same call that still waits, or that was denied since that time."""
    query = (
        "SELECT * FROM stops WHERE call = ? AND session = ? AND rule = ? AND decider = ? AND at > ?"
        " AND (state = 'waiting' OR state = 'denied' AND decided > ?) ORDER BY at DESC LIMIT 1"
    )
    found = _select(record, query, fingerprint, session, rule, decider, time.time() - _LISTED_S, denied_since)
    return found[0] if found else None


def long_waits_of(record: Record, run: str) -> list[StoppedCall]:
    return _select(record, "SELECT * FROM stops WHERE state = 'waiting' AND run = ? AND patient", run)


def undecided(record: Record, now: float) -> list[dict[str, Any]]:
    """Return the holds and the requests for exceptions that nobody has decided, oldest first."""
    return record.named_rows(
        "SELECT id, iif(grants.id IS NULL, 'hold', 'exception') AS kind, decider, rule, title, stops.reason,"
        " grants.reason AS request, stops.workspace, conversation, run, permission_mode, at, until"
        " FROM stops LEFT JOIN (SELECT * FROM grants WHERE state = 'requested') AS grants USING (id)"
        " WHERE id IN (SELECT id FROM stops WHERE state = 'waiting' AND at > ?"
        " AND (decider != 'reviewer' OR until > ?) UNION SELECT id FROM grants WHERE state = 'requested')"
        " ORDER BY at",
        now - _LISTED_S,
        now,
    )


def _select(record: Record, query: str, *values: object) -> list[StoppedCall]:
    return [_from_row(row) for row in record.named_rows(query, *values)]


def _from_row(row: dict[str, Any]) -> StoppedCall:
    stopped = StoppedCall()
    for column, value in row.items():
        setattr(stopped, _FIELD_OF.get(column, column), value)
    stopped.held_rules = json.loads(row["held"])
    stopped.liftable_rules = json.loads(row["liftable"])
    stopped.long_wait = bool(row["patient"])
    return stopped
