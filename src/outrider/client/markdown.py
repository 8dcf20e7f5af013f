"""A session as Markdown. No I/O.

Passages are indented code blocks: unlike a fence or a quote, nothing in one can end it, load an image or be
taken for HTML, and it can be written before its end is known.
"""

from __future__ import annotations

import re
import time

from outrider.core.states import STREAMED_KINDS
from outrider.core.summaries import changed, gist

TYPE_CHECKING = False
if TYPE_CHECKING:
    from outrider.client.results import AttrDict

_MARKUP = re.compile(r"[\\`*_\[\]<>&#|~$@]|:(?=//)|(?<=www)\.")
_LINE_END = re.compile(r"\r\n?|\n")
_LABELS = {"prompt": "Prompt", "content": "Agent", "reasoning": "Reasoning"}


class Markdown:
    def __init__(self) -> None:
        self._run: str | None = None
        self._kind: str | None = None

    def heading(self, result: AttrDict) -> str:
        facts = f"On {result.runtime} in {result.repo}. Status: {result.status}."
        return f"# {_inline(result.session)}\n\n{_inline(facts)}"

    def event(self, event: AttrDict) -> str:
        if event.kind in STREAMED_KINDS and (event.run, event.kind) == (self._run, self._kind):
            return _indented(event.text)
        text = ""
        if event.run != self._run:
            text = f"\n\n## Run {event.run}, {time.strftime('%Y-%m-%d %H:%M UTC', time.gmtime(event.ts))}"
        self._run, self._kind = event.run, event.kind
        label, detail, block = _parts(event)
        text += f"\n\n**{label}** {_inline(detail)}".rstrip()
        return f"{text}\n\n    {_indented(block)}" if block or event.kind in STREAMED_KINDS else text


def _parts(event: AttrDict) -> tuple[str, str, str]:
    kind = event.kind
    if kind in _LABELS:
        return _LABELS[kind], "", event.text
    if kind == "tool_use":
        return "Call", event.tool, event.title
    if kind == "tool_result":
        return "Result", gist(kind, {**event, "output": ""}), event.output.rstrip("\n")
    if kind == "file_diff":
        return "File", changed(event), event["diff"].rstrip("\n")
    if kind == "decision":
        return "Guard", gist(kind, {**event, "text": None}), event.get("text") or ""
    lines = [event.get(name) for name in ("text", "error", "raw")]
    lines += [f"{todo.status}: {todo.content}" for todo in event.get("todos") or ()]
    return "Event", f"{event.event} {event.get('status') or ''}", "\n".join(filter(None, lines))


def _inline(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", " ".join(text.split()))


def _indented(text: str) -> str:
    return _LINE_END.sub("\n    ", text)
