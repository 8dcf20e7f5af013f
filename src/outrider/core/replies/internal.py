"""Replies that only Outrider's own commands and console ask for. They are no part of the Python API."""

from __future__ import annotations

from outrider.core.replies.base import Reply
from outrider.core.replies.history import UsageGroup, UsageTotal
from outrider.core.replies.results import ChangedFile, Check, OpenCall, Question, Result

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class DaemonStatus(Reply):
    """Which daemon answers."""

    version: str
    pid: int


class Greeting(DaemonStatus):
    """The reply to `daemon.hello`."""

    cramped: bool  # The daemon has lower hard limits than the caller.


class EncodedDiff(Reply):
    """A Diff as it crosses the socket."""

    files: list[ChangedFile]
    patch: str  # Each byte is the character with that number.
    notes: list[str]
    advice: list[Any]


class EventLines(Reply):
    """Events as JSON Lines, and the offset of the events after them."""

    text: str
    next: int


class Worker(Reply):
    """A worker of the `local` runtime."""

    name: str
    repo: str
    status: str  # idle, busy or disconnected
    supervision: str  # systemd or detached
    unit: str | None
    pid: int | None
    port: int
    sessions: list[str]
    idle_s: float | None


class StoppedWorkers(Reply):
    """The names of the workers that were running, and are now stopped."""

    stopped: list[str]


class WorkerLog(Reply):
    """The last lines of a worker's output."""

    name: str
    lines: list[str]


class SidebarSession(Reply):
    """The part of a result that the console's list of sessions shows."""

    id: str
    session: str
    status: str
    runtime: str
    repo: str
    run: str | None
    conversation: str | None
    question: Question | None
    waiting: str | None
    error: str | None
    checks: list[Check]
    files: list[ChangedFile] | None
    pr_url: str | None
    stopping: bool
    open_calls: list[OpenCall]
    updated: float
    unapplied: bool  # Apply has something to bring.


class Sidebar(Reply):
    """The console's list of sessions."""

    sessions: list[SidebarSession]
    more: bool  # Older sessions were left out.


class SessionPage(Result):
    """A result, with what the console needs to offer Apply, Unapply and Undo."""

    updated: float
    unapplied: bool
    applied: bool
    any_ignored: bool  # Some run changed a file that git ignores.
    other_runs_changed: bool
    all_undone: bool


class UsageBreakdowns(Reply):
    """Usage grouped in each way by itself, which makes far fewer groups than their combinations."""

    day: list[UsageGroup]
    repo: list[UsageGroup]
    model: list[UsageGroup]
    total: UsageTotal
