"""A run as a model reads it. The layouts are ghost_cursor's, so that prompts written for it keep working."""

from collections.abc import Sequence

from outrider.core import states
from outrider.core.replies import Event, Notice, Result
from outrider.core.wording import count, duration, one_line
from outrider.frontends.tools.replies import sections, text
from outrider.frontends.tools.replies.text import THEIRS, call_of, line, lines, paragraphs


def status(result: Result) -> str:
    place = (f"runtime: {result.runtime}", result.worker and f"worker: {result.worker}", result.url)
    recent = [f"> {each.seq}  {each.kind}  {line(each.text, 120)}" for each in result.recent[-5:]]
    before = paragraphs(
        lines(
            sections.state(result),
            f"session: {result.session} · {sections.times(result)}",
            " · ".join(filter(None, place)),
            f"events: {result.events} total",
            sections.since_prompt(result),
        ),
        lines(
            result.task and f"working on: {one_line(result.task, 100)}",
            sections.plan(result),
            sections.waiting(result),
        ),
        sections.question(result),
    )
    after = paragraphs(
        sections.error(result, "error"),
        lines(sections.files_so_far(result), f"diffs: {call_of('diff', result.session)}")
        if result.files
        else None,
        sections.remarks(result),
        lines(f"recent ({THEIRS}):", *recent) if recent and not (result.summary or result.question) else None,
        lines(sections.bringing_in(result), sections.next_step(result)),
    )
    return paragraphs(before, sections.summary(result, before + after), after)


def completion(result: Result, patch: str) -> str:
    opening = paragraphs(
        lines(
            sections.state(result),
            f"session: {result.session} · elapsed: {sections.seconds(result.elapsed_s)} · repo: {result.repo}",
            sections.since_prompt(result),
        ),
        sections.error(result, f"run {result.status}"),
        sections.remarks(result),
    )
    files, ending = (
        sections.files_changed(result),
        lines(sections.bringing_in(result), sections.next_step(result)),
    )
    body = paragraphs(opening, sections.summary(result, opening + files + ending), files)
    return paragraphs(body, sections.diffs(result, patch, text.BODY_BYTES - text.size(body + ending)), ending)


def digest(notice: Notice, events: Sequence[Event]) -> str:
    result, new = notice.result, notice["next_seq"] - notice["first_seq"]
    if new:
        upcoming = f"next update in {duration(notice['interval_s'])}"
        news = lines(
            f"new events since last update ({new}; {THEIRS}):",
            *(f"> {sections.row(event, 160)}" for event in events),
            f"all of them: {call_of('events', result.session, offset=notice.first_seq)}",
        )
    else:
        upcoming, news = "next update when something changes", "no new events since last update."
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
        listed, diff = sections.file_list(result.files), call_of("diff", result.session)
        work = f"{count(len(result.files), 'file')} — {listed} — {diff}"
    return lines(
        sections.state(result),
        f"session: {result.session} · {how}",
        f"partial work: {work}",
        sections.worktree(result),
        sections.next_step(result),
    )
