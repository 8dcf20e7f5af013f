"""What the store keeps of sessions and runs, as JSON.

A new field needs a default, so that old rows open. `field(name=...)` gives the stored name where that differs.
"""

from typing import Any

from msgspec import Struct, field

from outrider.core import states
from outrider.core.events import Todo, Usage
from outrider.core.missing_dependencies import Missing
from outrider.core.next_steps import Advice, Note
from outrider.core.options import Definition, Options
from outrider.core.runtime import Conversation, Outcome, RunLocation, RunSandbox
from outrider.sessions.lifecycle import LIVE_STATUSES, Phase, Transition, phase_after
from outrider.sessions.stored_caller import StoredCaller


class ChangedFile(Struct, frozen=True):
    """One file's net change."""

    path: str
    status: str  # A, M or D.
    added: int | None  # Lines. None if the file is binary, or its text is unknown.
    removed: int | None


class Worktree(Struct, frozen=True, omit_defaults=True):
    """A checkout that we made for one session to work in."""

    origin: str  # The user's checkout, from which it was made.
    start: str  # A snapshot of the files that it began with.
    ready: bool = False  # Its set-up has run.


class ChangeOperation(Struct, frozen=True):
    """What one `undo`, `apply` or `unapply` did."""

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

    table: str  # The token of the table of what it did with each file; see changes/applied_files.py.
    repo: str
    run: str | None  # The session's last run at the time.
    left_out: list[str] = []  # The files in which `--keep-mine` passed over some of the agent's change.
    ignored: list[str] = []  # The files that `--ignored` brought, which no commit may take.
    commit: str | None = None


class Fetch(Struct, frozen=True):
    """A cloud branch as `apply` found it: snapshots of its fork and its tip, as of that run."""

    run: str
    fork: str
    tip: str


class SessionRow(Struct, omit_defaults=True):
    """A conversation with one agent, in one location."""

    uid: str
    title: str
    location: RunLocation = field(name="place")
    options: Options  # What its creator chose, and always the runtime.
    created: float
    number: int = 0  # Its key in the store; 0 until it is stored.
    conversation: Conversation = Conversation()
    caller: str | None = None
    definition: Definition | None = None
    worktree: Worktree | None = None
    # What checks and set-up made, by path, each as `MODE OBJECT`. Such a file is nobody's change.
    check_artifacts: dict[str, str] = field(default={}, name="litter")

    applies: list[Applied] = []
    last_fetch: Fetch | None = None
    # Format 1 kept no `applies`, only this snapshot of all that `apply` had brought in.
    applied_snapshot: str | None = field(default=None, name="applied")
    undone: list[str] = []  # The ids of the runs whose change has been taken back.
    partly_undone: list[str] = []  # Those of them of which `--edits-only` left files.
    undos: dict[str, str] = {}  # For each undone run, the token of what its undo did with each file.
    last_operation: ChangeOperation | None = field(default=None, name="last_move")

    @property
    def repo(self) -> str:
        """The user's repository, wherever the agent works."""
        return self.worktree.origin if self.worktree else self.location.repo

    @property
    def has_applied(self) -> bool:
        return bool(self.applies or self.applied_snapshot)


class Check(Struct, frozen=True, omit_defaults=True):
    """The result of one of the user's checks."""

    command: str
    exited_well: bool = field(name="passed")
    refused: bool = False  # The guard did not let it run.
    excerpt: str = ""  # The part of a failure's output that matters.
    runs: int = 1  # How often it has run in this round.
    outdated: list[str] = []  # The files that have changed since it began.
    failed_before: bool | None = None  # Whether it failed without the change too; None if that is unknown.
    needs_set_up: str = ""  # What it lacks, if that is the only reason for its failure.
    blocked: str = ""  # What the sandbox probably kept from it, and the cure.
    scripts: list[str] = []  # The files that it runs and the change edits.

    @property
    def passed(self) -> bool:
        return self.exited_well and not self.outdated

    @property
    def failed(self) -> bool:
        return not (self.exited_well or self.refused)


class Baseline(Struct, frozen=True, omit_defaults=True):
    """How a check did on the files as they were before the change."""

    failed: bool | None = None  # None if it could not be run.
    missing: list[Missing] = []
    errors: list[str] = []  # The kinds of error in its output.


