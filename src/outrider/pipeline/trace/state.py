"""The stored form of a trace, which is one piece of work from its request to its end.

It is one versioned file, `state.json`. A field with a `name=` is stored under that name.
"""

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
from outrider.pipeline.settings import ROLES, PipelineSettings

VERSION = 1
FILE = "state.json"
BARE_REPO = "vault.git"
TRACE_ID = r"[0-9a-f]{12}"

Flow = Literal["ticket", "review", "fix"]
Side = Literal["prepare", "agent", "publish"]
Outcome = Literal[
    "pending", "running",
    "done", "skipped", "previewed", "no_change", "needs_detail", "findings",
    "not_approved", "checks_failed", "refused", "malformed", "over_budget", "timeout", "cancelled", "failed",
]  # fmt: skip
TraceId = Annotated[str, Meta(pattern=rf"^{TRACE_ID}\Z")]
ObjectId = Annotated[str, Meta(pattern=r"^[0-9a-f]{40,64}\Z")]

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
    """Which of the three jobs in Actions runs this stage. Only `prepare` and `publish` hold tokens."""
    if stage == "prepare":
        return "prepare"
    return "agent" if stage in ROLES else "publish"


class Request(Struct, kw_only=True):
    """What was asked for."""

    flow: Flow
    subject: str  # Free text, or the address of a ticket or a pull request.
    since: datetime
    key: TraceId  # Names the new ticket, and is shared by the traces of one request's platforms.
    repo: str = ""  # owner/name
    checkout: str = ""
    base: str = ""
    platform: str = ""
    hints: list[str] = []
    checks: list[str] = []
    runtime: Literal["cli", "cloud"] = "cli"
    dry_run: bool = False
    sandbox: Literal["strict", "files", "off"] | None = None


class OpenThread(Struct):
    """Something on a pull request that waits for an answer: an unresolved thread, a review or a comment."""

    id: str  # The thread's id, else the key of our reply.
    path: str  # The thread's file, else whose review or comment it is.
    line: int | None
    text: str = ""  # Fenced, for a prompt.
    set_aside: str = ""  # Its outcome, if no agent is to see it.
    url: str = ""  # Set only for a review or a comment.
    blocking: bool = False  # A review that requests changes.

    @property
    def is_remark(self) -> bool:
        """Whether it is a review or a comment, to which we reply in the conversation."""
        return bool(self.url)


class Screenshot(Struct):
    """A picture that the ticket or the pull request shows."""

    url: str
    path: str = ""  # Where an agent finds it.
    blob: str = ""  # Its object in the trace's bare repository.
    missing: str = ""  # Why it could not be had.


class PreparedInputs(Struct, kw_only=True):
    """What `prepare` learned. It never changes afterwards."""

    base: str
    base_commit: ObjectId
    start_commit: ObjectId  # What the work builds on: the base, or the pull request's head.
    settings: PipelineSettings
    checks: list[str]
    project_checks: bool  # They are the repository's, and so need consent.
    context: str = ""  # Fenced: the task, the ticket or the pull request.
    labels: list[str] = []  # Those from which an agent may choose.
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
    """The agents' answers and their change. It is checked again as it is published."""

    triage: answer_formats.Triage | None = None
    issue: answer_formats.IssueDraft | None = None
    spec: answer_formats.Spec | None = None
    change: answer_formats.Change | None = None
    pull: answer_formats.PullDraft | None = None
    review: answer_formats.Review | None = None
    tested: list[int] = []  # The indexes of the findings whose suggestion passed the checks.
    thread_triage: answer_formats.ThreadTriage | None = field(default=None, name="sorting")
    fixes: answer_formats.Fixes | None = field(default=None, name="mends")
    tree: ObjectId | None = None  # The agent's change.
    checked: ObjectId | None = None  # The tree on which the checks passed. 0.2.0 did not make sure of it.

    def thread_choices(self) -> dict[int, answer_formats.Choice]:
        """What triage chose to do about each open thread, by the thread's number."""
        if self.thread_triage is None:
            return {}
        return {choice.thread: choice for choice in self.thread_triage.threads}


class ThreadOutcome(Struct):
    """What became of an open thread, in words for the report."""

    thread: str
    path: str
    line: int | None
    outcome: str = field(name="fate")

    @classmethod
    def of(cls, thread: OpenThread, outcome: str) -> "ThreadOutcome":
        return cls(thread.id, thread.path, thread.line, outcome)


class Published(Struct):
    """What the trace has written to the forge and the tracker so far."""

    ticket: Address | None = None
    branch: str | None = None
    commit: str | None = None
    pull: int | None = None
    url: str | None = None
    threads: list[ThreadOutcome] = []


