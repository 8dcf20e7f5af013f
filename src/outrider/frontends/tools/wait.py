"""Implements `cursor_wait`. Cancelling it, at any point, leaves every run going."""

import asyncio
import time
from collections.abc import Sequence

from outrider.client.aio import AsyncRun
from outrider.client.keywords import EventKind
from outrider.core import states
from outrider.core.errors import UsageError
from outrider.core.replies import Result
from outrider.frontends.tools import race, reports
from outrider.frontends.tools.replies import layouts, sections
from outrider.frontends.tools.replies.text import BODY_BYTES, call_of, lines, listing, paragraphs
from outrider.frontends.tools.tool import ToolCaller, ToolReply

WAIT_S = 50
_MAX_SESSIONS = 100
_CATCH_UP_EVENTS = 2000
_GATHER_S = 0.1  # A pause in which a live run's events gather, so that they are shown together.


async def wait(
    caller: ToolCaller,
    session: str | None = None,
    sessions: Sequence[str] = (),
    timeout_s: float = WAIT_S,
    compare: bool = False,
) -> ToolReply:
    """Wait for the first of the named sessions, or of all the caller's. With `compare`, wait for them all."""
    names = list(dict.fromkeys([session, *sessions] if session else sessions))
    if len(names) > _MAX_SESSIONS:
        raise UsageError(
            f"A wait takes at most {_MAX_SESSIONS} sessions.", "Name none, to wait for all yours."
        )
    if compare:
        return await _wait_for_all(caller, names, timeout_s)
    if len(names) == 1:
        (name,) = names
        result = await caller.session(name).status()
        return await _wait_for_first(caller, {name: result}, timeout_s)
    results = await (_results_of(caller, names) if names else _live_results(caller))
    # An ending that was read already must not answer again, or a loop over several would never move on.
    for notice in await caller.client.notices(endings_only=True, limit=_MAX_SESSIONS):
        if notice.latest and (not names or notice.result.id in results):
            return await reply_for(caller, notice.result)
    if live := {name: result for name, result in results.items() if result.status in states.LIVE}:
        return await _wait_for_first(caller, live, timeout_s)
    ended = listing([sections.one_line_status(result) for result in results.values()], BODY_BYTES)
    return ToolReply(
        lines("nothing is running, and no result is unread.", ended, f"sessions: {call_of('list')}")
    )


async def reply_for(caller: ToolCaller, result: Result) -> ToolReply:
    return ToolReply(await reports.of_result(caller, result), reported=result)


def has_ended_or_asks(result: Result) -> bool:
    return bool(result.question) or result.status not in states.LIVE


async def _results_of(caller: ToolCaller, names: list[str]) -> dict[str, Result]:
    results = await asyncio.gather(*(caller.session(name).status() for name in names))
    return {result.id: result for result in results}


async def _live_results(caller: ToolCaller) -> dict[str, Result]:
    """Return the results of the caller's own live sessions, by id."""
    client = caller.client
    results = {}
    for status in states.LIVE:
        for result in await client.list(caller=client.pool.caller, status=status, limit=None):
            results[result.id] = result
    return results


async def _wait_for_first(caller: ToolCaller, results: dict[str, Result], timeout_s: float) -> ToolReply:
    if ready := next(filter(has_ended_or_asks, results.values()), None):
        await _show_missed_events(caller, ready)
        return await reply_for(caller, ready)
    if ready := await _watch_all(caller, results, timeout_s):
        return await reply_for(caller, ready)
    latest = await asyncio.gather(*(caller.session(name).status() for name in results))
    if ready := next(filter(has_ended_or_asks, latest), None):
        return await reply_for(caller, ready)
    if len(latest) == 1:
        return ToolReply(
            paragraphs(f"still going after {timeout_s:g}s of waiting.", layouts.status(latest[0]))
        )
    listed = listing([sections.one_line_status(result) for result in latest], BODY_BYTES)
    return ToolReply(
        lines(f"all still going after {timeout_s:g}s.", listed, "wait again with the same call.")
    )


async def _wait_for_all(caller: ToolCaller, names: list[str], timeout_s: float) -> ToolReply:
    """Reply with the standings, once all have ended, or one asks, or the time is up."""
    if not names:
        raise UsageError("compare needs sessions.", "Give their titles or run ids.")
    deadline = time.monotonic() + timeout_s
    while True:
        table = await caller.client.standings(names, 0)
        live = {result["run"]: result for result in table.runs if result.status in states.LIVE}
        left_s = deadline - time.monotonic()
        if not live or left_s <= 0 or any(result.question for result in live.values()):
            break
        await _watch_all(caller, live, left_s)
    for result in table.runs:
        if result.run and not live:
            await caller.client.mark_seen(result)
    return ToolReply(race.standings(table))


async def _watch_all(caller: ToolCaller, results: dict[str, Result], timeout_s: float) -> Result | None:
    """Return the first result that has ended or asks, or None if the time runs out."""
    watches = [asyncio.create_task(_watch(caller, name, result)) for name, result in results.items()]
    try:
        done, _ = await asyncio.wait(watches, timeout=timeout_s, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for watch in watches:
            watch.cancel()
        await asyncio.gather(*watches, return_exceptions=True)
    return done.pop().result() if done else None


async def _watch(caller: ToolCaller, name: str, result: Result) -> Result:
    """Wait until the session, or the run if `name` is a run's id, has ended or asks."""
    # The daemon narrows a run's pages to that run only when `name` is its id.
    handle = AsyncRun(caller.client.pool, name)
    while not has_ended_or_asks(result):
        start = _first_unshown_seq(caller, result) if caller.progress else result.events
        kind: EventKind | None = None if caller.progress else "lifecycle"
        async for page in handle.pages(start, follow=True, kind=kind, whole=True):
            if caller.progress and page.events:
                caller.progress_seq[result.id] = page.next
                await caller.progress(result, page.events)
                caught_up = page.live and page.next >= page.total
                await asyncio.sleep(_GATHER_S if caught_up else 0)
            if page.question:
                break
        result = await handle.status()
    return result


async def _show_missed_events(caller: ToolCaller, result: Result) -> None:
    """Show a run's events as progress, since a short run may be over before the wait begins."""
    if caller.progress and result.run:
        page = await caller.session(result.id).page(
            _first_unshown_seq(caller, result), _CATCH_UP_EVENTS, whole=True
        )
        caller.progress_seq[result.id] = page.next
        await caller.progress(result, [event for event in page.events if event.run == result.run])


def _first_unshown_seq(caller: ToolCaller, result: Result) -> int:
    first = result.events if result.first_seq is None else result.first_seq
    return int(max(caller.progress_seq.get(result.id, 0), first, result.events - _CATCH_UP_EVENTS))
