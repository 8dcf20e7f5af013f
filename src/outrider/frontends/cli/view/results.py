"""Formats a result for the terminal, and gives the exit code that goes with it."""

from __future__ import annotations

from outrider.core import states
from outrider.core.summaries import check_line, check_outcome, summarise_file
from outrider.core.wording import command, count, duration, one_line
from outrider.frontends.cli import exit_codes, output
from outrider.frontends.cli.view.questions import format_question

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from outrider.core.replies import Result

_EXIT_CODES = {
    states.COMPLETED: exit_codes.OK,
    states.CANCELLED: exit_codes.CANCELLED,
    states.TIMEOUT: exit_codes.TIMED_OUT,
}
_TODO_MARKS = {"completed": "x", "in_progress": ">", "cancelled": "-"}
_FILES_SHOWN = 30


def exit_code(result: Result) -> int:
    if result.status in states.LIVE:
        return exit_codes.TIMED_OUT
    if result.status == states.COMPLETED and not all(check.passed for check in result.checks):
        return exit_codes.REFUSED
    return _EXIT_CODES.get(result.status, exit_codes.FAILED)


def headline(result: Result) -> str:
    """Sum a result up in one line."""
    state = f"{result.session}: {result.status}"
    if result.stopping:
        state += " (stopping)"
    if result.elapsed_s is not None:
        preposition = "for" if result.status in states.LIVE else "after"
        state += f" {preposition} {duration(result.elapsed_s)}"
    parts = [state]
    if result.status == states.RUNNING and result.last_activity_s is not None:
        parts.append(f"last activity {duration(result.last_activity_s)} ago")
    if result.queued:
        parts.append(f"{count(result.queued, 'message')} queued")
    if result.refused:
        parts.append(f"{count(result.refused, 'call')} refused")
    if result.usage.input_tokens is not None:
        parts.append(f"{result.usage.input_tokens:,} tokens in, {result.usage.output_tokens:,} out")
    return ", ".join(parts)


def outcome_lines(result: Result) -> Iterator[str]:
    """Say what came of the run, apart from the agent's own words."""
    if result.error:
        yield f"Error: {result.error}"
    if result.question:
        yield format_question(result.question, result.session)
    elif result.waiting:
        yield f"Waiting for {result.waiting.rstrip('.')}."
    yield from _file_lines(result)
    yield from _ignored_file_lines(result)
    for check in result.checks:
        yield check_line(f"Check {check_outcome(check)}", check, 200)
    if result.undone:
        yield "This change has been undone."
    yield from _location_lines(result)
    if result.guard:
        yield f"Guard: {result.guard}"
    if result.sandbox != states.SANDBOX_OFF:
        yield f"Sandbox: {result.sandbox}"
    if result.reopen and result.status not in states.LIVE:
        yield f"Reopen in Cursor: {result.reopen}"
    if result.unrecognised:
        yield f"{count(result.unrecognised, 'event')} not recognised, and kept as `lifecycle`."


def _file_lines(result: Result) -> Iterator[str]:
    is_live = result.status in states.LIVE
    if result.files:
        so_far = " so far" if is_live else ""
        yield f"{count(len(result.files), 'file')} changed{so_far}:"
        for file in result.files[:_FILES_SHOWN]:
            yield f"  {summarise_file(file)}"
        if len(result.files) > _FILES_SHOWN:
            yield f"  and more: {command('diff', result.session, '--stat')}"
    elif result.files is not None and result.run and not is_live and not result.ignored_files:
        yield "No file changed." if result.files_from == "git" else "No edit was seen."


def _ignored_file_lines(result: Result) -> Iterator[str]:
    if not result.ignored_files:
        return
    yield f"{count(len(result.ignored_files), 'ignored file')} changed, which no diff shows:"
    for path in result.ignored_files[:_FILES_SHOWN]:
        yield f"  {one_line(path, 200)}"
    if len(result.ignored_files) > _FILES_SHOWN:
        yield f"  and more: {command('status', result.session, '--json')}"


def _location_lines(result: Result) -> Iterator[str]:
    """Say where the run's work is, and where it ran."""
    if result.worktree:
        yield f"Worktree: {result.worktree}"
        yield f"Bring its change in with: {command('apply', result.session)}"
    if result.branch:
        yield f"Branch: {result.branch}"
    if result.pr_url:
        yield f"Pull request: {result.pr_url}"
    if result.url:
        yield f"At Cursor: {result.url}"
    if result.worker:
        supervision = f" ({result.supervision})" if result.supervision else ""
        yield f"Worker: {result.worker}{supervision}"


def _status_lines(result: Result) -> Iterator[str]:
    """Say all that `status` shows."""
    yield headline(result)
    yield f"On {result.runtime} in {result.repo}, {count(result.events, 'event')}."
    if result.task:
        yield f"Task: {result.task}"
    yield from (f"Note: {note}" for note in result.notes)
    yield from outcome_lines(result)
    if result.plan:
        yield "Plan:"
        yield from (f"  [{_TODO_MARKS.get(todo.status, ' ')}] {todo.content}" for todo in result.plan)
    if result.open_calls:
        yield "Open calls:"
        for call in result.open_calls:
            title = one_line(f"{call.tool} {call.title or ''}", 100)
            yield f"  {title} ({duration(call.elapsed_s)})"
    if result.summary:
        yield f"\n{result.summary}"
    elif result.recent:
        yield "Recent events:"
        yield from (
            f"  {event.seq:>5} {event.kind:<11} {one_line(event.text, 100)}" for event in result.recent
        )


def show(result: Result, *, json: bool) -> None:
    """Print a result as `status` does."""
    if json:
        output.print_json(result)
    else:
        output.print_line("\n".join(_status_lines(result)))
