"""Lays out whole replies about a run. The layouts are ghost_cursor's, so prompts written for it keep working."""

from collections.abc import Sequence

from outrider.core import states
from outrider.core.replies import Event, Notice, Result
from outrider.core.wording import count, duration, one_line
from outrider.frontends.tools.replies import sections, text
from outrider.frontends.tools.replies.text import AGENTS_WORDS, call_of, lines, paragraphs, short_line

_RECENT_EVENTS = 5


def status(result: Result) -> str:
    """Say how a run stands. Its summary gets the space that the other sections leave."""
    before_summary = paragraphs(
        lines(
            sections.state(result),
            f"session: {result.session} · {sections.times(result)}",
            _where_it_runs(result),
            f"events: {result.events} total",
            sections.since_prompt(result),
        ),
        lines(
            f"working on: {one_line(result.task, 100)}" if result.task else None,
            sections.plan(result),
            sections.waiting(result),
        ),
        sections.question(result),
    )
    after_summary = paragraphs(
        sections.error(result, "error"),
        _files_with_diff_hint(result),
        sections.remarks(result),
        _recent_events(result),
        _closing_hints(result),
    )
    summary = sections.summary(result, before_summary + after_summary)
    return paragraphs(before_summary, summary, after_summary)


def _where_it_runs(result: Result) -> str:
    parts = [f"runtime: {result.runtime}"]
    if result.worker:
        parts.append(f"worker: {result.worker}")
    if result.url:
        parts.append(result.url)
    return " · ".join(parts)


def _files_with_diff_hint(result: Result) -> str | None:
    if not result.files:
        return None
    return lines(sections.files_so_far(result), f"diffs: {call_of('diff', result.session)}")


def _recent_events(result: Result) -> str | None:
    if not result.recent or result.summary or result.question:
        return None
    events = result.recent[-_RECENT_EVENTS:]
    rows = [f"> {event.seq}  {event.kind}  {short_line(event.text, 120)}" for event in events]
    return lines(f"recent ({AGENTS_WORDS}):", *rows)


def _closing_hints(result: Result) -> str:
    return lines(sections.apply_hint(result), sections.next_step(result))


def completion(result: Result, patch: str) -> str:
    """Report an ended run. Its diffs get the space that the other sections leave."""
    opening = paragraphs(
        lines(
            sections.state(result),
            f"session: {result.session} · elapsed: {sections.seconds(result.elapsed_s)} · repo: {result.repo}",
            sections.since_prompt(result),
        ),
        sections.error(result, f"run {result.status}"),
        sections.remarks(result),
    )
    files = sections.files_changed(result)
    ending = _closing_hints(result)
    body = paragraphs(opening, sections.summary(result, opening + files + ending), files)
    bytes_left = text.BODY_BYTES - text.size(body + ending)
    return paragraphs(body, sections.diffs(result, patch, bytes_left), ending)


def digest(notice: Notice, events: Sequence[Event]) -> str:
    """Report a live run's progress since the last digest."""
    result = notice.result
    new_events = notice["next_seq"] - notice["first_seq"]
    if new_events:
        upcoming = f"next update in {duration(notice['interval_s'])}"
        news = lines(
            f"new events since last update ({new_events}; {AGENTS_WORDS}):",
            *(f"> {sections.event_row(event)}" for event in events),
            f"all of them: {call_of('events', result.session, offset=notice.first_seq)}",
        )
    else:
        upcoming = "next update when something changes"
        news = "no new events since last update."
    return paragraphs(
        lines(
            f"cursor session {result.session!r} — progress update {notice.number}",
            f"{sections.state(result)} · {sections.times(result)} · {upcoming}",
            sections.plan(result),
            sections.files_so_far(result),
            sections.waiting(result),
        ),
        news,
        "The run goes on, and its result will follow. Nothing is needed from you.",
    )


def stopped(result: Result, *, was_live: bool) -> str:
    """Report what `cursor_stop` did, and the work that the run leaves."""
    if result.status in states.LIVE:
        return f"cancel signalled, but {result.session!r} has not been seen to stop.\n{sections.next_step(result)}"
    if not result.run:
        how = "never started — nothing to stop"
    elif was_live and result.status == states.CANCELLED:
        how = f"stopped after {sections.seconds(result.elapsed_s)}"
    else:
        how = f"already finished ({sections.seconds(result.elapsed_s)} run) — nothing to stop"
    work = "unknown" if result.files is None else "none"
    if result.files:
        listed = sections.file_list(result.files)
        diff = call_of("diff", result.session)
        work = f"{count(len(result.files), 'file')} — {listed} — {diff}"
    return lines(
        sections.state(result),
        f"session: {result.session} · {how}",
        f"partial work: {work}",
        sections.worktree(result),
        sections.next_step(result),
    )
