"""What the user's own set-up and checks may do that an agent may not."""

import re

from outrider.guard.entry import Entry
from outrider.guard.entry.calls import from_call
from outrider.guard.policy import Match, Policy

_SECRET_FILES = ("built-in", "secret-files")
# The user has read and confirmed a set-up, which often copies `.env`, allows direnv or installs git hooks.
_LIFTED_FOR_SET_UP = (_SECRET_FILES, ("built-in", "runs-later"))
# The ways to load a file such as `.env` into the environment. None prints it.
_LOADING = re.compile(
    r"(?<![^\s;&|('\"])(?:(?:\.|source)\s+[^\s;&|()`]*(?:env|\.vars)[\w.-]*\"?"
    r"|(?:export|env)\s+\$\((?:cat|grep|sed|xargs)\s[^();&`]*env[\w.-]*\s*(?:\|\s*xargs\s*)?\))"
)


def standing(matches: list[Match], policy: Policy, entry: Entry, *, is_set_up: bool) -> list[Match]:
    """Those of the rules that `entry` matched which hold for a set-up, or else for a check."""
    if is_set_up:
        return [match for match in matches if _rule(match) not in _LIFTED_FOR_SET_UP]
    if _SECRET_FILES in map(_rule, matches) and _only_loads_secrets(policy, entry):
        return [match for match in matches if _rule(match) != _SECRET_FILES]
    return matches


def _only_loads_secrets(policy: Policy, entry: Entry) -> bool:
    """A failed check's output goes to the agent, so one that would print a file of secrets stays refused."""
    rest = from_call("Shell", {"command": _LOADING.sub("env", entry.command)}, entry.cwd, entry.workspace)
    return not rest.flaw and _SECRET_FILES not in map(_rule, policy.decide(rest).matches)


def _rule(match: Match) -> tuple[str, str]:
    return match.layer, match.rule
