"""Handing notices to those who ask. Digests are made on asking, so a host that was down finds no stale ones."""

import time
from collections.abc import Collection, Sequence
from itertools import islice

from outrider.core import replies
from outrider.sessions import results
from outrider.sessions.notices import outbox
from outrider.sessions.notices.outbox import DIGEST, ENDED, QUESTION, Detail, Notice, Span
from outrider.sessions.run.live import LiveRun
from outrider.sessions.supervisor import Supervisor

_LOOK_S = 1.0


def spans(callers: Sequence[str], prefixes: Sequence[str]) -> list[Span]:
    """Ranges that hold each of those names once."""
    starts = {
        start for start in prefixes if not any(start != each and start.startswith(each) for each in prefixes)
    }
    names = {name for name in callers if not name.startswith(tuple(starts))}
    return sorted([*((name, name) for name in names), *((start, f"{start}\U0010ffff") for start in starts)])


async def collect(
    supervisor: Supervisor,
    whose: Sequence[Span],
    *,
    held: Collection[str] = (),
    endings_only: bool = False,
    limit: int = 20,
    wait_s: float = 0,
) -> list[Notice]:
    """What those callers have not acknowledged, apart from the notices `held`. Waits for the first."""
    deadline = time.monotonic() + wait_s
    while True:
        if not endings_only:
            _post_news(supervisor, whose)
        pending = (
            notice
            for span in whose
            for notice in outbox.unheard(supervisor.store, span)
            if notice.id not in held
            and (notice.topic == ENDED or (not endings_only and _holds(supervisor, notice)))
        )
        found = list(islice(pending, limit))
        pending.close()
        left_s = deadline - time.monotonic()
        if found or left_s <= 0:
            return found
        await supervisor.wait_for_change(None, min(left_s, _LOOK_S) if supervisor.live else left_s)


async def shown(supervisor: Supervisor, notices: Sequence[Notice]) -> list[replies.Notice]:
    """Each with its run's result, bar any whose session is removed meanwhile."""
    return [told for notice in notices if (told := await _shown(supervisor, notice))]


async def _shown(supervisor: Supervisor, notice: Notice) -> replies.Notice | None:
    run = supervisor.store.run(notice.run)
    session = run and supervisor.store.session_by_number(run.session)
    if not session:
        return None
    kind = "quiet" if notice.detail.quiet else notice.topic
    result = await results.fresh_result_of(supervisor, session, run)
    reply = replies.Notice(id=notice.id, caller=notice.caller, kind=kind, latest=notice.latest, result=result)
    if notice.topic == DIGEST:
        for name in ("number", "first_seq", "next_seq", "interval_s"):
            reply[name] = getattr(notice.detail, name)
    return reply


def post_question(supervisor: Supervisor, live: LiveRun, caller: str) -> None:
    told = outbox.last(supervisor.store, caller, live.run, QUESTION)
    if live.question and (told is None or told[0].question != live.question.id):
        outbox.replace(supervisor.store, caller, live.run, QUESTION, Detail(question=live.question.id))


def _holds(supervisor: Supervisor, notice: Notice) -> bool:
    live = supervisor.live.get(notice.run)
    return live is not None and notice.detail.question == (live.question and live.question.id)


def _post_news(supervisor: Supervisor, whose: Sequence[Span]) -> None:
    for asking in [live for live in supervisor.live.values() if live.question]:
        for caller in outbox.audience(supervisor.store, asking.run):
            if any(first <= caller <= last for first, last in whose):
                post_question(supervisor, asking, caller)
    for span in whose if supervisor.live else ():
        for caller, run, interval_s, since in outbox.timers(supervisor.store, span):
            if (live := supervisor.live.get(run)) and not live.question:
                _post_digest(supervisor, live, caller, interval_s, since)


def _post_digest(supervisor: Supervisor, live: LiveRun, caller: str, interval_s: float, since: float) -> None:
    """When one is due and the last was heard: if something changed, or once if nothing did."""
    store, run, now = supervisor.store, live.run, time.time()
    before, heard = outbox.last(store, caller, run, DIGEST) or (Detail(next_seq=run.first_seq or 0), True)
    if not heard or now < max(before.made, since, run.started or now) + interval_s:
        return
    total = store.events.count(run.session)
    if total > before.next_seq or not before.quiet:
        detail = Detail(None, before.number + 1, now, before.next_seq, total, interval_s)
        outbox.replace(store, caller, run, DIGEST, detail)
