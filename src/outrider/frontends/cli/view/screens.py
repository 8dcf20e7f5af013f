"""Where a live view goes: plain text down a pipe, or a terminal with colour and a spinner."""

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
    styled = False

    def write(self, spans: Iterable[Span]) -> None:
        sys.stdout.write(output.inert("".join(text for text, _ in spans)))
        sys.stdout.flush()

    def aside(self, text: str) -> None:
        output.print_note(text)

    def start(self, elapsed_s: float) -> None:
        """A run is under way."""

    def waiting(self, reason: str | None) -> None:
        if reason:
            self.aside(f"Waiting for {reason.rstrip('.')}.")

    def stop(self) -> None:
        """Take away whatever moves."""


class StaticColourScreen(Screen):
    """A terminal on which nothing moves. Rich would take ten times as long over a large diff."""

    styled = True

    def __init__(self) -> None:
        self._codes = _WEIGHTS if os.environ.get("NO_COLOR") else _WEIGHTS | _COLOURS

    def write(self, spans: Iterable[Span]) -> None:
        sys.stdout.write(self.painted(spans))
        sys.stdout.flush()

    def painted(self, spans: Iterable[Span]) -> str:
        pieces = []
        for style, run in groupby(spans, lambda span: span[1]):
            text = output.inert("".join(text for text, _ in run))
            codes = ";".join(self._codes[word] for word in style.split() if word in self._codes)
            pieces.append(f"\x1b[{codes}m{text}\x1b[0m" if codes else text)
        return "".join(pieces)


def open_screen(*, live: bool) -> Screen:
    if not sys.stdout.isatty() or os.environ.get("TERM") == "dumb":
        return Screen()
    if not live:
        return StaticColourScreen()
    from outrider.frontends.cli.view.terminal import Terminal

    return Terminal()
