"""A trace: one piece of work from its request to its end, kept in one versioned file."""

import os
import re
from contextlib import suppress
from datetime import datetime
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct, field

from outrider.core import limits
from outrider.core.errors import StoreError
from outrider.host.files import read_if_there, write_whole
from outrider.host.paths import Home
from outrider.pipeline import answer_formats
from outrider.pipeline.forge.types import Address, Pull
from outrider.pipeline.settings import ROLES, Settings

VERSION = 1
FILE = "state.json"
BARE_REPO = "vault.git"
TRACE = r"[0-9a-f]{12}"

Flow = Literal["ticket", "review", "fix"]
Side = Literal["prepare", "agent", "publish"]
Outcome = Literal[
    "pending", "running",
    "done", "skipped", "previewed", "no_change", "needs_detail", "findings",
    "not_approved", "checks_failed", "refused", "malformed", "over_budget", "timeout", "cancelled", "failed",
]  # fmt: skip
Trace = Annotated[str, Meta(pattern=rf"^{TRACE}\Z")]
Oid = Annotated[str, Meta(pattern=r"^[0-9a-f]{40,64}\Z")]

STAGES: dict[Flow, tuple[str, ...]] = {
    "ticket": (
        "prepare", "triage", "create_issue_draft", "create_issue",
        "create_spec", "implement", "create_pr_draft", "create_pr",
    ),
    "review": ("prepare", "review", "post_review"),
    "fix": ("prepare", "triage_threads", "fix", "push_fix"),
}  # fmt: skip
# The last stage of a trace whose triage has questions for a ticket. No other trace has it.
POST_QUESTIONS = "post_questions"
# A stage with one of these outcomes is never run again.
SETTLED = ("done", "skipped", "previewed", "no_change", "needs_detail", "findings")


def side_of(stage: str) -> Side:
    return "prepare" if stage == "prepare" else "agent" if stage in ROLES else "publish"


class Request(Struct, kw_only=True):
    """What was asked for."""

    flow: Flow
    subject: str  # Free text, or the address of a ticket or a pull request.
    since: datetime
    key: Trace  # Names the new ticket, and is shared by the traces of one request's platforms.
    repo: str = ""  # owner/name
    checkout: str = ""
    base: str = ""
    platform: str = ""
    hints: list[str] = []
    checks: list[str] = []
    runtime: Literal["cli", "cloud"] = "cli"
    dry_run: bool = False


class OpenThread(Struct):
    """Something on a pull request that waits for an answer: an unresolved thread, a review or a comment."""

    id: str  # The thread's id, else the key of our reply.
    path: str  # The thread's file, else whose review or comment it is.
    line: int | None
    text: str = ""  # Fenced.
    set_aside: str = ""  # Its fate, if no agent is to see it.
    url: str = ""  # Set only for a review or a comment.
    blocking: bool = False  # A review that requests changes.


class Screenshot(Struct):
    url: str
    path: str = ""  # Where an agent finds it.
    blob: str = ""  # Its object in the vault.
    missing: str = ""  # Why it could not be had.


class PreparedInputs(Struct, kw_only=True):
    """What `prepare` learned. It never changes afterwards."""

    base: str
    base_commit: Oid
    start_commit: Oid  # What the work builds on: the base, or the pull request's head.
    settings: Settings
    checks: list[str]
    project_checks: bool  # They are the repository's, and so need consent.
    context: str = ""  # Fenced.
    labels: list[str] = []
    ticket: Address | None = None
    pull: Pull | None = None
    open_threads: list[OpenThread] = field(default_factory=list, name="topics")
    ticket_context: str = ""  # Fenced: the tickets that a pull request under review is for.
    screenshots: list[Screenshot] = []
    private_repo: bool | None = None  # 0.2.0 did not ask.
    private_ticket: bool = False

    @property
    def confidential(self) -> bool:
        """Whether the ticket's text must be kept from those who can read the repository."""
        return self.private_ticket and not self.private_repo


class Proposal(Struct):
    """All that comes from the agents' side."""

    triage: answer_formats.Triage | None = None
    issue: answer_formats.IssueDraft | None = None
    spec: answer_formats.Spec | None = None
    change: answer_formats.Change | None = None
    pull: answer_formats.PullDraft | None = None
    review: answer_formats.Review | None = None
    tested: list[int] = []  # The findings whose suggestion passed the checks.
    thread_triage: answer_formats.ThreadTriage | None = field(default=None, name="sorting")
    fixes: answer_formats.Fixes | None = field(default=None, name="mends")
    tree: Oid | None = None
    checked: Oid | None = None  # The tree on which the checks passed. 0.2.0 did not make sure of it.