class FixRound(Struct, frozen=True, omit_defaults=True):
    """One attempt by the agent to repair failed checks. Round 0 is its work on the user's own message."""

    number: int = 0
    prompt: str | None = None
    previous_checks: list[Check] = []  # The results that led to this round.
    calls_ended_before: int = 0  # How many of the agent's calls had ended when it began.


class CheckedRound(Struct, frozen=True, omit_defaults=True):
    """The last round whose checks have all run."""

    number: int | None = None  # None until the first has.
    version: str | None = None  # What they ran on: a snapshot, or on a VM a commit.
    changed_nothing: bool = False  # The round left the files as the round before had.
    branch_ends: list[str] = []  # On a VM: snapshots of the branch before and after the run.


class Stop(Struct, frozen=True, omit_defaults=True):
    """The wish to end a run, with the status and the error that it gets once it has been seen to end."""

    status: str
    error: str | None = None
    advice: Advice | None = None  # The text of `error`, if it names a next step.


class RunRow(Struct, omit_defaults=True, kw_only=True):
    """One message to a session's agent, and all that came of it. Its phases are explained in lifecycle.py."""

    id: str
    number: int = 0  # Its key in the store; 0 until it is stored.
    session: int
    options: Options

    # Where it is in its life. Only the transitions below set these.
    phase: Phase
    status: str = states.QUEUED
    created: float
    started: float | None = None
    ended: float | None = None
    first_seq: int | None = None  # The number of its first event, if it has had its turn.
    attempt: int = 0  # Each retry and each fix round is a new attempt.

    # Who sent it. A run that 0.2.0 stored has no `stored_caller`.
    caller: str | None = None
    stored_caller: StoredCaller | None = field(default=None, name="origin")
    variable_names: list[str] = field(name="variables")
    key_fingerprint: str | None = field(name="key")
    withheld: list[str] = []  # The variables that the session has been told are withheld.

    sandbox: RunSandbox = RunSandbox()
    sandbox_notes: list[str] = []  # What the session has been told of its sandbox.

    # What the agent is sent. The message itself is a file in the run's folder.
    prompt_preview: str = field(name="task")  # The message's first words, redacted.
    prepared: dict[str, Any] = {}  # The runtime's `Prepared.details`.
    sends_instructions: bool = field(default=False, name="introduces")  # The agent's, ahead of the message.
    undone: list[str] = []  # The runs that the agent knows to be undone, once it has had this message.
    undo_notice: str = field(default="", name="news")  # What it is told of those, ahead of the message.
    steers: dict[str, str | None] = {}  # By message id: how it was taken, None while that is unknown.

    # What concerns it while it is live.
    notes: list[Note] = []  # These become events when its turn comes.
    guard: str | None = None  # How far the guard covers it.
    interrupts: str | None = None  # The run that is being cancelled to make way for this one.
    race_peers: list[str] = field(default=[], name="rivals")  # If one of these passes, this run is stopped.
    stop: Stop | None = None

    # The user's checks.
    outcome: Outcome | None = None  # How the agent finished. It is kept only in the phase CHECKING.
    fix_round: FixRound = FixRound()
    checks: list[Check] = []  # This round's results so far.
    checked: CheckedRound = CheckedRound()
    baselines: dict[str, Baseline] = {}  # By command, for the checks that have failed.
    rewritten: list[str] = []  # The files that changed while the checks ran.

    # What it changed.
    start_snapshot: str | None = field(default=None, name="opening")
    end_snapshot: str | None = field(default=None, name="closing")
    files: list[ChangedFile] | None = []  # None if git could not say.
    ignored_files: list[str] = []
    tests_changed: list[str] | None = None  # Known once it has ended.
    branch: str | None = None
    branch_start: str | None = None  # On a VM: the commit at which its branch was before the run.
    fork: str | None = None  # On a VM: a snapshot of where its branch forked.
    pr_url: str | None = None

    # How it ended.
    summary: str | None = None
    error: str | None = None
    transient: bool = False  # The same message could end differently another time.
    usage: Usage = Usage()

    @property
    def is_live(self) -> bool:
        return self.phase is not Phase.ENDED

    @property
    def has_had_turn(self) -> bool:
        """Whether it has ever taken `take_turn`. A run that has ended may or may not have."""
        return self.first_seq is not None

    @property
    def has_started(self) -> bool:
        """Whether it has ever been `running`. A run that has ended may or may not have."""
        return self.started is not None

    @property
    def is_round_checked(self) -> bool:
        """Whether all the checks of the current fix round have run."""
        return self.checked.number == self.fix_round.number

    @property
    def passed(self) -> bool:
        """Whether it completed, and every check that it was given passed."""
        passed_checks = [check for check in self.checks if check.passed]
        return self.status == states.COMPLETED and len(passed_checks) == len(self.options.checks or ())

    def adopt(self) -> None:
        """Mark a new run as one that was started elsewhere."""
        self._take(Transition.ADOPT)
        self.started = self.created

    def take_turn(self, first_seq: int) -> None:
        """Become the run that the session shows. The caller stores `notes` as events."""
        self._take(Transition.TAKE_TURN)
        self.first_seq = first_seq
        self.notes = []

    def start(self, now: float) -> None:
        self._take(Transition.START)
        self.started = now

    def begin_work(self, start_snapshot: str | None, branch_start: str | None) -> None:
        """Keep what the run's change will be compared with, as far as that could be found."""
        self._take(Transition.BEGIN_WORK)
        self.start_snapshot = start_snapshot
        self.branch_start = branch_start

    def retry(self) -> None:
        self._take(Transition.RETRY)
        self.attempt += 1

    def begin_checks(self, outcome: Outcome) -> None:
        self._take(Transition.BEGIN_CHECKS)
        self.outcome = outcome

    def begin_fix_round(self, prompt: str, calls_ended: int) -> None:
        self._take(Transition.BEGIN_FIX_ROUND)
        self.fix_round = FixRound(self.fix_round.number + 1, prompt, self.checks, calls_ended)
        self.attempt += 1
        self.outcome = None
        self.checks = []

    def end(self, status: str, when: float) -> None:
        """End with that status, and drop what only a live run needs."""
        self._take(Transition.END)
        self.status = status
        self.ended = when
        self.outcome = None
        self.fix_round = FixRound(self.fix_round.number)

    def add_reported(self, outcome: Outcome) -> None:
        """Add the usage, the branch and the pull request that the agent reported with an outcome."""
        self.usage += outcome.usage
        self.branch = outcome.branch or self.branch
        self.pr_url = outcome.pr_url or self.pr_url

    def _take(self, transition: Transition) -> None:
        self.phase = phase_after(self.phase, transition)
        if self.is_live:
            self.status = LIVE_STATUSES[self.phase]


