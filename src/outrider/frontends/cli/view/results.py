"""A result in words, and the exit code that goes with it."""

from __future__ import annotations

from outrider.core import states
from outrider.core.summaries import changed, check_line, check_verdict
from outrider.core.wording import command, count, duration, one_line
from outrider.frontends.cli import exit_codes, output
from outrider.frontends.cli.commands.answer import worded

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from outrider.core.replies import Result

_CODES = {
    states.COMPLETED: exit_codes.OK,
    states.CANCELLED: exit_codes.CANCELLED,
    states.TIMEOUT: exit_codes.TIMED_OUT,
}
_TODO_MARKS = {"completed": "x", "in_progress": ">", "cancelled": "-"}
_FILES_SHOWN = 30


def exit_code(result: Result) -> int:
    if result.status == states.COMPLETED and not all(check.passed for check in result.checks):
        return exit_codes.REFUSED
    return (
        exit_codes.TIMED_OUT if result.status in states.LIVE else _CODES.get(result.status, exit_codes.FAILED)
    )


def headline(result: Result) -> str:
    parts = [f"{result.session}: {result.status}{' (stopping)' * result.stopping}"]
    if result.elapsed_s is not None:
        parts[0] += f" {'for' if result.status in states.LIVE else 'after'} {duration(result.elapsed_s)}"
    if result.status == states.RUNNING and result.last_activity_s is not None:
        parts.append(f"last activity {duration(result.last_activity_s)} ago")
    if result.queued:
        parts.append(f"{count(result.queued, 'message')} queued")
    if result.refused:
        parts.append(f"{count(result.refused, 'call')} refused")
    if result.usage.input_tokens is not None:
        parts.append(f"{result.usage.input_tokens:,} tokens in, {result.usage.output_tokens:,} out")
    return ", ".join(parts)


def outcome(result: Result) -> Iterator[str]:
    """What came of the run, apart from the agent's words."""
    if result.error:
        yield f"Error: {result.error}"
    if result.question:
        yield worded(result.question, result.session)
    elif result.waiting:
        yield f"Waiting for {result.waiting.rstrip('.')}."
    live = result.status in states.LIVE
    if result.files:
        yield f"{count(len(result.files), 'file')} changed{' so far' * live}:"
        yield from (f"  {changed(file)}" for file in result.files[:_FILES_SHOWN])
        if len(result.files) > _FILES_SHOWN:
            yield f"  and more: {command('diff', result.session, '--stat')}"
    elif result.files is not None and result.run and not live and not result.ignored_files:
        yield "No file changed." if result.files_from == "git" else "No edit was seen."
    if result.ignored_files:
        yield f"{count(len(result.ignored_files), 'ignored file')} changed, which no diff shows:"
        yield from (f"  {one_line(path, 200)}" for path in result.ignored_files[:_FILES_SHOWN])
        if len(result.ignored_files) > _FILES_SHOWN:
            yield f"  and more: {command('status', result.session, '--json')}"
    for check in result.checks:
        yield check_line(f"Check {check_verdict(check)}", check, 200)
    if result.undone:
        yield "This change has been undone."
    if result.worktree:
        yield f"Worktree: {result.worktree}\nBring its change in with: {command('apply', result.session)}"
    for label, value in (
        ("Branch", result.branch),
        ("Pull request", result.pr_url),
        ("At Cursor", result.url),
    ):
        if value:
            yield f"{label}: {value}"
    if result.worker:
        yield f"Worker: {result.worker}" + (f" ({result.supervision})" if result.supervision else "")
    if result.guard:
        yield f"Guard: {result.guard}"
    if result.reopen and not live:
        yield f"Reopen in Cursor: {result.reopen}"
    if result.unrecognised:
        yield f"{count(result.unrecognised, 'event')} not recognised, and kept as `lifecycle`."


def described(result: Result) -> Iterator[str]:
    """All that `status` shows."""
    yield headline(result)
    yield f"On {result.runtime} in {result.repo}, {count(result.events, 'event')}."
    if result.task:
        yield f"Task: {result.task}"
    yield from (f"Note: {note}" for note in result.notes)
    yield from outcome(result)
    if result.plan:
        yield "Plan:"
        yield from (f"  [{_TODO_MARKS.get(todo.status, ' ')}] {todo.content}" for todo in result.plan)
    if result.open_calls:
        yield "Open calls:"
        for call in result.open_calls:
            yield f"  {one_line(f'{call.tool} {call.title or str()}', 100)} ({duration(call.elapsed_s)})"
    if result.summary:
        yield f"\n{result.summary}"
    elif result.recent:
        yield "Recent events:"
        yield from (f"  {each.seq:>5} {each.kind:<11} {one_line(each.text, 100)}" for each in result.recent)


def show(result: Result, *, json: bool) -> None:
    if json:
        output.print_json(result)
    else:
        output.print_line("\n".join(described(result)))
