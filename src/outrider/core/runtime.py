"""The protocols through which the supervisor and a runtime meet. What each can do is in capabilities.py."""

import asyncio
import os
from collections.abc import Awaitable, Mapping, Sequence
from typing import Any, Protocol, TypeVar

from msgspec import Struct, field

from outrider.core.events import Item, ToolUse, Usage
from outrider.core.next_steps import Advice, Note
from outrider.core.options import Options
from outrider.core.questions import Question
from outrider.core.states import SANDBOX_OFF

T = TypeVar("T")
Env = Mapping[str, str]


class RunLocation(Struct, frozen=True):
    """Where a session's agent works."""

    repo: str  # A canonical top level, a plain folder, or a repository's address.
    cwd: str | None  # Where the agent works, at or below `repo`; None for an address.
    in_git: bool


class Image(Struct, frozen=True, omit_defaults=True, rename="camel"):
    """An image in a message, given either as base64 `data` or by its `url`."""

    data: str | None = None
    mime_type: str | None = None
    url: str | None = None


class Message(Struct, frozen=True):
    """Exactly what the user sent, not redacted."""

    text: str
    images: list[Image] = []


class Conversation(Struct, frozen=True, omit_defaults=True):
    """What a session's next run needs in order to continue it."""

    id: str | None = None
    url: str | None = None
    details: dict[str, str] = {}  # `reopen` and `worker` are shown in results.


class RunSandbox(Struct, frozen=True, omit_defaults=True):
    """How a run is contained."""

    level: str = SANDBOX_OFF  # Around its checks and set-up.
    is_named: bool = False  # Somebody asked for that level, so it may not give way.
    repo: str = ""  # The user's checkout, whose settings count.
    agent: str = SANDBOX_OFF  # Around its agent: the same level, or `off`. Set from `Prepared.sandbox`.


class RunSpec(Struct, frozen=True):
    """What a runtime is told about one run."""

    run: str  # The run's id.
    session: str  # A UUID.
    title: str
    location: RunLocation
    options: Options
    folder: str  # The run's own; removed when it ends.
    session_folder: str
    sandbox: RunSandbox = RunSandbox()

    @property
    def sandbox_folder(self) -> str:
        """Where the run's sandboxes keep what goes with the run."""
        return os.path.join(self.folder, "sandbox")


class Placement(Struct, frozen=True):
    """The level that will hold around a run's agent, and what the user is to be told of that."""

    level: str = SANDBOX_OFF
    notes: tuple[Note, ...] = ()


class Prepared(Struct, frozen=True):
    """What a runtime worked out for a run before it was accepted."""

    details: dict[str, Any]  # Stored with the run, so free of secrets.
    notes: list[str] = []
    withheld: list[str] = []  # The names of the caller's variables that the agent will not get.
    sandbox: Placement = Placement()


class ExternalRun(Struct, frozen=True):
    """A run of the session's agent that somebody else started. `details` stands in for `Prepared.details`."""

    id: str
    message: Message
    details: dict[str, Any]


class Outcome(Struct, frozen=True):
    """How one attempt at a run ended."""

    status: str
    error: str | None = None
    transient: bool = False  # Another attempt could end differently.
    summary: str | None = None
    usage: Usage = Usage()
    branch: str | None = None
    pr_url: str | None = None
    end_snapshot: str | None = field(default=None, name="closing")  # Taken as the agent ended.
    ended: float | None = None  # When that was, if earlier than now.
    advice: Advice | None = None  # The text of `error`, if it names a next step.
    git_stalled: str | None = None  # Why there is no end snapshot, if git had to be ended.


class Stopped(Exception):
    """The run was stopped while it waited, with nothing of it executing."""


class Journal(Protocol):
    """A run's durable memory. What was awaited here survives a kill."""

    @property
    def prepared(self) -> dict[str, Any]: ...

    @property
    def conversation(self) -> Conversation: ...

    @property
    def attempt(self) -> int:
        """The attempt's number, from 0. Each attempt starts with no `state` and no `cursor`."""

    @property
    def start_snapshot(self) -> str | None:
        """The snapshot taken before the run, if there is one."""

    @property
    def stopping(self) -> asyncio.Event: ...

    @property
    def last_error(self) -> str | None:
        """What the last `error` event of this attempt said, redacted."""

    def state(self, kind: type[T]) -> T | None:
        """Return what `save` last stored."""

    def cursor(self, kind: type[T]) -> T | None:
        """Return the reading position that was stored with the last events."""

    async def save(self, state: Struct, conversation: Conversation | None = None) -> None:
        """Store an intent before acting on it."""

    async def store_events(
        self, items: Sequence[Item], cursor: Struct, *, active: bool, frames: Sequence[bytes | int] = ()
    ) -> None:
        """Store one batch together with the position after it. `active`: the agent showed signs of work."""

    async def must_erase(self) -> bool:
        """Whether what was recorded had a private file's content. Any raw copy up to the cursor must then go."""

    async def announce(self, *items: Item) -> None:
        """Store events that are not from the agent's stream."""

    async def message(self) -> Message:
        """Return what to send: the user's words, after the agent's instructions if it has not had them."""

    async def ask(self, question: Question) -> list[str]:
        """Put a question to a person, and return the ids chosen: none if they skipped it. Raises Stopped."""

    async def denial_reason(self, call: ToolUse) -> str | None:
        """Why a call that the agent asks permission for must not run; None if it may. Raises Stopped."""

    async def environment(self) -> Env:
        """Return the caller's environment. If a restart lost it, wait visibly for a caller."""

    async def key(self) -> str:
        """Return the caller's API key. If a restart lost it, wait visibly for a caller."""

    def hide(self, env: Env) -> None:
        """From now on, redact that environment's secrets too."""

    def wait_for(self, reason: str | None) -> None:
        """Show that the run cannot be seen just now, which pauses the inactivity limit; None ends that."""

    async def unless_stopped(self, waiting: Awaitable[T]) -> T:
        """Return the result of `waiting`, or raise Stopped if the run is stopped first."""


class Execution(Protocol):
    """One attempt at a run."""

    async def run(self) -> Outcome:
        """Start, or carry on from the journal, and return only once the agent has been seen to end.

        When `journal.stopping` is set, end the agent. When cancelled, leave it running.
        """

    async def steer(self, message: Message) -> str:
        """Hand `message` to the live agent, store it as a prompt and say how it was taken, or raise Unsupported."""

    @property
    def resumable(self) -> bool:
        """Whether another daemon could carry on with no more than the caller's key."""


class Runtime(Protocol):
    """One way to run agents. A class that inherits from this may leave out the methods that have a body."""

    async def prepare(self, spec: RunSpec, conversation: Conversation, env: Env) -> Prepared:
        """Raise for all that can be known to be wrong before anything is started or paid for."""

    def execution(self, spec: RunSpec, journal: Journal) -> Execution: ...

    async def external_runs(self, spec: RunSpec, conversation: Conversation, env: Env) -> list[ExternalRun]:
        """List what others have started since `spec`, the session's last run, oldest first."""
        return []

    async def close(self) -> None:
        return
