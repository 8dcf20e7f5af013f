"""Stored events as readers get them. A test holds each to the struct in core/events.py that writes it."""

from __future__ import annotations

from outrider.core.replies.base import Reply
from outrider.core.replies.results import Question, Todo

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping
    from typing import Any, Literal, Self


class BaseEvent(Reply):
    """The fields that every event has."""

    seq: int  # From 0 in each session, with no gaps.
    run: str
    ts: float
    kind: str


class PromptEvent(BaseEvent):
    """A message to the agent."""

    kind: Literal["prompt"]
    text: str


class ContentEvent(BaseEvent):
    """A fragment of the agent's reply."""

    kind: Literal["content"]
    text: str


class ReasoningEvent(BaseEvent):
    """A fragment of the agent's thinking."""

    kind: Literal["reasoning"]
    text: str


class ToolUseEvent(BaseEvent):
    """The start of a tool call."""

    kind: Literal["tool_use"]
    id: str
    tool: str
    title: str
    input: dict[str, Any]


class ToolResultEvent(BaseEvent):
    """The end of the tool call with the same `id`."""

    kind: Literal["tool_result"]
    id: str
    status: Literal["ok", "failed", "refused"]
    output: str
    exit_code: int | None = None
    # These two are there only if the call was announced while its arguments were still being written.
    title: str | None = None
    input: dict[str, Any] | None = None


class FileDiffEvent(BaseEvent):
    """One edit of one file."""

    kind: Literal["file_diff"]
    path: str
    status: str
    added: int | None
    removed: int | None
    diff: str


class DecisionEvent(BaseEvent):
    """The guard's verdict on a call."""

    kind: Literal["decision"]
    id: str
    verdict: str
    rule: str | None
    text: str | None = None  # The call, and the reason.
    reason: str | None = None  # The why alone.


class LifecycleEvent(BaseEvent):
    """Something that happened to the run itself. `event` says what, such as `started`, `note` or `ended`."""

    kind: Literal["lifecycle"]
    event: str
    text: str | None = None
    status: str | None = None
    error: str | None = None
    raw: str | None = None  # A line or frame that was not understood.
    todos: list[Todo] | None = None
    merge: bool | None = None  # The `todos` update the earlier ones, and do not replace them.
    advice: dict[str, Any] | None = None  # The `text` or `error` again, with its next steps as data.
    hold: bool | None = None  # The question is about a held call, which also has a decision event.


# A test of `event.kind` tells a type checker which of these an event is.
Event = (
    PromptEvent
    | ContentEvent
    | ReasoningEvent
    | ToolUseEvent
    | ToolResultEvent
    | FileDiffEvent
    | DecisionEvent
    | LifecycleEvent
)

_EVENT_TYPES: dict[str, Any] = {
    "prompt": PromptEvent,
    "content": ContentEvent,
    "reasoning": ReasoningEvent,
    "tool_use": ToolUseEvent,
    "tool_result": ToolResultEvent,
    "file_diff": FileDiffEvent,
    "decision": DecisionEvent,
    "lifecycle": LifecycleEvent.of,  # The only one that has replies nested in it.
}


class EventRange(Reply):
    """Consecutive events of a session, and the offsets of those around them."""

    events: list[Event]
    total: int  # How many events the session has.
    matching: int  # How many are of the kind that was asked for.
    next: int
    previous: int | None

    @classmethod
    def of(cls, fields: Mapping[str, Any]) -> Self:
        page = super().of(fields)
        # A newer daemon may know more kinds.
        page["events"] = [_EVENT_TYPES.get(event["kind"], BaseEvent)(event) for event in fields["events"]]
        return page


class Page(EventRange):
    """A page of events, and how the run stands."""

    live: bool
    waiting: str | None
    frames: list[str]  # The agent's raw output, for a run in debug mode.
    question: Question | None