class Turn(Struct):
    """One run of a stage's agent. It is stored before it is started."""

    id: TraceId
    step: str  # What it was for, by which a resumed stage knows that it is done.
    agent_number: int = field(name="agent")
    resume_count: int = field(name="go")
    status: str = "started"
    error: str = ""
    reply: str = field(default="", name="said")
    fix_rounds: int = 0
    refused: int = 0  # How many of its calls the guard stopped.
    branch: str | None = None
    elapsed_s: float = 0
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost_cents: float | None = None


class Stage(Struct):
    """The progress of one stage."""

    outcome: Outcome = "pending"
    detail: str = ""
    notes: list[str] = []
    preview: str = ""  # What a dry run would have published.
    elapsed_s: float = 0
    resume_count: int = field(default=0, name="go")  # How often it was resumed after it had failed.
    agent_number: int = field(default=1, name="agent")  # It goes up when a new agent takes over.
    model: str | None = None
    turns: list[Turn] = []

    @property
    def runs(self) -> int:
        return sum(1 + turn.fix_rounds for turn in self.turns)


class State(Struct, kw_only=True):
    """All that is stored of a trace, beside its commits."""

    version: int = VERSION
    trace: TraceId
    request: Request
    inputs: PreparedInputs | None = field(default=None, name="brief")
    proposal: Proposal = field(default_factory=Proposal)
    published: Published = field(default_factory=Published)
    stages: dict[str, Stage]
    checkout: str | None = None  # On this machine, once the trace was handed over to it.

    @property
    def outcome(self) -> Outcome:
        """The outcome of the first stage that is not settled, else of the last that did anything."""
        outcomes = [stage.outcome for stage in self.stages.values()]
        for outcome in outcomes:
            if outcome not in SETTLED and outcome != "pending":
                return outcome
        if "pending" in outcomes:
            return "pending"
        if "needs_detail" in outcomes:
            return "needs_detail"
        return next((outcome for outcome in reversed(outcomes) if outcome != "skipped"), "done")


class _Versioned(Struct):
    version: int


def folder_of(home: Home, trace: str) -> str:
    return os.path.join(home.pipeline, trace)


def stored_ids(home: Home) -> list[str]:
    """The ids of the traces in this home."""
    names = os.listdir(home.pipeline) if os.path.isdir(home.pipeline) else []
    return [name for name in names if re.fullmatch(TRACE_ID, name) and os.path.exists(_file_of(home, name))]


def unused_since(home: Home, when: float) -> list[str]:
    """The ids of the traces that were last saved before this time."""
    return [trace for trace in stored_ids(home) if os.path.getmtime(_file_of(home, trace)) <= when]


def _file_of(home: Home, trace: str) -> str:
    return os.path.join(folder_of(home, trace), FILE)


def save(folder: str, state: State | dict[str, Any]) -> None:
    path = os.path.join(folder, FILE)
    data = msgspec.json.format(msgspec.json.encode(state), indent=1)
    _require_within_limit(path, data)
    write_whole(path, data)


def _require_within_limit(path: str, data: bytes) -> None:
    if len(data) > limits.PIPELINE_STATE_BYTES:
        raise StoreError(
            f"The trace is past the limit of {limits.PIPELINE_STATE_BYTES // limits.MIB} MiB for {path}.",
            "Resolve some threads or split the work, then start afresh.",
        )


def readable(home: Home) -> list[State]:
    """The traces in this home that can be read, newest first."""
    traces = []
    for trace in stored_ids(home):
        with suppress(StoreError):
            traces.append(load(folder_of(home, trace)))
    return sorted(traces, key=lambda state: (state.request.since, state.request.platform), reverse=True)


def load(folder: str) -> State:
    path = os.path.join(folder, FILE)
    data = read_if_there(path, limits.PIPELINE_STATE_BYTES + 1) if os.path.isfile(path) else None
    if data is None:
        raise StoreError(f"There is no {path}.", "Give the folder that --hand-over wrote.")
    _require_within_limit(path, data)
    try:
        version = msgspec.json.decode(data, type=_Versioned).version
        if version != VERSION:
            raise StoreError(
                f"{path} has format {version}, not {VERSION}.", "Use the Outrider that wrote it."
            )
        state = msgspec.json.decode(data, type=State)
    except (ValueError, msgspec.DecodeError, RecursionError) as error:
        raise StoreError(f"{path} is damaged: {error}.", "Start the work again.") from None
    stage_names = tuple(name for name in state.stages if name != POST_QUESTIONS)
    if stage_names != STAGES[state.request.flow]:
        raise StoreError(f"{path} is damaged: its stages are not those of its flow.", "Start the work again.")
    return state
