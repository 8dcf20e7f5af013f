"""What a policy would decide on the calls in the record. Nothing is run, and nothing is written to the record."""

from collections.abc import Iterator, Sequence
from copy import copy
from functools import lru_cache
from typing import Any

from outrider.core.errors import PolicyError
from outrider.guard.decide import FIXED
from outrider.guard.exceptions import APPROVAL, EXCEPTION
from outrider.guard.policy import Match, Policy, Verdict
from outrider.guard.record import reading
from outrider.guard.record.store import Record

# A call that was held and then let through has two entries.
_CALLS = """verdict != '' AND body IS NOT NULL AND ts_ms >= ? AND NOT EXISTS (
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
    """Each judged call whose body is there, with the verdict `then` and `now`. The file replaces the user's policy."""
    home = copy(record.home)
    home.policy = policy_file or home.policy

    @lru_cache(maxsize=256)
    def policy(*roots: str) -> Policy:
        made = Policy(home, *roots)
        if problems := [problem for problem in made.problems if home.policy in problem]:
            raise PolicyError(problems[0])
        return made

    policy()
    for page in reading.pages(record, 0, _CALLS, ((since or 0) * 1000,)):
        for head, body in page:
            if workspaces is not None and head["workspace"] not in workspaces:
                continue
            found = reading.opened(head, body)
            call = reading.restored(found)
            then, now = _by_the_rules(found["verdict_details"]), policy(*call.roots).decide(call)
            yield {
                **{name: head[name] for name in ("id", "seq", "ts", "event", "tool", "title")},
                "then": {"verdict": then.action, "rule": then.rule},
                "now": {"verdict": now.action, "rule": now.rule},
                "changed": (then.action, then.decider) != (now.action, now.decider),
            }


def _by_the_rules(details: dict[str, Any]) -> Verdict:
    """Without the locks, approvals and exceptions of the day, which are no part of a policy."""
    matches = []
    for saved in details["matches"]:
        vars(match := Match("allow")).update(saved)
        if match.lifted_by.startswith((f"{APPROVAL} ", f"{EXCEPTION} ")):
            match.lifted_by = ""
        if match.rule == "bad-input" or match.rule not in FIXED:
            matches.append(match)
    return Verdict(matches)