class OpenCall(Struct, frozen=True, omit_defaults=True):
    """A tool call that has begun and has no result yet."""

    tool: str
    since: float
    title: str | None = None  # None until the call is announced.
    timeout_s: float | None = None


class EventSummary(Struct, frozen=True):
    """One of a run's latest events, on one line."""

    seq: int
    kind: str
    text: str


class Tail(Struct, frozen=True, omit_defaults=True):
    """The end of streamed text, held back because it could be the start of a secret."""

    kind: str = ""
    text: str = ""
    before: str = ""  # The character before the text.
    shown: int = 0  # How many of its characters were let out after all.


class Progress(Struct, omit_defaults=True):
    """A run's summary row, committed with each batch of its events."""

    active_at: float | None = None  # When the agent last showed signs of work.
    spent_s: float = 0  # What counts against the wall limit.
    worked: bool = False  # The agent has said, thought or called something.
    calls_ended: int = field(default=0, name="results")
    refused: int = 0
    unrecognised: int = 0
    calls: dict[str, OpenCall] = {}
    todos: list[Todo] = []
    plan: str | None = None
    notes: list[str] = []
    advice: list[Advice] = []  # The notes, and the error at the end, that name a next step.
    last_error: str | None = None
    reply_seq: int | None = field(default=None, name="said_from")  # Where the agent's last reply begins.
    is_replying: bool = field(default=False, name="saying")  # More content would continue that reply.
    recent: list[EventSummary] = []
    tail: Tail = field(default_factory=Tail)
