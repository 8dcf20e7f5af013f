"""Hands notices to those who ask. Digests are made on asking, so a host that was down finds no stale ones."""

import time
from collections.abc import Collection, Generator, Sequence
from contextlib import closing
from itertools import islice

from outrider.core import replies
from outrider.sessions import results
from outrider.sessions.run.live import LiveRun
from outrider.sessions.store import outbox
from outrider.sessions.store.outbox import DIGEST, ENDED, QUESTION, CallerRange, Detail, NoticeRow, Timer
from outrider.sessions.supervisor import Supervisor

_POLL_S = 1.0  # While runs are live, a digest can fall due with nothing else happening.
_LAST_CHARACTER = "\U0010ffff"


def caller_ranges(callers: Sequence[str], prefixes: Sequence[str]) -> list[CallerRange]:
    """Return ranges of names that hold, once each, those callers and all who start with one of the prefixes."""
    found = []
    for prefix in set(prefixes):
        others = tuple(other for other in prefixes if other != prefix)
        if not prefix.startswith(others):
            found.append((prefix, prefix + _LAST_CHARACTER))
    for caller in set(callers):
        if not caller.startswith(tuple(prefixes)):
            found.append((caller, caller))
    return sorted(found)


async def collect(
    supervisor: Supervisor,
    whose: Sequence[CallerRange],
    *,
    held: Collection[str] = (),
    endings_only: bool = False,
    limit: int = 20,
    wait_s: float = 0,
) -> list[NoticeRow]:
    """Return what those callers have not acknowledged, less the notices `held`. Wait `wait_s` for the first."""

    def pending() -> Generator[NoticeRow, None, None]:
        for callers in whose:
            for notice in outbox.unacknowledged(supervisor.store, callers):
                if notice.id in held:
                    continue
                if notice.topic == ENDED or (not endings_only and _is_still_true(supervisor, notice)):
                    yield notice

    deadline = time.monotonic() + wait_s
    while True:
        if not endings_only and supervisor.live:
            _post_questions(supervisor, whose)
            _post_digests(supervisor, whose)
        with closing(pending()) as notices:
            found = list(islice(notices, limit))
        left_s = deadline - time.monotonic()
        if found or left_s <= 0:
            return found
        await supervisor.wait_for_change(None, min(left_s, _POLL_S) if supervisor.live else left_s)


async def with_results(supervisor: Supervisor, notices: Sequence[NoticeRow]) -> list[replies.Notice]:
    """Return each notice with its run's result, less any whose session is removed meanwhile."""
    found = []
    for notice in notices:
        run = supervisor.store.run(notice.run)
        session = supervisor.store.session_by_number(run.session) if run else None
        if session is None:
            continue
        detail = notice.detail
        kind = "quiet" if detail.quiet else notice.topic
        result = await results.fresh_result_of(supervisor, session, run)
        reply = replies.Notice(
            id=notice.id, caller=notice.caller, kind=kind, latest=notice.latest, result=result
        )
        if notice.topic == DIGEST:
            reply["number"] = detail.number
            reply["first_seq"] = detail.first_seq
            reply["next_seq"] = detail.next_seq
            reply["interval_s"] = detail.interval_s
        found.append(reply)
    return found


def post_question(supervisor: Supervisor, live: LiveRun, caller: str) -> None:
    """Give the caller a notice of the run's open question, unless it has had one."""
    question = live.question
    if question is None:
        return
    last = outbox.last(supervisor.store, caller, live.run, QUESTION)
    if last is None or last.detail.question != question.id:
        outbox.replace(supervisor.store, caller, live.run, QUESTION, Detail(question=question.id))


def _is_still_true(supervisor: Supervisor, notice: NoticeRow) -> bool:
    """Whether the run is live, and asks the notice's question; or for a digest, asks none."""
    live = supervisor.live.get(notice.run)
    if live is None:
        return False
    open_question = live.question.id if live.question else None
    return notice.detail.question == open_question


def _post_questions(supervisor: Supervisor, whose: Sequence[CallerRange]) -> None:
    for live in supervisor.live.values():
        if live.question is None:
            continue
        for caller in outbox.audience(supervisor.store, live.run):
            if any(first <= caller <= last for first, last in whose):
                post_question(supervisor, live, caller)


def _post_digests(supervisor: Supervisor, whose: Sequence[CallerRange]) -> None:
    for callers in whose:
        for timer in outbox.timers(supervisor.store, callers):
            live = supervisor.live.get(timer.run)
            if live and not live.question:
                _post_digest_if_due(supervisor, live, timer)


def _post_digest_if_due(supervisor: Supervisor, live: LiveRun, timer: Timer) -> None:
    """Post a digest once the last was acknowledged and the interval has passed. A quiet run gets only one."""
    store = supervisor.store
    run = live.run
    last = outbox.last(store, timer.caller, run, DIGEST)
    if last and not last.is_acknowledged:
        return
    previous = last.detail if last else Detail(next_seq=run.first_seq or 0)
    now = time.time()
    if now < max(previous.made, timer.since, run.started or now) + timer.interval_s:
        return
    total = store.events.count(run.session)
    if total > previous.next_seq or not previous.quiet:
        detail = Detail(
            number=previous.number + 1,
            made=now,
            first_seq=previous.next_seq,
            next_seq=total,
            interval_s=timer.interval_s,
        )
        outbox.replace(store, timer.caller, run, DIGEST, detail)
