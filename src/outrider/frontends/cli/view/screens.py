"""The screens that a run is shown on: plain text down a pipe, or a terminal with colour."""

from __future__ import annotations

import os
import sys
from itertools import groupby

from outrider.frontends.cli import output

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

    from outrider.frontends.cli.view.transcript import Span

_WEIGHTS = {"bold": "1", "dim": "2"}
_COLOURS = {"red": "31", "green": "32", "yellow": "33", "cyan": "36"}


class Screen:
    """Plain text, for a pipe or a file. Its subclasses add colour and a spinner."""

    styled = False

    def write(self, spans: Iterable[Span]) -> None:
        sys.stdout.write(output.inert("".join(text for text, _ in spans)))
        sys.stdout.flush()

    def print_note(self, text: str) -> None:
        output.print_note(text)

    def start_spinner(self, elapsed_s: float) -> None:
        """Show that a run is under way, and has been for that long."""

    def show_waiting(self, reason: str | None) -> None:
        if reason:
            self.print_note(f"Waiting for {reason.rstrip('.')}.")

    def stop_spinner(self) -> None:
        """Remove the spinner, so that other output can follow."""


class StaticColourScreen(Screen):
    """A terminal on which nothing moves. Rich would take ten times as long over a large diff."""

    styled = True

    def __init__(self) -> None:
        self._codes = _WEIGHTS if os.environ.get("NO_COLOR") else _WEIGHTS | _COLOURS

    def write(self, spans: Iterable[Span]) -> None:
        sys.stdout.write(self.with_colours(spans))
        sys.stdout.flush()

    def with_colours(self, spans: Iterable[Span]) -> str:
        """Join the spans, with the terminal's escape codes for their styles."""
        pieces = []
        for style, same_style in groupby(spans, lambda span: span[1]):
            text = output.inert("".join(text for text, _ in same_style))
            codes = ";".join(self._codes[word] for word in style.split() if word in self._codes)
            pieces.append(f"\x1b[{codes}m{text}\x1b[0m" if codes else text)
        return "".join(pieces)


def open_screen(*, live: bool) -> Screen:
    """Choose the screen that suits stdout. Only a `live` run needs a spinner."""
    if not sys.stdout.isatty() or os.environ.get("TERM") == "dumb":
        return Screen()
    if not live:
        return StaticColourScreen()
    from outrider.frontends.cli.view.terminal import Terminal

    return Terminal()
