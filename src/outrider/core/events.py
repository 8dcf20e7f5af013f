"""The events that a run yields, which are the same on every runtime.

The store adds `seq`, `run` and `ts`. Clients read each as its type in core/replies/events.py.
"""

from typing import Any, Literal, TypeVar

from msgspec import Struct

from outrider.core.next_steps import Advice, Note


class Event(Struct, tag_field="kind", omit_defaults=True, gc=False):
    """The base of the events that are stored."""


class Prompt(Event, tag="prompt"):
    """A message to the agent."""

    text: str


class Content(Event, tag="content"):
    """A fragment of the agent's reply."""

    text: str


class Reasoning(Event, tag="reasoning"):
    """A fragment of the agent's thinking."""

    text: str


class ToolUse(Event, tag="tool_use"):
    """The start of a tool call."""

    id: str
    tool: str
    title: str
    input: dict[str, Any]


CallStatus = Literal["ok", "failed", "refused"]


class ToolResult(Event, tag="tool_result"):
    """The end of the tool call with the same `id`."""

    id: str
    status: CallStatus
    output: str
    exit_code: int | None = None
    # Set only when the call was announced while its arguments were still being written.
    title: str | None = None
    input: dict[str, Any] | None = None


class FileDiff(Event, tag="file_diff"):
    """One edit of one file."""

    path: str
    status: str
    added: int | None
    removed: int | None
    diff: str


class Decision(Event, tag="decision"):
    """The guard's verdict on a call."""

    id: str
    verdict: str
    rule: str | None
    text: str | None = None  # The call, and why.
    reason: str | None = None  # The why alone.


class Todo(Struct, frozen=True):
    """One item of the agent's plan."""

    id: str
    content: str
    status: str


class Lifecycle(Event, tag="lifecycle"):
    """Something that happened to the run itself. `event` says what, such as `started`, `note` or `ended`."""

    event: str
    text: str | None = None
    status: str | None = None
    error: str | None = None
    raw: str | None = None  # A line or frame that was not understood.
    todos: list[Todo] | None = None
    merge: bool = False  # The `todos` update the earlier ones, and do not replace them.
    advice: Advice | None = None  # A note's `text` or an ending's `error`, if it names a next step.
    hold: bool = False  # The question is about a held call, which also has a decision event.


def kind_of(event: Struct) -> str:
    """Return the `kind` under which an event is stored."""
    return str(event.__struct_config__.tag)


def note(text: Note) -> Lifecycle:
    """Make an event of something that the user should know. The run's result repeats it."""
    if isinstance(text, Advice):
        return Lifecycle("note", text=str(text), advice=text)
    return Lifecycle("note", text=text)


def unrecognised(raw: bytes) -> Lifecycle:
    """Make an event that keeps a line or frame which no parser understood."""
    return Lifecycle("unrecognised", raw=raw.decode(errors="replace"))


class CallOpened(Struct, frozen=True, gc=False):
    """A call has begun, perhaps before its arguments are known. This is not stored."""

    id: str
    tool: str
    timeout_s: float | None


class Edit(Struct, frozen=True, gc=False):
    """A file's whole text before and after one call, or None where it is absent. It is stored as a FileDiff."""

    path: str
    before: str | None
    after: str | None
    after_fingerprint: str | None = None  # Taken before the text was redacted, as the next two are.
    before_fingerprint: str | None = None
    wording_fingerprint: str | None = None  # Of `after`.
    is_private: bool = False  # Neither text may be stored.


# Anything that a runtime's parser yields.
Item = Event | CallOpened | Edit


class Usage(Struct, frozen=True):
    """What a run used and cost. `input_tokens` includes `cached_tokens`. An unknown figure is None."""

    input_tokens: int | None = None
    output_tokens: int | None = None
    cached_tokens: int | None = None
    cost_cents: float | None = None

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            input_tokens=_sum_of_known(self.input_tokens, other.input_tokens),
            output_tokens=_sum_of_known(self.output_tokens, other.output_tokens),
            cached_tokens=_sum_of_known(self.cached_tokens, other.cached_tokens),
            cost_cents=_sum_of_known(self.cost_cents, other.cost_cents),
        )


Figure = TypeVar("Figure", int, float)


def _sum_of_known(first: Figure | None, second: Figure | None) -> Figure | None:
    if first is None:
        return second
    return first + (second or 0)
