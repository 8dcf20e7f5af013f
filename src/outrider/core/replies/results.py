"""The result of a run, and its parts. docs/delegation.md describes each field."""

from __future__ import annotations

from outrider.core.replies.base import Reply

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Literal


class ChangedFile(Reply):
    """A file that was added (`A`), modified (`M`) or deleted (`D`). A count of lines is None if unknown."""

    path: str
    status: str
    added: int | None
    removed: int | None


class Usage(Reply):
    """The tokens that a run used. An unknown figure is None."""

    input_tokens: int | None  # Cached tokens are included.
    output_tokens: int | None


class Check(Reply):
    """A command that checks a run's work, and how it did."""

    command: str
    passed: bool | None  # None if it has no result.
    failed_before: bool | None = None  # Whether it failed without the change too, if that was tried.
    refused: bool | None = None  # The guard did not let it run.
    needs_setup: str | None = None  # What it lacks, if that is the only reason for its failure.
    outdated: list[str] | None = None  # The files that kept changing while it ran.
    scripts_changed: list[str] | None = None  # The scripts that it runs and the change edits.


class Choice(Reply):
    """One possible answer to a question."""

    id: str
    label: str


class Question(Reply):
    """What a run asks of a person."""

    id: str
    text: str
    choices: list[Choice]
    multiple: bool  # Several choices may be given.
    approval: bool  # The answer lets a call run, so no agent's tool may give it.


class Todo(Reply):
    """One item of the agent's plan."""

    id: str
    content: str
    status: str


class OpenCall(Reply):
    """A tool call that has begun and not ended."""

    id: str
    tool: str
    title: str | None  # None while its arguments are still being written.
    elapsed_s: float


class EventSummary(Reply):
    """A recent event, on one line."""

    seq: int
    kind: str
    text: str


class Overview(Reply):
    """The fields that a session's result shares with a chat in Cursor's editor."""

    session: str  # The title.
    id: str  # It survives renaming.
    run: str | None  # None until a message is sent.
    status: str
    runtime: str
    repo: str
    model: str | None
    task: str | None
    created: float
    summary: str | None
    error: str | None
    files: list[ChangedFile] | None  # None if they cannot be known.
    ignored_files: list[str] | None
    elapsed_s: float | None
    last_activity_s: float | None
    events: int
    usage: Usage
    refused: int
    guard: str | None
    sandbox: str  # What held around the agent: strict, files or off.
    checks: list[Check]
    branch: str | None
    pr_url: str | None
    conversation: str | None  # Cursor's id for the chat or the agent.
    waiting: str | None  # It completes the words "waiting for".


class Result(Overview):
    """A session and one of its runs."""

    status: Literal["created", "queued", "running", "completed", "failed", "cancelled", "timeout"]
    ignored_files: list[str]
    cwd: str | None  # None if the repository was given as a URL.
    mode: str | None
    agent: str | None
    notes: list[str]
    advice: list[Any]  # Those of the notes and the error that name a next step, as data.
    transient: bool  # The same message could end differently another time.
    files_from: str | None  # `git` or `edits`.
    first_seq: int | None
    unrecognised: int
    cost_cents: float | None
    fix_rounds: int
    tests_changed: list[str]
    worktree: str | None
    undone: bool
    url: str | None
    reopen: str | None
    worker: str | None
    supervision: str | None
    question: Question | None
    stopping: bool
    queued: int
    plan: list[Todo]
    open_calls: list[OpenCall]
    recent: list[EventSummary]
    delivery: str | None = None  # In the reply to a message: sent, queued, interrupted or steered.


class EditorChat(Overview):
    """A conversation that was held in Cursor itself, and that the guard has recorded."""

    surface: str | None
