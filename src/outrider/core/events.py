"""What a run yields, the same on every runtime. The store adds `seq`, `run` and `ts`."""

from typing import Any, Literal

from msgspec import Struct

from outrider.core.next_steps import Advice, Note


class Event(Struct, tag_field="kind", omit_defaults=True, gc=False):
    pass


class Prompt(Event, tag="prompt"):
    text: str


class Content(Event, tag="content"):
    text: str


class Reasoning(Event, tag="reasoning"):
    text: str


class ToolUse(Event, tag="tool_use"):
    id: str
    tool: str
    title: str
    input: dict[str, Any]


CallStatus = Literal["ok", "failed", "refused"]


class ToolResult(Event, tag="tool_result"):
    id: str
    status: CallStatus
    output: str
    exit_code: int | None = None
    # Set only when the call was announced while its arguments were still being written.
    title: str | None = None
    input: dict[str, Any] | None = None


class FileDiff(Event, tag="file_diff"):
    path: str
    status: str
    added: int | None
    removed: int | None
    diff: str


class Decision(Event, tag="decision"):
    id: str
    verdict: str
    rule: str | None
    text: str | None = None  # The call, and why.
    reason: str | None = None  # The why alone.


class Todo(Struct, frozen=True):
    id: str
    content: str
    status: str


class Lifecycle(Event, tag="lifecycle"):
    event: str
    text: str | None = None
    status: str | None = None
    error: str | None = None
    raw: str | None = None
    todos: list[Todo] | None = None
    merge: bool = False
    advice: Advice | None = None  # A note's `text` or an ending's `error`, if it names a next step.
    hold: bool = False  # The question is about a held call, which also has a decision event.


def kind_of(event: Struct) -> str:
    return str(event.__struct_config__.tag)


def note(text: Note) -> Lifecycle:
    """Something that the user should know; the run's result repeats it."""
    if isinstance(text, Advice):
        return Lifecycle("note", text=str(text), advice=text)
    return Lifecycle("note", text=text)


def unrecognised(raw: bytes) -> Lifecycle:
    return Lifecycle("unrecognised", raw=raw.decode(errors="replace"))


class CallOpened(Struct, frozen=True, gc=False):
    """A call has begun, perhaps before its arguments are known. Not stored."""

    id: str
    tool: str
    timeout_s: float | None


class Edit(Struct, frozen=True, gc=False):
    """A file's whole text before and after one call; None where it is absent. Stored as a FileDiff."""

    path: str
    before: str | None
    after: str | None
    left: str | None = None  # The fingerprint of `after`, from before it was redacted.
    found: str | None = None  # And that of `before`.
    wording: str | None = None  # The `wording_fingerprint` of `after`.
    is_private: bool = False  # Neither text may be stored.


Item = Event | CallOpened | Edit


class Usage(Struct, frozen=True):
    """`input_tokens` includes `cached_tokens`. An unknown figure is None."""

    input_tokens: int | None = None
    output_tokens: int | None = None
    cached_tokens: int | None = None
    cost_cents: float | None = None

    def __add__(self, other: "Usage") -> "Usage":
        pairs = ((getattr(self, name), getattr(other, name)) for name in self.__struct_fields__)
        return Usage(*(b if a is None else a + (b or 0) for a, b in pairs))
