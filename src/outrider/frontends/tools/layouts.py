"""A run as a model reads it. The layouts are ghost_cursor's, so that prompts written for it keep working."""

from collections.abc import Sequence

from outrider.client.records import Event, Record, Result
from outrider.core import states
from outrider.core.wording import count, duration, one_line
from outrider.frontends.tools import parts, text
from outrider.frontends.tools.text import THEIRS, call_of, line, lines, paragraphs


def status(result: Result) -> str:
    place = (f"runtime: {result.runtime}", result.worker and f"worker: {result.worker}", result.url)
    recent = [f"> {each.seq}  {each.kind}  {line(each.text, 120)}" for each in result.recent[-5:]]
    before = paragraphs(
        lines(
            parts.state(result),
            f"session: {result.session} · {parts.times(result)}",
            " · ".join(filter(None, place)),
            f"events: {result.events} total",
            parts.since_prompt(result),
        ),
        lines(
            result.task and f"working on: {one_line(result.task, 100)}",
            parts.plan(result),
            parts.waiting(result),
        ),
        parts.question(result),
    )
    after = paragraphs(
        parts.error(result, "error"),
        lines(parts.files_so_far(result), f"diffs: {call_of('diff', result.session)}")
        if result.files
        else None,
        parts.remarks(result),
        lines(f"recent ({THEIRS}):", *recent) if recent and not (result.summary or result.question) else None,
        lines(parts.bringing_in(result), parts.next_step(result)),
    )
    return paragraphs(before, parts.summary(result, before + after), after)


def completion(result: Result, patch: str) -> str:
    opening = paragraphs(
        lines(
            parts.state(result),
            f"session: {result.session} · elapsed: {parts.seconds(result.elapsed_s)} · repo: {result.repo}",
            parts.since_prompt(result),
        ),
        parts.error(result, f"run {result.status}"),
        parts.remarks(result),
    )
    files, ending = parts.files_changed(result), lines(parts.bringing_in(result), parts.next_step(result))
    body = paragraphs(opening, parts.summary(result, opening + files + ending), files)
    return paragraphs(body, parts.diffs(result, patch, text.BODY_BYTES - text.size(body + ending)), ending)


def digest(notice: Record, events: Sequence[Event]) -> str:
    result, new = notice.result, notice.next_seq - notice.first_seq
    if new:
        upcoming = f"next update in {duration(notice.interval_s)}"
        news = lines(
            f"new events since last update ({new}; {THEIRS}):",
            *(f"> {parts.row(event, 160)}" for event in events),
            f"all of them: {call_of('events', result.session, offset=notice.first_seq)}",
        )
    else:
        upcoming, news = "next update when something changes", "no new events since last update."
    return paragraphs(
        lines(
            f"cursor session {result.session!r} — progress update {notice.number}",
            f"{parts.state(result)} · {parts.times(result)} · {upcoming}",
            parts.plan(result),
            parts.files_so_far(result),
            parts.waiting(result),
        ),
        news,
        "The run goes on, and its result will follow. Nothing is needed from you.",
    )


def stopped(result: Result, *, was_live: bool) -> str:
    if result.status in states.LIVE:
        return (
            f"cancel signalled, but {result.session!r} has not been seen to stop.\n{parts.next_step(result)}"
        )
    if not result.run:
        how = "never started — nothing to stop"
    elif was_live and result.status == states.CANCELLED:
        how = f"stopped after {parts.seconds(result.elapsed_s)}"
    else:
        how = f"already finished ({parts.seconds(result.elapsed_s)} run) — nothing to stop"
    work = "unknown" if result.files is None else "none"
    if result.files:
        listed, diff = parts.file_list(result.files), call_of("diff", result.session)
        work = f"{count(len(result.files), 'file')} — {listed} — {diff}"
    return lines(
        parts.state(result),
        f"session: {result.session} · {how}",
        f"partial work: {work}",
        parts.worktree(result),
        parts.next_step(result),
    )
