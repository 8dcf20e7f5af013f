"""A run's events as styled text for the live view. No I/O."""

from __future__ import annotations

from outrider.core.summaries import changed, gist
from outrider.core.wording import one_line

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator

    from outrider.core.replies import Event, LifecycleEvent

    Span = tuple[str, str]  # Text, and its style.

_DIFF_LINES = 60
_LINE_CHARS = 400
_DIFF_STYLES = (("diff ", "bold"), ("+", "green"), ("-", "red"), ("@@", "cyan"))
_TOLD = {
    "note": "Note",
    "retrying": "Retrying after an error",
    "retry": "Cursor is retrying",
    "error": "Error",
    "answer": "Answered",
}


class Transcript:
    def __init__(self, *, styled: bool) -> None:
        self._thinking = "" if styled else "(thinking) "
        self._passage: str | None = None
        self._fresh_line = True
        self._prompted = False
        self._calls: dict[str, str] = {}

    def spans(self, event: Event) -> Iterator[Span]:
        if event.kind in ("content", "reasoning"):
            yield from self._text(event.kind, event.text)
        elif lines := list(self._lines(event)):
            yield from self.close()
            yield from lines

    def close(self) -> Iterator[Span]:
        if not self._fresh_line:
            yield "\n", ""
        self._passage, self._fresh_line = None, True

    def _text(self, kind: str, text: str) -> Iterator[Span]:
        if kind != self._passage:
            if not (text := text.lstrip("\n")):
                return
            yield from self.close()
            text = self._thinking + text if kind == "reasoning" else text
        self._passage, self._fresh_line = kind, text.endswith("\n")
        yield text, "dim" if kind == "reasoning" else ""

    def _lines(self, event: Event) -> Iterator[Span]:
        if event.kind == "prompt":
            if self._prompted:
                yield f"You: {one_line(event.text, _LINE_CHARS)}\n", "bold"
            self._prompted = True
        elif event.kind == "tool_use":
            self._calls[event.id] = gist("tool_use", event)
            yield f"> {self._calls[event.id]}\n", "cyan"
        elif event.kind == "tool_result":
            call = self._calls.pop(event.id, "")
            if event.status != "ok":
                # Calls can overlap, and then a failure has to say whose it is.
                whose = f"{one_line(call, 60)}: " if self._calls else ""
                yield f"  {whose}{gist('tool_result', event)}\n", "red"
        elif event.kind == "file_diff":
            yield f"  {changed(event)}\n", "bold"
            lines = (
                event["diff"][event["diff"].find("\n@@") + 1 :].split("\n", _DIFF_LINES)
                if "\n@@" in event["diff"]
                else [""]
            )
            yield from diff_spans(f"{line[:_LINE_CHARS]}" for line in lines[:-1])
            if lines[-1]:
                yield "  (the rest is in `outrider diff SESSION`)\n", "dim"
        elif event.kind == "decision":
            if event.verdict != "allow" or event.rule:
                yield f"  guard: {gist('decision', event)}\n", "yellow"
        elif event.kind == "lifecycle":
            yield from _lifecycle(event)


def _lifecycle(event: LifecycleEvent) -> Iterator[Span]:
    if event.event in _TOLD:
        yield f"{_TOLD[event.event]}: {event.text or event.error}\n", "yellow"
    elif event.event == "plan":
        yield f"{(event.text or '').rstrip()}\n", ""
    elif event.event == "todos":
        for todo in event.todos or ():
            yield f"  {todo.status.replace('_', ' ')}: {one_line(todo.content, _LINE_CHARS)}\n", "dim"


def diff_spans(lines: Iterable[str]) -> Iterator[Span]:
    for line in lines:
        yield f"{line}\n", next((style for start, style in _DIFF_STYLES if line.startswith(start)), "")
