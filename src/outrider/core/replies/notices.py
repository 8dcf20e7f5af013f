"""Subscriptions and notices. docs/mcp.md describes them."""

from __future__ import annotations

from outrider.core.replies.base import Reply
from outrider.core.replies.results import Result


class Subscription(Reply):
    """A caller's subscription, as it is after a change."""

    session: str | None  # None stands for all sessions.
    subscribed: bool
    interval_s: float | None  # The time between digests, if there are any.


class Notice(Reply):
    """News of a run for one subscriber."""

    id: str
    caller: str
    kind: str  # ended, question, digest or quiet
    latest: bool  # The session has had no later run.
    result: Result
    # Only a digest has these. It covers the events from `first_seq` up to `next_seq`.
    number: int | None = None
    first_seq: int | None = None
    next_seq: int | None = None
    interval_s: float | None = None


class Reminder(Reply):
    """A run whose ending the caller has not yet read."""

    session: str
    run: str
    status: str
