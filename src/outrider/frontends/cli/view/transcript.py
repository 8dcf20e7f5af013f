"""Turns a run's events into styled text for the live view. It does no I/O."""

from __future__ import annotations

from outrider.core.diff.parse import Section
from outrider.core.summaries import summarise_event, summarise_file
from outrider.core.wording import one_line

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator

    from outrider.core.replies import Event, LifecycleEvent

    Span = tuple[str, str]  # Text, and its style.

_DIFF_LINES = 60
_LINE_CHARS = 400
_DIFF_STYLES = (("diff ", "bold"), ("+", "green"), ("-", "red"), ("@@", "cyan"))
_LIFECYCLE_LABELS = {
    "note": "Note",
    "retrying": "Retrying after an error",
    "retry": "Cursor is retrying",
    "error": "Error",
    "answer": "Answered",
}


class Transcript:
    """Remembers where the last event left off, so that streamed text joins up and all else starts a line."""

    def __init__(self, *, styled: bool) -> None:
        self._reasoning_mark = "" if styled else "(thinking) "
        self._open_kind: str | None = None  # The kind of text that is being streamed.
        self._at_line_start = True
        self._has_seen_prompt = False
        self._open_calls: dict[str, str] = {}  # Each call's summary, by its id.

    def spans(self, event: Event) -> Iterator[Span]:
        if event.kind in ("content", "reasoning"):
            yield from self._streamed_spans(event.kind, event.text)
        elif lines := list(self._line_spans(event)):
            yield from self.end_line()
            yield from lines

    def end_line(self) -> Iterator[Span]:
        if not self._at_line_start:
            yield "\n", ""
        self._open_kind = None
        self._at_line_start = True

    def _streamed_spans(self, kind: str, text: str) -> Iterator[Span]:
        if kind != self._open_kind:
            text = text.lstrip("\n")
            if not text:
                return
            yield from self.end_line()
            if kind == "reasoning":
                text = self._reasoning_mark + text
        self._open_kind = kind
        self._at_line_start = text.endswith("\n")
        yield text, "dim" if kind == "reasoning" else ""

    def _line_spans(self, event: Event) -> Iterator[Span]:
        if event.kind == "prompt":
            if self._has_seen_prompt:  # The user has just typed the first one.
                yield f"You: {one_line(event.text, _LINE_CHARS)}\n", "bold"
            self._has_seen_prompt = True
        elif event.kind == "tool_use":
            self._open_calls[event.id] = summarise_event("tool_use", event)
            yield f"> {self._open_calls[event.id]}\n", "cyan"
        elif event.kind == "tool_result":
            call = self._open_calls.pop(event.id, "")
            if event.status != "ok":
                # Calls can overlap, and then a failure has to say whose it is.
                whose = f"{one_line(call, 60)}: " if self._open_calls else ""
                yield f"  {whose}{summarise_event('tool_result', event)}\n", "red"
        elif event.kind == "file_diff":
            yield f"  {summarise_file(event)}\n", "bold"
            yield from _edit_spans(event.diff)
        elif event.kind == "decision":
            if event.verdict != "allow" or event.rule:
                yield f"  guard: {summarise_event('decision', event)}\n", "yellow"
        elif event.kind == "lifecycle":
            yield from _lifecycle_spans(event)


def _lifecycle_spans(event: LifecycleEvent) -> Iterator[Span]:
    if event.event in _LIFECYCLE_LABELS:
        yield f"{_LIFECYCLE_LABELS[event.event]}: {event.text or event.error}\n", "yellow"
    elif event.event == "plan":
        yield f"{(event.text or '').rstrip()}\n", ""
    elif event.event == "todos":
        for todo in event.todos or ():
            yield f"  {todo.status.replace('_', ' ')}: {one_line(todo.content, _LINE_CHARS)}\n", "dim"


def _edit_spans(diff: str) -> Iterator[Span]:
    """Show the first lines of an edit's hunks, without the header."""
    hunks = Section(diff).hunks
    if not hunks:
        return
    *lines, rest = hunks.split("\n", _DIFF_LINES)
    yield from diff_spans(line[:_LINE_CHARS] for line in lines)
    if rest:
        yield "  (the rest is in `outrider diff SESSION`)\n", "dim"


def diff_spans(lines: Iterable[str]) -> Iterator[Span]:
    for line in lines:
        yield f"{line}\n", _diff_style(line)


def _diff_style(line: str) -> str:
    for start, style in _DIFF_STYLES:
        if line.startswith(start):
            return style
    return ""
