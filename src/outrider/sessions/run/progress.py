"""Keeps a run's summary row up to date with its events, so that `status` never reads the log. No I/O."""

from collections.abc import Sequence
from copy import copy

from msgspec import structs

from outrider.core import limits
from outrider.core.events import (
    CallOpened,
    Content,
    Event,
    Lifecycle,
    Prompt,
    Reasoning,
    Todo,
    ToolResult,
    ToolUse,
    kind_of,
)
from outrider.core.summaries import summarise_event
from outrider.sessions.store.rows import EventSummary, OpenCall, Progress

_RECENT_EVENTS = 5
_LINE_CHARS = 200
_MOST_NOTES = 50


def progress_after(
    before: Progress, items: Sequence[Event | CallOpened], first_seq: int, now: float
) -> Progress:
    """Return the summary after `items`, whose first event has that seq. `before` is left as it was."""
    progress = copy(before)
    progress.calls = dict(before.calls)
    events: list[Event] = []
    for item in items:
        if isinstance(item, CallOpened):
            call = progress.calls.get(item.id) or OpenCall(item.tool, now)
            progress.calls[item.id] = OpenCall(call.tool, call.since, call.title, item.timeout_s)
            progress.worked = True
        else:
            _add_event(progress, item, first_seq + len(events), now)
            events.append(item)
    skipped = max(len(events) - _RECENT_EVENTS, 0)
    for seq, event in enumerate(events[skipped:], first_seq + skipped):
        progress.recent = _recent_after(progress.recent, seq, event)
    return progress


def _add_event(progress: Progress, event: Event, seq: int, now: float) -> None:
    if isinstance(event, Lifecycle):
        _add_lifecycle(progress, event)
    elif isinstance(event, Content):
        if not progress.is_replying and not event.text.isspace():
            progress.reply_seq = seq
            progress.is_replying = True
        progress.worked = True
    elif isinstance(event, ToolUse):
        call = progress.calls.get(event.id) or OpenCall(event.tool, now)
        progress.calls[event.id] = OpenCall(call.tool, call.since, event.title[:_LINE_CHARS], call.timeout_s)
        progress.worked = True
        progress.is_replying = False
    elif isinstance(event, ToolResult):
        progress.calls.pop(event.id, None)
        progress.calls_ended += 1
        if event.status == "refused":
            progress.refused += 1
    elif isinstance(event, Reasoning):
        progress.worked = True
    elif isinstance(event, Prompt):
        progress.is_replying = False


def _add_lifecycle(progress: Progress, event: Lifecycle) -> None:
    if event.event == "unrecognised":
        progress.unrecognised += 1
    elif event.event == "note" and event.text and len(progress.notes) < _MOST_NOTES:
        progress.notes = [*progress.notes, event.text]
        _keep_advice(progress, event)
    elif event.event == "ended":
        _keep_advice(progress, event)
    elif event.event == "error":
        progress.last_error = (event.error or "")[: limits.SUMMARY_CHARS]
    elif event.event == "retrying":
        progress.last_error = None
    elif event.event == "plan":
        progress.plan = (event.text or "")[: limits.SUMMARY_CHARS]
    elif event.event == "todos" and event.todos is not None:
        earlier = progress.todos if event.merge else []
        progress.todos = _merged_todos(earlier, event.todos)


def _keep_advice(progress: Progress, event: Lifecycle) -> None:
    if event.advice:
        progress.advice = [*progress.advice, event.advice]


def _merged_todos(earlier: Sequence[Todo], updates: Sequence[Todo]) -> list[Todo]:
    """Replace each earlier item by the update with its id. An update that has no text keeps the earlier text."""
    todos = {todo.id: todo for todo in earlier}
    for number, todo in enumerate(updates):
        if not todo.content and todo.id in todos:
            todo = structs.replace(todo, content=todos[todo.id].content)
        key = todo.id or f"#{number}"
        todos[key] = todo
    return list(todos.values())


def _recent_after(recent: list[EventSummary], seq: int, event: Event) -> list[EventSummary]:
    """Add an event to the latest few. A fragment of streamed text extends the line of the one before."""
    kind = kind_of(event)
    if not isinstance(event, (Content, Reasoning)):
        line = summarise_event(kind, structs.asdict(event), _LINE_CHARS)
    elif recent and recent[-1].kind == kind:
        *earlier, last = recent
        longer = last.text + event.text[-_LINE_CHARS - 1 :]
        return [*earlier, EventSummary(last.seq, kind, _end_of(longer))]
    else:
        line = _end_of(event.text)
    return [*recent, EventSummary(seq, kind, line)][-_RECENT_EVENTS:]


def _end_of(text: str) -> str:
    return text if len(text) <= _LINE_CHARS else "…" + text[1 - _LINE_CHARS :]
