"""Folding a run's events into its summary row. No I/O."""

from collections.abc import Sequence

from msgspec import structs

from outrider.core import limits
from outrider.core.events import (
    CallOpened,
    Content,
    Event,
    Lifecycle,
    Prompt,
    Reasoning,
    ToolResult,
    ToolUse,
    kind_of,
)
from outrider.core.summaries import gist
from outrider.sessions.store.rows import EventSummary, OpenCall, Progress

_RECENT = 5
_GIST_CHARS = 200
_NOTES = 50


def advanced(before: Progress, items: Sequence[Event | CallOpened], seq: int, now: float) -> Progress:
    """The summary after `items`, whose first event has that `seq`. `before` is left as it was."""
    progress = structs.replace(before, calls=dict(before.calls))
    events: list[Event] = []
    for item in items:
        if isinstance(item, CallOpened):
            known = progress.calls.get(item.id) or OpenCall(item.tool, now)
            progress.calls[item.id] = structs.replace(known, timeout_s=item.timeout_s)
            progress.worked = True
        else:
            _apply(progress, item, seq + len(events), now)
            events.append(item)
    first = max(len(events) - _RECENT, 0)
    for number, event in enumerate(events[first:], seq + first):
        progress.recent = _with(progress.recent, number, event)
    return progress


def _apply(progress: Progress, event: Event, seq: int, now: float) -> None:
    if isinstance(event, Lifecycle):
        _lifecycle(progress, event)
    elif isinstance(event, Content):
        if not progress.saying and not event.text.isspace():
            progress.said_from, progress.saying = seq, True
        progress.worked = True
    elif isinstance(event, ToolUse):
        known = progress.calls.get(event.id) or OpenCall(event.tool, now)
        progress.calls[event.id] = OpenCall(
            known.tool, known.since, event.title[:_GIST_CHARS], known.timeout_s
        )
        progress.worked, progress.saying = True, False
    elif isinstance(event, ToolResult):
        progress.calls.pop(event.id, None)
        progress.results += 1
        progress.refused += event.status == "refused"
    elif isinstance(event, Reasoning):
        progress.worked = True
    elif isinstance(event, Prompt):
        progress.saying = False


def _lifecycle(progress: Progress, event: Lifecycle) -> None:
    if event.event == "unrecognised":
        progress.unrecognised += 1
    elif event.event == "note" and event.text and len(progress.notes) < _NOTES:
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
        todos = {todo.id: todo for todo in progress.todos} if event.merge else {}
        for number, todo in enumerate(event.todos):
            known = todos.get(todo.id)
            todos[todo.id or f"#{number}"] = structs.replace(
                todo, content=todo.content or (known or todo).content
            )
        progress.todos = list(todos.values())


def _keep_advice(progress: Progress, event: Lifecycle) -> None:
    if event.advice:
        progress.advice = [*progress.advice, event.advice]


def _with(recent: list[EventSummary], seq: int, event: Event) -> list[EventSummary]:
    kind = kind_of(event)
    if not isinstance(event, Content | Reasoning):
        return [
            *recent[1 - _RECENT :],
            EventSummary(seq, kind, gist(kind, structs.asdict(event), _GIST_CHARS)),
        ]
    if recent and recent[-1].kind == kind:
        *recent, last = recent
        return [*recent, EventSummary(last.seq, kind, _end(last.text + event.text[-_GIST_CHARS - 1 :]))]
    return [*recent[1 - _RECENT :], EventSummary(seq, kind, _end(event.text))]


def _end(text: str) -> str:
    return text if len(text) <= _GIST_CHARS else "…" + text[1 - _GIST_CHARS :]
