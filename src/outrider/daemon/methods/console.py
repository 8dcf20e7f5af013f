"""What the console reads beyond the public API. Nothing here changes a run, or waits for git or Cursor."""

import asyncio
from contextlib import closing
from typing import Annotated

import msgspec
from msgspec import Meta

from outrider.core import limits
from outrider.core.options import Seconds
from outrider.daemon.app import RequestContext
from outrider.daemon.methods.queries import Limit
from outrider.sessions import results
from outrider.sessions.store.database import SessionFilter, Store
from outrider.sessions.store.eventlog import Row
from outrider.sessions.store.rows import RunRow, SessionRow
from outrider.sessions.store.usage import breakdowns
from outrider.sessions.supervisor import Supervisor

_LISTED = (
    *("id", "session", "status", "runtime", "repo", "run", "conversation", "question", "waiting", "error"),
    *("checks", "files", "pr_url", "stopping", "open_calls", "updated", "unapplied"),
)


async def news(call: RequestContext, timeout_s: Seconds) -> None:
    """Return when any run begins, asks or ends."""
    await call.supervisor.wait_for_change(None, timeout_s)


async def sessions(
    call: RequestContext,
    limit: Annotated[int, Meta(ge=1, le=2000)],
    text: str,
    runtime: str | None,
    repo: str | None,
) -> object:
    """The last used, and every live one however old, whose titles hold `text`."""
    store = call.supervisor.store
    wanted = SessionFilter(title_contains=text, runtime=runtime, repo=repo)
    # A pipeline's ended stages are reached through its trace.
    hidden_folder = None if text else call.daemon.home.pipeline
    recent = store.recent_sessions(wanted._replace(repo_outside=hidden_folder), 0, limit + 1)
    live_numbers = [live.run.session for live in call.supervisor.live.values()]
    live = store.recent_sessions(wanted._replace(numbers=live_numbers), 0, 2000)
    found = (
        _report(call.supervisor, each, None) for each in {s.uid: s for s in live + recent[:limit]}.values()
    )
    return {
        "sessions": [{name: each[name] for name in _LISTED} for each in found],
        "more": len(recent) > limit,
    }


async def session(call: RequestContext, session: str) -> object:
    found, run = call.find(session)
    return _report(call.supervisor, found, run) | _moves(call.supervisor.store, found, run)


async def repos(call: RequestContext) -> object:
    return call.supervisor.store.recent_repos(outside=call.daemon.home.pipeline, limit=200)


async def usage(call: RequestContext, days: Annotated[list[tuple[float, str]], Meta(min_length=1)]) -> object:
    return await asyncio.to_thread(breakdowns, call.supervisor.store.path, days[0][0], days)


async def delegated(call: RequestContext, conversations: list[str]) -> object:
    """Those of Cursor's conversations that are sessions."""
    return call.supervisor.store.conversations(among=conversations)


async def earlier(
    call: RequestContext, session: str, before: Annotated[int, Meta(ge=0, le=2**40)] | None, limit: Limit
) -> object:
    """The page that ends just before that seq, however the log has grown since it was seen."""
    log, number = call.supervisor.store.events, call.find(session)[0].number
    offset = -1 if before is None else min(before - log.count(number), 0) - 1
    return log.page(number, offset, min(limit, limits.PAGE_EVENTS), None, whole=True)


def _report(supervisor: Supervisor, session: SessionRow, run: RunRow | None) -> results.Report:
    report, store = results.report(supervisor, session, run), supervisor.store
    updated = store.last_used(session.number)
    unapplied = bool(session.worktree or report["branch"]) and _unapplied(store, session)
    return report | {"updated": updated, "unapplied": unapplied}


def _moves(store: Store, session: SessionRow, named: RunRow | None) -> dict[str, bool]:
    """What there is to unapply, to apply and to undo, beyond the run that is shown."""
    runs = [run for run in store.runs_of(session.number) if run.start_snapshot and run.options.writes_here]
    shown = named or store.shown_run(session.number)
    others = [run for run in runs if shown and run.id != shown.id]
    return {
        "applied": bool(session.applies),
        "any_ignored": any(run.ignored_files for run in runs),
        "other_runs_changed": any(run.files or run.ignored_files for run in others),
        "all_undone": all(run.id in session.undone for run in runs),
    }


def _unapplied(store: Store, session: SessionRow) -> bool:
    """Whether Apply has anything to bring, as far as the store can say. It need not be the last run's work."""
    changed = {run.id for run in store.runs_of(session.number) if run.files}
    if not (session.has_applied and changed):
        return bool(changed.difference(session.undone))
    # Each ending, undo and redo since the last apply puts a change in or takes it out.
    moved: set[str] = set()
    with closing(store.events.rows(session.number, 0, None, "lifecycle", forward=False)) as rows:
        for row in map(Row._make, rows):
            event = msgspec.json.decode(row.body)["event"]
            if event == "unapplied":
                return True
            if event == "applied":
                break
            if event in ("ended", "undone", "redone"):
                moved ^= {row.run}
    return bool(moved & changed)
