"""The methods that look at sessions: status, wait, events, diff and list. None of them changes a run."""

import asyncio
import time
from contextlib import suppress
from typing import cast

from outrider.core import limits, replies, states
from outrider.core.capabilities import RUNTIME_NAMES
from outrider.core.next_steps import advice_in
from outrider.core.options import Seconds, choice
from outrider.daemon.app import RequestContext
from outrider.daemon.methods.parameters import Limit, Offset, SignedOffset, resolve_repo
from outrider.sessions import moved_repository, results
from outrider.sessions.changes import diffs
from outrider.sessions.run.live import LiveRun
from outrider.sessions.store import eventlog
from outrider.sessions.store.database import SessionFilter
from outrider.sessions.store.rows import RunRow, SessionRow
from outrider.sessions.supervisor import Supervisor


async def get_status(context: RequestContext, session: str) -> replies.Result:
    found, run = await context.catch_up(session)
    return await results.fresh_result_of(context.supervisor, found, run)


async def wait(context: RequestContext, session: str, timeout_s: Seconds | None) -> replies.Result:
    """Wait for the run that is named, or else for all of the session's runs."""
    found, run = context.find(session)
    with suppress(TimeoutError):
        async with asyncio.timeout(timeout_s):
            while live_runs := live_runs_of(context.supervisor, found, run):
                await live_runs[0].ended.wait()
    found, _ = context.find(found.uid)
    return await results.fresh_result_of(context.supervisor, found, run)


async def read_events(
    context: RequestContext,
    session: str,
    offset: SignedOffset,
    limit: Limit,
    kind: str | None = None,
    whole: bool = False,
    of_run: bool = False,
    wait_s: Seconds = 0,
    waiting: str | None = None,
    frames: bool = False,
) -> replies.Page:
    """Read one page. With `of_run`, and a run's id as `session`, it has only that run's events.

    With `wait_s`, an empty page is held back until there are events, or the caller's `waiting` is out of date.
    """
    supervisor = context.supervisor
    kind = choice("kind", kind, states.KINDS)
    limit = min(limit, limits.PAGE_EVENTS)
    found, named_run = context.find(session)
    run = named_run if of_run else None
    deadline = time.monotonic() + wait_s
    while True:
        live_runs = live_runs_of(supervisor, found, run)
        if run and live_runs:
            run = live_runs[0].run
        if run is None:
            page = supervisor.store.events.page(found.number, offset, limit, kind, whole=whole)
        elif live_runs and run.first_seq is None:  # Its turn has not come.
            page = eventlog.StoredPage(events=[], total=0, matching=0, next=offset, previous=None)
        else:
            if offset >= 0:
                offset = max(offset, run.first_seq or 0)
            page = supervisor.store.events.page(found.number, offset, limit, kind, run.number, whole=whole)
        new_frames = supervisor.frames.get(run.id) if run and frames else None
        now_waiting = results.waiting_for(supervisor, found, run)
        has_news = page.events or new_frames or now_waiting != waiting
        left_s = deadline - time.monotonic()
        if has_news or not live_runs or left_s <= 0:
            return replies.Page(
                **event_range(page),
                live=bool(live_runs),
                waiting=now_waiting,
                frames=new_frames.take() if new_frames else [],
                question=results.question_of(live_runs[0]) if live_runs else None,
            )
        offset = page.next
        await supervisor.wait_for_change(found, left_s)


async def get_diff(
    context: RequestContext, session: str, whole: bool = False, cwd: str | None = None
) -> replies.EncodedDiff:
    """Return the net change of one run, or with `whole`, of the session."""
    store = context.supervisor.store
    found, run = context.find(session)
    found = await moved_repository.followed_if_gone(context.intake, context.supervisor, found, cwd)
    if whole:
        run = None
    elif run is None:
        run = store.shown_run(found.number)
    diff = await diffs.diff(context.daemon.home, store, found, run)
    return replies.EncodedDiff(
        files=results.sent_as(replies.ChangedFile, diff.files),
        patch=diff.patch.decode("latin-1"),
        notes=[str(note) for note in diff.notes],
        advice=advice_in(diff.notes),
    )


async def list_sessions(
    context: RequestContext,
    cwd: str,
    offset: Offset,
    limit: Limit,
    status: str | None = None,
    runtime: str | None = None,
    repo: str | None = None,
    since: float | None = None,
    caller: str | None = None,
) -> list[replies.Result]:
    """List sessions, the last used first."""
    wanted = SessionFilter(
        status=choice("status", status, states.STATUSES),
        runtime=choice("runtime", runtime, RUNTIME_NAMES),
        repo=await resolve_repo(repo, cwd),
        updated_since=since,
        caller=caller,
    )
    sessions = context.supervisor.store.recent_sessions(wanted, offset, min(limit, limits.PAGE_SESSIONS))
    return [results.result_of(context.supervisor, session, None) for session in sessions]


def live_runs_of(supervisor: Supervisor, session: SessionRow, run: RunRow | None) -> list[LiveRun]:
    """List the session's live runs in their order, or only `run` if one is given."""
    return [live for live in supervisor.queue(session) if run is None or live.run.id == run.id]


def event_range(page: eventlog.StoredPage) -> replies.EventRange:
    """Make a reply of a page of the log. Its events are sent as the JSON that was stored, with no decoding."""
    return replies.EventRange(
        events=cast("list[replies.Event]", page.events),
        total=page.total,
        matching=page.matching,
        next=page.next,
        previous=page.previous,
    )
