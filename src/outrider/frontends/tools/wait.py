"""`cursor_wait`. Cancelling it, at any point, leaves every run going."""

import asyncio
import time
from collections.abc import Sequence

from outrider.client.aio import AsyncRun
from outrider.client.keywords import EventKind
from outrider.core import states
from outrider.core.errors import UsageError
from outrider.core.replies import Result
from outrider.frontends.tools import race, read_tools
from outrider.frontends.tools.replies import layouts, sections
from outrider.frontends.tools.replies.text import BODY_BYTES, call_of, lines, listing, paragraphs
from outrider.frontends.tools.tool import Caller, Reply

WAIT_S = 50
_MOST_SESSIONS = 100
_CATCH_UP_EVENTS = 2000
_GATHER_S = 0.1


async def wait(
    caller: Caller,
    session: str | None = None,
    sessions: Sequence[str] = (),
    timeout_s: float = WAIT_S,
    compare: bool = False,
) -> Reply:
    names = list(dict.fromkeys([session, *sessions] if session else sessions))
    if len(names) > _MOST_SESSIONS:
        raise UsageError(
            f"A wait takes at most {_MOST_SESSIONS} sessions.", "Name none, to wait for all yours."
        )
    if compare:
        return await _compared(caller, names, timeout_s)
    if len(names) == 1:
        return await _first(caller, {names[0]: await caller.session(names[0]).status()}, timeout_s)
    results = await (_named(caller, names) if names else _own(caller))
    # An ending that was read already must not answer again, or a loop over several would never move on.
    for notice in await caller.client.notices(endings_only=True, limit=_MOST_SESSIONS):
        if notice.latest and (not names or notice.result.id in results):
            return await reply_for(caller, notice.result)
    if live := {name: result for name, result in results.items() if result.status in states.LIVE}:
        return await _first(caller, live, timeout_s)
    ended = listing([sections.brief(result) for result in results.values()], BODY_BYTES)
    return Reply(lines("nothing is running, and no result is unread.", ended, f"sessions: {call_of('list')}"))


async def reply_for(caller: Caller, result: Result) -> Reply:
    return Reply(await read_tools.outcome(caller, result), told=result)


def is_ripe(result: Result) -> bool:
    return bool(result.question) or result.status not in states.LIVE


async def _named(caller: Caller, names: list[str]) -> dict[str, Result]:
    results = await asyncio.gather(*(caller.session(name).status() for name in names))
    return {result.id: result for result in results}


async def _own(caller: Caller) -> dict[str, Result]:
    client = caller.client
    lists = [
        await client.list(caller=client.pool.caller, status=status, limit=None) for status in states.LIVE
    ]
    return {result.id: result for listed in lists for result in listed}


async def _first(caller: Caller, results: dict[str, Result], timeout_s: float) -> Reply:
    if ripe := next(filter(is_ripe, results.values()), None):
        await _catch_up(caller, ripe)
        return await reply_for(caller, ripe)
    if ripe := await _ripened(caller, results, timeout_s):
        return await reply_for(caller, ripe)
    now = await asyncio.gather(*(caller.session(name).status() for name in results))
    if ripe := next(filter(is_ripe, now), None):
        return await reply_for(caller, ripe)
    if len(now) == 1:
        return Reply(paragraphs(f"still going after {timeout_s:g}s of waiting.", layouts.status(now[0])))
    listed = listing([sections.brief(result) for result in now], BODY_BYTES)
    return Reply(lines(f"all still going after {timeout_s:g}s.", listed, "wait again with the same call."))


async def _compared(caller: Caller, names: list[str], timeout_s: float) -> Reply:
    """The standings, once all have ended, or one asks, or the time is up."""
    if not names:
        raise UsageError("compare needs sessions.", "Give their titles or run ids.")
    deadline = time.monotonic() + timeout_s
    while True:
        table = await caller.client.standings(names, 0)
        live = {result["run"]: result for result in table.runs if result.status in states.LIVE}
        left_s = deadline - time.monotonic()
        if not live or left_s <= 0 or any(result.question for result in live.values()):
            break
        await _ripened(caller, live, left_s)
    for result in table.runs:
        if result.run and not live:
            await caller.client.mark_seen(result)
    return Reply(race.standings(table))


async def _ripened(caller: Caller, results: dict[str, Result], timeout_s: float) -> Result | None:
    watches = [asyncio.create_task(_watch(caller, name, result)) for name, result in results.items()]
    try:
        done, _ = await asyncio.wait(watches, timeout=timeout_s, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for watch in watches:
            watch.cancel()
        await asyncio.gather(*watches, return_exceptions=True)
    return done.pop().result() if done else None


async def _watch(caller: Caller, name: str, result: Result) -> Result:
    """Until the session, or the run if `name` is one's id, has ended or asks."""
    # The daemon narrows a run's pages to that run only when `name` is its id.
    handle = AsyncRun(caller.client.pool, name)
    while not is_ripe(result):
        start = _unshown(caller, result) if caller.progress else result.events
        kind: EventKind | None = None if caller.progress else "lifecycle"
        async for page in handle.pages(start, follow=True, kind=kind, whole=True):
            if caller.progress and page.events:
                caller.shown[result.id] = page.next
                await caller.progress(result, page.events)
                await asyncio.sleep(_GATHER_S * (page.live and page.next >= page.total))
            if page.question:
                break
        result = await handle.status()
    return result


async def _catch_up(caller: Caller, result: Result) -> None:
    """A short run may be over before the wait begins."""
    if caller.progress and result.run:
        page = await caller.session(result.id).page(_unshown(caller, result), _CATCH_UP_EVENTS, whole=True)
        caller.shown[result.id] = page.next
        await caller.progress(result, [event for event in page.events if event.run == result.run])


def _unshown(caller: Caller, result: Result) -> int:
    first = result.events if result.first_seq is None else result.first_seq
    return int(max(caller.shown.get(result.id, 0), first, result.events - _CATCH_UP_EVENTS))
