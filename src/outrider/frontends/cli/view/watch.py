"""Showing a run until it ends. Leaving, however that happens, never stops it."""

from __future__ import annotations

import os

from outrider.core import states
from outrider.core.wording import command
from outrider.frontends.cli import exit_codes, output
from outrider.frontends.cli.commands import answer
from outrider.frontends.cli.view import results
from outrider.frontends.cli.view.screens import Screen, open_screen
from outrider.frontends.cli.view.transcript import Transcript

TYPE_CHECKING = False
if TYPE_CHECKING:
    from outrider.client.blocking import Run


def watch(run: Run, *, json: bool, debug: bool = False) -> int:
    screen = Screen() if json else open_screen(live=run.known.status in states.LIVE)
    try:
        _follow(run, screen, json=json, debug=debug)
        result = run.wait()
    except KeyboardInterrupt:
        output.print_note(f"\nDetached; the run goes on.\n{ways_back(run.title)}")
        return exit_codes.INTERRUPTED
    if json:
        for note in result.notes:
            output.print_note(f"Note: {note}")
        output.print_json(result)
    else:
        colour = {exit_codes.OK: "green", exit_codes.CANCELLED: "yellow"}.get(
            results.exit_code(result), "red"
        )
        lines = ((f"{line}\n", "") for line in results.outcome(result))
        screen.write([(f"\n{results.headline(result)}\n", f"bold {colour}"), *lines])
    if result.error and (json or not (screen.styled or os.path.sameopenfile(1, 2))):
        output.print_note(f"outrider: {result.error}")
    return results.exit_code(result)


def ways_back(title: str) -> str:
    return f"Watch it: {command('attach', title)}\nStop it:  {command('stop', title)}"


def _follow(run: Run, screen: Screen, *, json: bool, debug: bool) -> None:
    transcript, waiting, asked = Transcript(styled=screen.styled), None, None
    screen.start(run.known.elapsed_s or 0)
    try:
        # With --json no event is shown, so ask only for the rarest kind.
        for page in run.pages(follow=True, frames=debug, kind="prompt" if json else None):
            for frame in page.frames:
                screen.aside(frame)
            if not json:
                screen.write(span for event in page.events for span in transcript.spans(event))
            if page.waiting != waiting:
                waiting = page.waiting
                screen.waiting(None if page.question else waiting)
            if page.question and page.question.id != asked:
                asked = page.question.id
                screen.write(transcript.close())
                screen.stop()
                answer.put(run, page.question)
                screen.start(run.status().elapsed_s or 0)
    finally:
        screen.write(transcript.close())
        screen.stop()
