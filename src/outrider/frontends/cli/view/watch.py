"""Shows a run until it ends. Leaving, however that happens, never stops the run."""

from __future__ import annotations

import os

from outrider.core import states
from outrider.core.wording import command
from outrider.frontends.cli import exit_codes, output, streams
from outrider.frontends.cli.view import questions, results
from outrider.frontends.cli.view.screens import Screen, open_screen
from outrider.frontends.cli.view.transcript import Transcript

TYPE_CHECKING = False
if TYPE_CHECKING:
    from outrider.client.blocking import Run

_COLOURS = {exit_codes.OK: "green", exit_codes.CANCELLED: "yellow"}


def watch(run: Run, *, json: bool, debug: bool = False) -> int:
    """Show the run and then its result, and return the exit code for that result."""
    screen = Screen() if json else open_screen(live=run.known.status in states.LIVE)
    try:
        _follow(run, screen, json=json, debug=debug)
        result = run.wait()
    except KeyboardInterrupt:
        output.print_note(f"\nDetached; the run goes on.\n{reattach_hint(run.title)}")
        return exit_codes.INTERRUPTED
    code = results.exit_code(result)
    if json:
        for note in result.notes:
            output.print_note(f"Note: {note}")
        output.print_json(result)
    else:
        colour = _COLOURS.get(code, "red")
        lines = [(f"{line}\n", "") for line in results.outcome_lines(result)]
        screen.write([(f"\n{results.headline(result)}\n", f"bold {colour}"), *lines])
    # The outcome on stdout holds the error. Stderr gets it too, unless the same reader would see it twice.
    is_error_shown = not json and (screen.styled or os.path.sameopenfile(streams.STDOUT, streams.STDERR))
    if result.error and not is_error_shown:
        output.print_note(f"outrider: {result.error}")
    return code


def reattach_hint(title: str) -> str:
    return f"Watch it: {command('attach', title)}\nStop it:  {command('stop', title)}"


def _follow(run: Run, screen: Screen, *, json: bool, debug: bool) -> None:
    transcript = Transcript(styled=screen.styled)
    waiting = None
    asked_id = None
    screen.start_spinner(run.known.elapsed_s or 0)
    try:
        # With --json no event is shown, so ask only for the rarest kind.
        for page in run.pages(follow=True, frames=debug, kind="prompt" if json else None):
            for frame in page.frames:
                screen.print_note(frame)
            if not json:
                screen.write(span for event in page.events for span in transcript.spans(event))
            if page.waiting != waiting:
                waiting = page.waiting
                screen.show_waiting(None if page.question else waiting)
            if page.question and page.question.id != asked_id:
                asked_id = page.question.id
                screen.write(transcript.end_line())
                screen.stop_spinner()
                questions.ask(run, page.question)
                screen.start_spinner(run.status().elapsed_s or 0)
    finally:
        screen.write(transcript.end_line())
        screen.stop_spinner()
