"""The replies of `search`, `rm`, `gc` and `usage`. docs/history.md describes them."""

from __future__ import annotations

from outrider.core.replies.base import Reply


class SearchHit(Reply):
    """A prompt, reply, command or path that holds the words searched for."""

    session: str | None  # The title.
    id: str | None
    run: str | None
    seq: int
    ts: float
    kind: str
    snippet: str
    entry: str | None = None  # For a chat in Cursor's editor, the entry in the guard's record.


class SessionName(Reply):
    """A session's title, and its id."""

    session: str
    id: str


class Removal(Reply):
    """How the removal of sessions went."""

    erased: bool  # False if some of their data is still to be erased from the disk.
    notes: list[str] | None = None


class RemovedSession(SessionName, Removal):
    """A session that `rm` has removed."""


class SizeTotal(Reply):
    """A number of things, and the space that they take."""

    count: int
    bytes: int


class ExpiredSession(SessionName):
    """A session that is old enough for `gc` to remove."""

    bytes: int


class GcReport(Reply):
    """What `gc` has freed, or would free."""

    freed: bool
    bytes: int
    sessions: list[ExpiredSession]
    kept: list[str]  # Sessions that are old enough, but have unapplied work.
    kept_worktrees: list[str]  # Worktrees that have no session, but hold work.
    folders: SizeTotal
    snapshots: SizeTotal
    pages: SizeTotal  # The database's unused pages.
    notes: list[str]  # About teardowns that failed.


class UsageTotal(Reply):
    """Tokens and cost, added up over runs. A figure is None if no run reported it."""

    runs: int
    input_tokens: int | None
    output_tokens: int | None
    cached_tokens: int | None
    cost_cents: float | None
    runs_without_usage: int
    runs_without_cost: int


class UsageGroup(UsageTotal):
    """The usage of one group of runs. It has those of these fields that the runs were grouped by."""

    day: str | None = None
    repo: str | None = None
    model: str | None = None


class UsageReport(Reply):
    """Tokens and cost, by group and in all."""

    groups: list[UsageGroup]
    total: UsageTotal
