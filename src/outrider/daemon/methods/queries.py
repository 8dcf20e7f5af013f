"""Looking at work. Nothing here changes a run."""

import asyncio
import time
from contextlib import suppress
from typing import Annotated

from msgspec import Meta, structs

from outrider.core import limits, states
from outrider.core.capabilities import RUNTIME_NAMES
from outrider.core.options import Seconds, choice
from outrider.daemon.app import RequestContext
from outrider.host.git.threads import in_thread
from outrider.sessions import moved_repository, results
from outrider.sessions.changes import diffs
from outrider.sessions.lookup import find_place
from outrider.sessions.store.database import SessionFilter
from outrider.sessions.store.eventlog import Page

Offset = Annotated[int, Meta(ge=-(2**40), le=2**40)]
Limit = Annotated[int, Meta(ge=1)]


async def status(call: RequestContext, session: str) -> object:
    return await results.fresh_report(call.supervisor, *await call.catch_up(session))


async def wait(call: RequestContext, session: str, timeout_s: Seconds | None) -> object:
    """Wait for the run that is named, or else for all of the session's."""
    found, run = call.find(session)
    with suppress(TimeoutError):
        async with asyncio.timeout(timeout_s):
            while queue := [
                live for live in call.supervisor.queue(found) if run is None or live.run.id == run.id
            ]:
                await queue[0].ended.wait()
    return await results.fresh_report(call.supervisor, call.find(found.uid)[0], run)


async def events(
    call: RequestContext,
    session: str,
    offset: Offset,
    limit: Limit,
    kind: str | None = None,
    whole: bool = False,
    of_run: bool = False,
    wait_s: Seconds = 0,
    waiting: str | None = None,
    frames: bool = False,
) -> object:
    """One page. With `wait_s`, hold an empty one back until there are events, or `waiting` is out of date."""
    supervisor, kind = call.supervisor, choice("kind", kind, states.KINDS)
    found, run = call.find(session)
    run = run if of_run else None
    deadline = time.monotonic() + wait_s
    while True:
        lives = [live for live in supervisor.queue(found) if run is None or live.run.id == run.id]
        run = lives[0].run if run and lives else run
        if run and lives and run.first_seq is None:
            page = Page([], 0, 0, offset, None)
        else:
            offset = max(offset, run.first_seq or 0) if run and offset >= 0 else offset
            most = min(limit, limits.PAGE_EVENTS)
            page = supervisor.store.events.page(
                found.number, offset, most, kind, run.number if run else None, whole=whole
            )
        raw = supervisor.frames.get(run.id) if run and frames else None
        reason = results.waiting(supervisor, found, run)
        left_s = deadline - time.monotonic()
        if page.events or raw or not lives or reason != waiting or left_s <= 0:
            extra: dict[str, object] = {
                "live": bool(lives),
                "waiting": reason,
                "frames": raw.take() if raw else [],
            }
            extra["question"] = lives[0].question if lives else None
            return structs.asdict(page) | extra
        offset = page.next
        await supervisor.wait_for_change(found, left_s)


async def diff(call: RequestContext, session: str, whole: bool = False, cwd: str | None = None) -> object:
    """A patch is bytes; here each is the character of that number."""
    store = call.supervisor.store
    found, run = call.find(session)
    found = await moved_repository.followed_if_gone(call.intake, call.supervisor, found, cwd)
    shown = None if whole else run or store.shown_run(found.number)
    files, patch, notes = await diffs.diff(call.daemon.home, store, found, shown)
    return {"files": files, "patch": patch.decode("latin-1"), "notes": notes}


async def sessions(
    call: RequestContext,
    cwd: str,
    offset: Annotated[int, Meta(ge=0, le=2**40)],
    limit: Limit,
    status: str | None = None,
    runtime: str | None = None,
    repo: str | None = None,
    since: float | None = None,
    caller: str | None = None,
) -> object:
    """Newest first."""
    wanted = SessionFilter(
        status=choice("status", status, states.STATUSES),
        runtime=choice("runtime", runtime, RUNTIME_NAMES),
        updated_since=since,
        caller=caller,
    )
    if repo:
        place, _ = await in_thread(find_place, repo, cwd, gone_ok=True)
        wanted = wanted._replace(repo=place.repo)
    found = call.supervisor.store.recent_sessions(wanted, offset, min(limit, limits.PAGE_SESSIONS))
    return [results.report(call.supervisor, session, None) for session in found]