class ThreadOutcome(Struct):
    thread: str
    path: str
    line: int | None
    fate: str


class Published(Struct):
    ticket: Address | None = None
    branch: str | None = None
    commit: str | None = None
    pull: int | None = None
    url: str | None = None
    threads: list[ThreadOutcome] = []


class Turn(Struct):
    """One run. It is stored before it is started."""

    id: Trace
    step: str
    agent_number: int = field(name="agent")
    resume_count: int = field(name="go")
    status: str = "started"
    error: str = ""
    reply: str = field(default="", name="said")
    fix_rounds: int = 0
    refused: int = 0
    branch: str | None = None
    elapsed_s: float = 0
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost_cents: float | None = None


class Stage(Struct):
    outcome: Outcome = "pending"
    detail: str = ""
    notes: list[str] = []
    preview: str = ""
    elapsed_s: float = 0
    resume_count: int = field(default=0, name="go")  # How often it was resumed after it had failed.
    agent_number: int = field(default=1, name="agent")
    model: str | None = None
    turns: list[Turn] = []

    @property
    def runs(self) -> int:
        return sum(1 + turn.fix_rounds for turn in self.turns)


class State(Struct, kw_only=True):
    version: int = VERSION
    trace: Trace
    request: Request
    inputs: PreparedInputs | None = field(default=None, name="brief")
    proposal: Proposal = field(default_factory=Proposal)
    published: Published = field(default_factory=Published)
    stages: dict[str, Stage]
    checkout: str | None = None  # On this machine, once the trace was handed over to it.

    @property
    def outcome(self) -> Outcome:
        """That of the first stage that is not settled, else of the last that did anything."""
        outcomes = [stage.outcome for stage in self.stages.values()]
        stuck = [each for each in outcomes if each not in (*SETTLED, "pending")]
        if stuck or "pending" in outcomes:
            return stuck[0] if stuck else "pending"
        if "needs_detail" in outcomes:
            return "needs_detail"
        return next((each for each in reversed(outcomes) if each != "skipped"), "done")


class _Versioned(Struct):
    version: int


def folder_of(home: Home, trace: str) -> str:
    return os.path.join(home.pipeline, trace)


def kept(home: Home) -> list[str]:
    """The ids of the traces in this home."""
    names = os.listdir(home.pipeline) if os.path.isdir(home.pipeline) else []
    return [
        n for n in names if re.fullmatch(TRACE, n) and os.path.exists(os.path.join(home.pipeline, n, FILE))
    ]


def unused_since(home: Home, when: float) -> list[str]:
    return [t for t in kept(home) if os.path.getmtime(os.path.join(home.pipeline, t, FILE)) <= when]


def save(folder: str, state: State | dict[str, Any]) -> None:
    path, data = os.path.join(folder, FILE), msgspec.json.format(msgspec.json.encode(state), indent=1)
    _require_within_limit(path, data)
    write_whole(path, data)


def _require_within_limit(path: str, data: bytes) -> None:
    if len(data) > limits.PIPELINE_STATE_BYTES:
        raise StoreError(
            f"The trace is past the limit of {limits.PIPELINE_STATE_BYTES // limits.MIB} MiB for {path}.",
            "Resolve some threads or split the work, then start afresh.",
        )


def readable(home: Home) -> list[State]:
    """Newest first."""
    found = []
    for trace in kept(home):
        with suppress(StoreError):
            found.append(load(folder_of(home, trace)))
    return sorted(found, key=lambda state: (state.request.since, state.request.platform), reverse=True)


def load(folder: str) -> State:
    path = os.path.join(folder, FILE)
    data = read_if_there(path, limits.PIPELINE_STATE_BYTES + 1) if os.path.isfile(path) else None
    if data is None:
        raise StoreError(f"There is no {path}.", "Give the folder that --hand-over wrote.")
    _require_within_limit(path, data)
    try:
        if (version := msgspec.json.decode(data, type=_Versioned).version) != VERSION:
            raise StoreError(
                f"{path} has format {version}, not {VERSION}.", "Use the Outrider that wrote it."
            )
        state = msgspec.json.decode(data, type=State)
    except (ValueError, msgspec.DecodeError, RecursionError) as error:
        raise StoreError(f"{path} is damaged: {error}.", "Start the work again.") from None
    if tuple(name for name in state.stages if name != POST_QUESTIONS) != STAGES[state.request.flow]:
        raise StoreError(f"{path} is damaged: its stages are not those of its flow.", "Start the work again.")
    return state
