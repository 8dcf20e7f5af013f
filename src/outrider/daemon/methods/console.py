"""The methods that only the console uses. None of them changes a run, or waits for git or Cursor."""

import asyncio
from contextlib import closing
from typing import Annotated

import msgspec
from msgspec import Meta

from outrider.core import limits, replies
from outrider.core.options import Seconds
from outrider.daemon.app import RequestContext
from outrider.daemon.methods.parameters import Days, Limit, Offset
from outrider.daemon.methods.queries import event_range
from outrider.sessions.results import result_of
from outrider.sessions.store.database import SessionFilter, Store
from outrider.sessions.store.eventlog import Row
from outrider.sessions.store.rows import SessionRow
from outrider.sessions.store.usage import breakdowns
from outrider.sessions.supervisor import Supervisor

_MAX_SESSIONS = 2000
_MAX_REPOS = 200


async def wait_for_change(context: RequestContext, timeout_s: Seconds) -> None:
    """Return when any run begins, asks or ends."""
    await context.supervisor.wait_for_change(None, timeout_s)


async def list_sessions(
    context: RequestContext,
    limit: Annotated[int, Meta(ge=1, le=_MAX_SESSIONS)],
    text: str,
    runtime: str | None,
    repo: str | None,
) -> replies.Sidebar:
    """List the sessions whose titles hold `text`: the last used, and every live one however old."""
    supervisor = context.supervisor
    wanted = SessionFilter(title_contains=text, runtime=runtime, repo=repo)
    # A pipeline's ended stages are reached through its trace.
    hidden_folder = None if text else context.daemon.home.pipeline
    recent = supervisor.store.recent_sessions(wanted._replace(repo_outside=hidden_folder), 0, limit + 1)
    live_numbers = [live.run.session for live in supervisor.live.values()]
    live = supervisor.store.recent_sessions(wanted._replace(numbers=live_numbers), 0, _MAX_SESSIONS)
    by_uid = {session.uid: session for session in live + recent[:limit]}
    return replies.Sidebar(
        sessions=[_sidebar_session(supervisor, session) for session in by_uid.values()],
        more=len(recent) > limit,
    )


def _sidebar_session(supervisor: Supervisor, session: SessionRow) -> replies.SidebarSession:
    result = result_of(supervisor, session, None)
    return replies.SidebarSession(
        id=result.id,
        session=result.session,
        status=result.status,
        runtime=result.runtime,
        repo=result.repo,
        run=result.run,
        conversation=result.conversation,
        question=result.question,
        waiting=result.waiting,
        error=result.error,
        checks=result.checks,
        files=result.files,
        pr_url=result.pr_url,
        stopping=result.stopping,
        open_calls=result.open_calls,
        updated=supervisor.store.last_used(session.number),
        unapplied=_has_unapplied_work(supervisor.store, session, result),
    )


async def get_session(context: RequestContext, session: str) -> replies.SessionPage:
    """Return a result, and what there is to apply, to unapply and to undo beyond its run."""
    store = context.supervisor.store
    found, named_run = context.find(session)
    result = result_of(context.supervisor, found, named_run)
    undoable = [run for run in store.runs_of(found.number) if run.start_snapshot and run.options.writes_here]
    shown = named_run or store.shown_run(found.number)
    others = [run for run in undoable if shown and run.id != shown.id]
    return replies.SessionPage(
        **result,
        updated=store.last_used(found.number),
        unapplied=_has_unapplied_work(store, found, result),
        applied=bool(found.applies),
        any_ignored=any(run.ignored_files for run in undoable),
        other_runs_changed=any(run.files or run.ignored_files for run in others),
        all_undone=all(run.id in found.undone for run in undoable),
    )


async def list_repos(context: RequestContext) -> list[str]:
    """List the repositories that have sessions, the last used first."""
    return context.supervisor.store.recent_repos(outside=context.daemon.home.pipeline, limit=_MAX_REPOS)


async def add_up_usage(context: RequestContext, days: Days) -> replies.UsageBreakdowns:
    since, _ = days[0]
    return await asyncio.to_thread(breakdowns, context.supervisor.store.path, since, days)


async def find_delegated(context: RequestContext, conversations: list[str]) -> list[str]:
    """Return those of Cursor's conversations that are sessions."""
    return context.supervisor.store.conversations(among=conversations)


async def read_earlier_events(
    context: RequestContext, session: str, before: Offset | None, limit: Limit
) -> replies.EventRange:
    """Read the page that ends just before that seq, however the log has grown since the caller saw it."""
    log = context.supervisor.store.events
    found, _ = context.find(session)
    later_events = 0 if before is None else max(log.count(found.number) - before, 0)
    page = log.page(found.number, -1 - later_events, min(limit, limits.PAGE_EVENTS), None, whole=True)
    return event_range(page)


def _has_unapplied_work(store: Store, session: SessionRow, result: replies.Result) -> bool:
    """Say whether Apply has anything to bring, as far as the store can tell. It need not be the last run's work."""
    if not (session.worktree or result.branch):
        return False
    changing_runs = {run.id for run in store.runs_of(session.number) if run.files}
    if not (session.has_applied and changing_runs):
        return bool(changing_runs.difference(session.undone))
    # Each ending, undo and redo since the last apply puts a run's change in or takes it out.
    toggled_runs: set[str] = set()
    with closing(store.events.rows(session.number, 0, None, "lifecycle", forward=False)) as rows:
        for row in map(Row._make, rows):
            event = msgspec.json.decode(row.body)["event"]
            if event == "unapplied":
                return True
            if event == "applied":
                break
            if event in ("ended", "undone", "redone"):
                toggled_runs ^= {row.run}
    return bool(toggled_runs & changing_runs)
