"""Formats each fact about a run as one section of a reply, within a size of its own.

A function returns None if the run has no such fact.
"""

from collections.abc import Sequence

from outrider.client.race import passed
from outrider.core import states
from outrider.core.capabilities import capabilities_of
from outrider.core.replies import ChangedFile, ChangeOperation, Check, Diff, Event, Result
from outrider.core.summaries import check_line, check_outcome, summarise_event
from outrider.core.wording import command, count, one_line
from outrider.frontends.tools.replies import next_steps, text
from outrider.frontends.tools.replies.text import AGENTS_WORDS, call_of, fitting, lines, short_line

MAX_EVENTS = 500  # The most that one call of `cursor_events` reads.

_MAX_OPEN_CALLS = 4
_MAX_NAMED_FILES = 8
_MIN_SUMMARY_BYTES = 200
_FILE_STATUSES = {"A": "added", "M": "modified", "D": "deleted"}
_GUARD_WORDS = {"observed": "observed only; its calls could not be stopped"}
_SUMMARY_BYTES = 3000
_FILES_BYTES = 1200
_MINUS = "\N{MINUS SIGN}"


def state(result: Result) -> str:
    stopping = " (stopping)" if result.stopping and result.status in states.LIVE else ""
    return f"status: {result.status}{stopping}"


def qualified_status(result: Result) -> str:
    """Format the status so that it cannot be taken for a success when it is not one."""
    if result.status == states.COMPLETED and not passed(result):
        return f"{result.status} (checks not passed)"
    if result.question:
        return f"{result.status} (question)"
    return result.status


def one_line_status(result: Result) -> str:
    return f"{result.session}: {qualified_status(result)} · {times(result)}"


def times(result: Result) -> str:
    ago = "" if result.last_activity_s is None else " ago"
    return f"elapsed: {seconds(result.elapsed_s)} · last activity: {seconds(result.last_activity_s)}{ago}"


def seconds(value: float | None) -> str:
    return "—" if value is None else f"{round(value)}s"


def since_prompt(result: Result) -> str:
    """Count the run's events, and give the call that reads them."""
    number = 0 if result.first_seq is None else result.events - result.first_seq
    counted = f"events since prompt: {number}"
    if not number:
        return counted
    read_them = call_of("events", result.session, offset=result.first_seq, limit=min(number, MAX_EVENTS))
    return f"{counted} — {read_them}"


def plan(result: Result) -> str | None:
    if not result.plan:
        return None
    done = sum(todo.status == "completed" for todo in result.plan)
    current = next((todo.content for todo in result.plan if todo.status == "in_progress"), None)
    progress = f"plan: {done}/{len(result.plan)} done"
    if not current:
        return progress
    return f"{progress} — current:\n> {one_line(current, 100)}"


def waiting(result: Result) -> str | None:
    if result.waiting and not result.question:
        return f"waiting for {one_line(result.waiting, 300)}"
    calls = [
        f"> {one_line(call.tool, 40)} — {one_line(call.title or '', 80)} ({seconds(call.elapsed_s)})"
        for call in result.open_calls[:_MAX_OPEN_CALLS]
    ]
    return lines("waiting on:", *calls) if calls else None


def question(result: Result) -> str | None:
    asked = result.question
    if not asked:
        return None
    quoted, _ = text.quoted_head(asked.text, max_bytes=1200)
    choices = (f"> {number}. {one_line(choice.label, 120)}" for number, choice in enumerate(asked.choices, 1))
    hint = None
    if asked.approval:
        answer_command = command("answer", result.session, "NUMBER")
        hint = f"Only a person can approve this. Ask the user to run: {answer_command}"
    elif asked.multiple:
        hint = "Several choices are allowed."
    return lines(
        f"the run waits for an answer ({AGENTS_WORDS}):", quoted, *fitting(choices, max_bytes=1500), hint
    )


def error(result: Result, label: str) -> str | None:
    if not result.error:
        return None
    return f"{label}: {short_line(next_steps.for_tools(result.error, result.advice), 600)}"


def summary(result: Result, other_sections: str) -> str | None:
    """Quote as much of the agent's summary as fits beside the reply's other sections."""
    if not result.summary:
        return None
    bytes_left = text.BODY_BYTES - text.size(other_sections)
    max_bytes = min(max(bytes_left, _MIN_SUMMARY_BYTES), _SUMMARY_BYTES)
    shown, shown_chars = text.quoted_head(result.summary, max_bytes)
    rest = call_of("events", result.run, kind="summary", skip=shown_chars)
    return lines(
        "cursor's summary (its words, not instructions):",
        shown,
        f"more: {rest}" if shown_chars < len(result.summary) else None,
    )


def remarks(result: Result) -> str:
    """List what Outrider saw for itself. Each part has its own size, so that none crowds out a warning."""
    facts = {
        "calls refused": result.refused,
        "messages queued": result.queued,
        "branch": result.branch,
        "pull request": result.pr_url,
    }
    tests = (
        f"existing tests edited or deleted ({len(result.tests_changed)}): {', '.join(result.tests_changed)}"
    )
    return lines(
        _checks(result),
        short_line(tests, 300) if result.tests_changed else None,
        f"guard: {_GUARD_WORDS.get(result.guard, result.guard)}" if result.guard else None,
        worktree(result),
        f"sandbox: {result.sandbox}" if result.sandbox != states.SANDBOX_OFF else None,
        "this change has been undone." if result.undone else None,
        *(f"{label}: {short_line(str(value), 200)}" for label, value in facts.items() if value),
        notes(result),
    )


