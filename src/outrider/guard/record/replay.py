"""What a policy would decide on the calls in the record. Nothing is run, and nothing is written to the record."""

from collections.abc import Iterator, Sequence
from copy import copy
from functools import lru_cache
from typing import Any

from outrider.core.errors import PolicyError
from outrider.guard import hosts
from outrider.guard.decide import FIXED_RULES
from outrider.guard.policy import Match, Policy, Verdict
from outrider.guard.record import reading
from outrider.guard.record.grants import APPROVAL, EXCEPTION
from outrider.guard.record.store import Record

# A call that was held and then let through has two entries. No policy judges a sandbox's hosts.
_CALLS = f"""verdict != '' AND source != '{hosts.SOURCE}' AND body IS NOT NULL AND ts_ms >= ? AND NOT EXISTS (
    SELECT 1 FROM entries AS first WHERE first.id = entries.id AND first.ts_ms = entries.ts_ms
    AND first.seq < entries.seq
)"""


def replay(
    record: Record,
    policy_file: str | None = None,
    *,
    workspaces: Sequence[str] | None = None,
    since: float | None = None,
) -> Iterator[dict[str, Any]]:
    """Yield each judged call whose body is there, with the verdict `then` and `now`.

    `policy_file` stands in for the user's policy.
    """
    home = copy(record.home)
    home.policy = policy_file or home.policy

    @lru_cache(maxsize=256)
    def policy_in(*roots: str) -> Policy:
        policy = Policy(home, *roots)
        for problem in policy.problems:
            if home.policy in problem:
                raise PolicyError(problem)
        return policy

    policy_in()  # A faulty file is an error even if there are no calls.
    since_ms = since * 1000 if since else 0
    for page in reading.pages(record, 0, _CALLS, (since_ms,)):
        for head, body in page:
            if workspaces is not None and head["workspace"] not in workspaces:
                continue
            stored = reading.with_body(head, body)
            call = reading.judged_entry(stored)
            then = _by_the_rules(stored["verdict_details"])
            now = policy_in(*call.roots).decide(call)
            yield {
                **{name: head[name] for name in ("id", "seq", "ts", "event", "tool", "title")},
                "then": {"verdict": then.rule_action, "rule": then.rule},
                "now": {"verdict": now.rule_action, "rule": now.rule},
                "changed": (then.rule_action, then.decider) != (now.rule_action, now.decider),
            }


def _by_the_rules(details: dict[str, Any]) -> Verdict:
    """Return a stored verdict without its locks, approvals and exceptions, which are no part of a policy."""
    matches = []
    for saved in details["matches"]:
        match = Match("allow")
        vars(match).update(saved)
        if match.lifted_by.startswith((f"{APPROVAL} ", f"{EXCEPTION} ")):
            match.lifted_by = ""
        if match.rule == "bad-input" or match.rule not in FIXED_RULES:
            matches.append(match)
    return Verdict(matches)
