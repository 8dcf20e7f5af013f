"""What the store keeps of sessions and runs, as JSON. A new field needs a default, so that old rows open."""

from typing import Any

from msgspec import Struct, field

from outrider.core import states
from outrider.core.events import Todo, Usage
from outrider.core.missing_dependencies import Missing
from outrider.core.next_steps import (
    Advice,
    Note,
)
from outrider.core.options import Definition, Options
from outrider.core.runtime import Conversation, Outcome, RunLocation
from outrider.sessions.stored_caller import Origin


class ChangedFile(Struct, frozen=True):
    path: str
    status: str
    added: int | None
    removed: int | None


class Worktree(Struct, frozen=True, omit_defaults=True):
    """The session's place is a checkout of ours."""

    origin: str
    start: str  # The snapshot that it was made as.
    ready: bool = False  # Its set-up has run.


class ChangeOperation(Struct, frozen=True):
    id: str
    action: str  # undone, redone, applied or unapplied
    repo: str
    files: list[ChangedFile]
    run: str | None
    notes: list[str] = []
    commit: str | None = None
    advice: list[Advice] = []  # Those of `notes` that name a next step.


class Applied(Struct, frozen=True, omit_defaults=True):
    """One apply that has not been taken back."""

    table: str  # The token of what it did with each file; see applied.py.
    repo: str
    run: str | None  # The session's last, at the time.
    left_out: list[str] = []  # The files in which `--keep-mine` passed over some of the agent's change.
    ignored: list[str] = []  # The files that `--ignored` brought, which no commit may take.
    commit: str | None = None


class Fetch(Struct, frozen=True):
    """A cloud branch as `apply` found it: snapshots of its fork and its tip, as of that run."""

    run: str
    fork: str
    tip: str


class Check(Struct, frozen=True, omit_defaults=True):
    command: str
    exited_well: bool = field(name="passed")
    refused: bool = False
    excerpt: str = ""
    runs: int = 1  # In this round.
    outdated: list[str] = []  # The files that have changed since it began.
    failed_before: bool | None = None
    needs_set_up: str = ""  # What it lacks, if that is the only reason for its failure.
    scripts: list[str] = []  # What it runs that the change edits.

    @property
    def passed(self) -> bool:
        return self.exited_well and not self.outdated

    @property
    def failed(self) -> bool:
        return not (self.exited_well or self.refused)


class Before(Struct, frozen=True, omit_defaults=True):
    """How a check did on the files as they were before the change."""

    failed: bool | None = None  # None if it could not be run.
    missing: list[Missing] = []
    errors: list[str] = []  # The kinds of error in its output.


class SessionRow(Struct, omit_defaults=True):
    uid: str
    title: str
    place: RunLocation
    options: Options  # What its creator chose, and always the runtime.
    created: float
    number: int = 0  # Its row.
    conversation: Conversation = Conversation()
    caller: str | None = None
    definition: Definition | None = None
    worktree: Worktree | None = None
    applies: list[Applied] = []
    last_fetch: Fetch | None = None
    applied: str | None = None  # Format 1 kept only a snapshot of all that `apply` had brought in.
    undone: list[str] = []
    partly_undone: list[str] = []  # Of those, the runs of which `--edits-only` left files.
    undos: dict[str, str] = {}  # For each undone run, the token of what its undo did with each file.
    # What checks and set-up made, each as `MODE OBJECT`. It is nobody's change.
    check_artifacts: dict[str, str] = field(default={}, name="litter")
    last_move: ChangeOperation | None = None

    @property
    def repo(self) -> str:
        """The user's repository, wherever the agent works."""
        return self.worktree.origin if self.worktree else self.place.repo

    @property
    def has_applied(self) -> bool:
        return bool(self.applies or self.applied)


class Stop(Struct, frozen=True, omit_defaults=True):
    """The intent to end a run, and what to call it once that has been seen."""

    status: str
    error: str | None = None
    advice: Advice | None = None  # The text of `error`, if it names a next step.


