"""Writes a session as Markdown. It does no I/O.

Passages are indented code blocks: unlike a fence or a quote, nothing in one can end it, load an image or be
taken for HTML, and it can be written before its end is known.
"""

from __future__ import annotations

import re
import time
from typing import NamedTuple

from outrider.core import replies
from outrider.core.states import STREAMED_KINDS
from outrider.core.summaries import summarise_event, summarise_file

_MARKUP = re.compile(r"[\\`*_\[\]<>&#|~$@]|:(?=//)|(?<=www)\.")
_LINE_END = re.compile(r"\r\n?|\n")


class _Section(NamedTuple):
    """How one event is shown."""

    label: str
    detail: str = ""  # It follows the label, on the same line.
    passage: str = ""


class Markdown:
    """Turns a session's events into Markdown, one after another."""

    def __init__(self) -> None:
        self._last_run: str | None = None
        self._last_kind: str | None = None

    def heading(self, result: replies.Result) -> str:
        facts = f"On {result.runtime} in {result.repo}. Status: {result.status}."
        return f"# {_inline(result.session)}\n\n{_inline(facts)}"

    def event(self, event: replies.Event) -> str:
        """Return the text that this event adds. A fragment continues the passage before it."""
        section = _section_of(event)
        is_fragment = event.kind in STREAMED_KINDS
        if is_fragment and event.run == self._last_run and event.kind == self._last_kind:
            return _indented(section.passage)
        text = ""
        if event.run != self._last_run:
            text = f"\n\n## Run {event.run}, {time.strftime('%Y-%m-%d %H:%M UTC', time.gmtime(event.ts))}"
        self._last_run = event.run
        self._last_kind = event.kind
        text += f"\n\n**{section.label}** {_inline(section.detail)}".rstrip()
        if section.passage or is_fragment:
            text += f"\n\n    {_indented(section.passage)}"
        return text


def _section_of(event: replies.Event) -> _Section:
    if event.kind == "prompt":
        return _Section("Prompt", passage=event.text)
    if event.kind == "content":
        return _Section("Agent", passage=event.text)
    if event.kind == "reasoning":
        return _Section("Reasoning", passage=event.text)
    if event.kind == "tool_use":
        return _Section("Call", event.tool, event.title)
    if event.kind == "tool_result":
        return _Section(
            "Result", summarise_event(event.kind, {**event, "output": ""}), event.output.rstrip("\n")
        )
    if event.kind == "file_diff":
        return _Section("File", summarise_file(event), event.diff.rstrip("\n"))
    if event.kind == "decision":
        return _Section("Guard", summarise_event(event.kind, {**event, "text": None}), event.text or "")
    lines = [line for line in (event.text, event.error, event.raw) if line]
    lines += [f"{todo.status}: {todo.content}" for todo in event.todos or ()]
    return _Section("Event", f"{event.event} {event.status or ''}", "\n".join(lines))


def _inline(text: str) -> str:
    """Put text on one line, and escape whatever Markdown would read as markup or as a link."""
    return _MARKUP.sub(r"\\\g<0>", " ".join(text.split()))


def _indented(text: str) -> str:
    return _LINE_END.sub("\n    ", text)