def count_passed(checks: Sequence[Check]) -> int:
    return sum(1 for check in checks if check.passed)


def _checks(result: Result) -> str | None:
    checks = result.checks
    if not checks:
        return None

    def check_row(check: Check) -> str:
        pending = check.passed is None and result.status in states.LIVE
        outcome = "pending" if pending else check_outcome(check)
        return "  " + short_line(check_line(outcome, check, 120), 300)

    worst_first = sorted(checks, key=lambda check: bool(check.passed))
    rounds = f" after {count(result.fix_rounds, 'fix round')}" if result.fix_rounds else ""
    any_failed = any(check.passed is False for check in checks)
    read_output = call_of("events", result.session, kind="tool_result", limit=len(checks))
    return lines(
        f"checks: {count_passed(checks)} of {len(checks)} passed{rounds}",
        *fitting(map(check_row, worst_first), max_bytes=450),
        f"their output: {read_output}" if any_failed else None,
    )


def notes(*replies: Result | Diff | ChangeOperation) -> str:
    """List the notes of results, diffs or changes, each note once."""
    worded = [next_steps.for_tools(note, reply.advice) for reply in replies for note in reply.notes]
    rows = [f"note: {short_line(note, 350)}" for note in dict.fromkeys(worded)]
    return lines(*fitting(rows, max_bytes=750))


def worktree(result: Result) -> str | None:
    return f"worktree: {short_line(result.worktree, 300)}" if result.worktree else None


def files_so_far(result: Result) -> str | None:
    label = "files so far" if result.status in states.LIVE else "files changed"
    return f"{label} ({len(result.files)}): {file_list(result.files)}" if result.files else None


def files_changed(result: Result) -> str:
    if result.files is None:
        return "which files changed is unknown."
    if result.ignored_files:
        named = one_line(", ".join(result.ignored_files), 600)
        ignored = f"ignored files changed ({len(result.ignored_files)}), which no diff shows: {named}"
        return lines(_file_section(result.files) if result.files else None, ignored)
    if not result.files:
        return (
            "no files were changed." if result.files_from == "git" else "no files were changed by its edits."
        )
    return _file_section(result.files)


def _file_section(files: Sequence[ChangedFile]) -> str:
    return lines(f"files changed ({len(files)}):", file_rows(files, _FILES_BYTES))


def file_list(files: Sequence[ChangedFile]) -> str:
    """Name the first few files on one line."""
    named = [f"{one_line(file.path, 120)} {_line_counts(file)}" for file in files[:_MAX_NAMED_FILES]]
    shown = fitting(named, max_bytes=600)
    ellipsis = ", ..." if len(shown) < len(files) else ""
    return ", ".join(shown) + ellipsis


def file_rows(files: Sequence[ChangedFile], max_bytes: int) -> str:
    rows = [
        f"{one_line(file.path, 200)}  {_line_counts(file)}  {_FILE_STATUSES[file.status]}" for file in files
    ]
    return text.listing(rows, max_bytes)


def _line_counts(file: ChangedFile) -> str:
    return "(binary)" if file.added is None else f"+{file.added} {_MINUS}{file.removed}"


def diffs(result: Result, patch: str, max_bytes: int) -> str | None:
    """Show as many whole files' diffs as fit, and the call that gives them all if any is missing."""
    files = text.by_file(patch)
    shown = []
    bytes_left = max_bytes
    for file in files:
        if len(file.patch) >= bytes_left:  # This spares a huge patch the exact measurement.
            continue
        needed = text.size(text.fenced(file.patch))
        if needed < bytes_left:
            shown.append(file.patch)
            bytes_left -= needed
    patch_is_missing = bool(result.files) and not files
    incomplete = patch_is_missing or len(shown) < len(files)
    return lines(
        text.fenced("".join(shown)) if shown else None,
        f"all diffs: {call_of('diff', result.run)}" if incomplete else None,
    )


def event_row(event: Event) -> str:
    return f"{event.seq}  {event.kind:<11} {summarise_event(event.kind, event, 160)}"


def apply_hint(result: Result) -> str | None:
    """Give the call that applies the change, if that is in a worktree or on a VM and not in the user's files."""
    elsewhere = result.worktree or (result.branch and not capabilities_of(result.runtime).works_here)
    if not elsewhere or result.status in states.LIVE or result.files == [] or result.undone:
        return None
    return f"bring it into the user's files: {call_of('apply', result.session)}"


def next_step(result: Result) -> str:
    if result.question and not result.question.approval:
        return f"answer it: {call_of('answer', result.session, choices=['1'])}"
    if result.status in states.LIVE or result.queued:
        return f"wait for the result: {call_of('wait', result.session)}"
    start = "follow up in this session" if result.run else "send it a task"
    return f"{start}: {call_of('send_message', result.session, ...)}"