class RunRow(Struct, omit_defaults=True):
    id: str
    session: int
    created: float
    options: Options
    prompt_preview: str = field(name="task")  # The message's first words, redacted.
    prepared: dict[str, Any]
    variables: list[str]  # Only the names.
    key: str | None  # Only the fingerprint.
    origin: Origin | None = None  # A run that 0.2.0 stored has none.
    withheld: list[str] = []  # The variables that the session has been told are withheld.
    number: int = 0
    status: str = states.QUEUED
    caller: str | None = None
    notes: list[Note] = []  # To be told when its turn comes.
    # Its message goes out after the agent's instructions.
    sends_instructions: bool = field(default=False, name="introduces")
    guard: str | None = None
    undone: list[str] = []  # The runs that the agent knows to be undone, once it has had this message.
    # What it is told of that, ahead of the message.
    undo_notice: str = field(default="", name="news")
    race_peers: list[str] = field(default=[], name="rivals")  # If one of these passes, this run is stopped.
    interrupts: str | None = None  # The run that is being cancelled to make way.
    first_seq: int | None = None  # Set when its turn in the session comes.
    started: float | None = None
    surveyed: bool = False  # The opening snapshot has been taken, or found impossible.
    start_snapshot: str | None = field(default=None, name="opening")
    end_snapshot: str | None = field(default=None, name="closing")
    attempt: int = 0
    round: int = 0  # Of fixing.
    fix_prompt: str | None = field(default=None, name="complaint")  # The message of that round.
    outcome: Outcome | None = None  # The agent's, while the checks run.
    checks: list[Check] = []  # This round's results so far.
    last_checks: list[Check] = []  # The round before's,
    last_results: int = 0  # and how many calls had ended by then.
    before: dict[str, Before] = {}  # By command, for the checks that have failed.
    checked: str | None = None
    checked_round: int | None = None
    stalled: bool = False  # The fix round changed nothing.
    rewritten: list[str] = []  # Files that the checks changed.
    fetched: list[str] = []  # On a VM: snapshots of its branch before and after the run, once it is checked.
    branch_start: str | None = None  # On a VM: the commit at which its branch was before the run,
    fork: str | None = None  # and a snapshot of where that branch forked.
    steers: dict[str, str | None] = {}  # By message id: how it was taken, None while that is unknown.
    stop: Stop | None = None
    ended: float | None = None
    error: str | None = None
    transient: bool = False  # The same message could end differently another time.
    summary: str | None = None
    files: list[ChangedFile] | None = []
    ignored_files: list[str] = []
    tests_changed: list[str] | None = None  # Known once it has ended.
    usage: Usage = Usage()
    branch: str | None = None
    pr_url: str | None = None

    @property
    def is_live(self) -> bool:
        return self.ended is None

    @property
    def passed(self) -> bool:
        passes = sum(check.passed for check in self.checks)
        return self.status == states.COMPLETED and passes == len(self.options.checks or ())


class OpenCall(Struct, frozen=True, omit_defaults=True):
    tool: str
    since: float
    title: str | None = None  # None until the call is announced.
    timeout_s: float | None = None


class EventSummary(Struct, frozen=True):
    seq: int
    kind: str
    text: str


class Tail(Struct, frozen=True, omit_defaults=True):
    """The end of streamed text, held back because it could be the start of a secret."""

    kind: str = ""
    text: str = ""
    before: str = ""  # The character before it.
    shown: int = 0  # How much of it was let out after all.


class Progress(Struct, omit_defaults=True):
    """A run's summary row, committed with each batch of its events."""

    active_at: float | None = None
    spent_s: float = 0
    worked: bool = False
    results: int = 0
    refused: int = 0
    unrecognised: int = 0
    calls: dict[str, OpenCall] = {}
    todos: list[Todo] = []
    plan: str | None = None
    notes: list[str] = []
    advice: list[Advice] = []  # The notes, and the error at the end, that name a next step.
    last_error: str | None = None
    said_from: int | None = None  # Where the agent's last message begins.
    saying: bool = False
    recent: list[EventSummary] = []
    tail: Tail = field(default_factory=Tail)
