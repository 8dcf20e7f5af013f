"""Which files hold secrets: those that the built-in rule `secret-files` keeps an agent from reading."""

from __future__ import annotations

from outrider.guard.entry import DEFAULT_EVENT, Entry
from outrider.guard.policy import cached_policy
from outrider.host.paths import Home

_RULE = ("built-in", "secret-files")


def is_secret(home: Home, call: Entry, path: str) -> bool:
    """Whether `path`, which the call names, holds secrets. No `allow` rule or exception changes that."""
    reading = Entry(DEFAULT_EVENT, "Read")
    reading.reads = [path]
    reading.roots = call.roots
    reading.user_home = call.user_home
    reading.elsewhere = call.elsewhere
    policy = cached_policy(home.config, home.state, *call.roots)
    return any(policy.applies(rule, reading) for rule in policy.rules if (rule.layer, rule.id) == _RULE)
