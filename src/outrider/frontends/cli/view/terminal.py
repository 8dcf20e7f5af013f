"""Shows a live run on a terminal. Finished lines scroll, and the unfinished one sits above a spinner."""

from __future__ import annotations

import sys
import time
from collections.abc import Iterable
from typing import TYPE_CHECKING

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.segment import Segment, Segments
from rich.spinner import Spinner
from rich.text import Text

from outrider.core.wording import duration
from outrider.frontends.cli.output import inert
from outrider.frontends.cli.view.screens import StaticColourScreen

if TYPE_CHECKING:
    from outrider.frontends.cli.view.transcript import Span

_UNFINISHED_CHARS = 1500  # A longer line is broken, since the whole of it is redrawn with each frame.


class Terminal(StaticColourScreen):
    """A screen with a spinner, which Rich redraws below the text."""

    def __init__(self) -> None:
        super().__init__()
        self._console = Console(highlight=False, markup=False, emoji=False)
        self._unfinished: list[Span] = []
        has_unicode = self._console.encoding.startswith("utf")
        self._spinner = Spinner("dots" if has_unicode else "line", style="cyan")
        self._began = time.monotonic()
        self._waiting: str | None = None
        self._live: Live | None = None

    def write(self, spans: Iterable[Span]) -> None:
        finished: list[Span] = []
        unfinished = list(self._unfinished)
        for text, style in spans:
            lines, newline, rest = text.rpartition("\n")
            if newline:
                finished += (*unfinished, (lines + newline, style))
                unfinished = []
            if rest:
                unfinished.append((rest, style))
        if sum(len(text) for text, _ in unfinished) > _UNFINISHED_CHARS:
            finished += (*unfinished, ("\n", ""))
            unfinished = []
        self._unfinished = unfinished
        if finished:
            self._console.print(Segments([Segment(self.with_colours(finished))]), crop=False)

    def print_note(self, text: str) -> None:
        if sys.stderr.isatty():
            self._console.print(Text(_printable(text), "dim"), soft_wrap=True)
        else:
            super().print_note(text)

    def start_spinner(self, elapsed_s: float) -> None:
        self._began = time.monotonic() - elapsed_s
        self._live = Live(
            console=self._console,
            get_renderable=self._render,
            transient=True,
            refresh_per_second=15,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        self._live.start()

    def show_waiting(self, reason: str | None) -> None:
        self._waiting = reason

    def stop_spinner(self) -> None:
        if self._live:
            self._live.stop()

    def _render(self) -> RenderableType:
        doing = f"waiting for {self._waiting}" if self._waiting else "Ctrl-C detaches"
        elapsed = duration(int(time.monotonic() - self._began))
        self._spinner.update(text=Text(_printable(f"{elapsed}  {doing}"), "dim"))
        unfinished = Text.assemble(*((_printable(text), style) for text, style in self._unfinished))
        return Group(unfinished, self._spinner) if unfinished else self._spinner


def _printable(text: str) -> str:
    """Escape what the terminal would obey or cannot encode, before Rich measures the text."""
    encoding = sys.stdout.encoding
    return inert(text).encode(encoding, "backslashreplace").decode(encoding)
