"""The methods for subscriptions and notices."""

import os
from typing import Annotated

from msgspec import Meta

from outrider.core import replies
from outrider.core.options import Seconds
from outrider.daemon.app import Daemon, RequestContext
from outrider.daemon.services.notifier import MARKER, PEOPLE, Notifier, command_for
from outrider.host.files import write_whole
from outrider.sessions import notice_delivery
from outrider.sessions.store import outbox

DEFAULT_INTERVAL_S = 180

NoticeLimit = Annotated[int, Meta(ge=1, le=200)]


async def subscribe(
    context: RequestContext, session: str | None, caller: str, interval_s: Seconds | None, digests: bool
) -> replies.Subscription:
    """Subscribe the caller to one session, or with none, to all. An interval of 0 removes the subscription."""
    store = context.supervisor.store
    title = None
    session_number = outbox.EVERY_SESSION
    if session is not None:
        found, _ = context.find(session)
        title = found.title
        session_number = found.number
    if interval_s == 0:
        outbox.unsubscribe(store, session_number, caller)
        return replies.Subscription(session=title, subscribed=False, interval_s=None)
    if caller.startswith(PEOPLE):
        _start_notifier(context.daemon, caller.removeprefix(PEOPLE))
    wanted_s = (interval_s or DEFAULT_INTERVAL_S) if digests else None
    stored_s = outbox.subscribe(store, session_number, caller, wanted_s, keep=digests and interval_s is None)
    return replies.Subscription(session=title, subscribed=True, interval_s=stored_s)


def _start_notifier(daemon: Daemon, name: str) -> None:
    """Have this daemon and later ones deliver notices to people. An unknown way to notify is refused first."""
    command_for(daemon.home, name)
    write_whole(os.path.join(daemon.home.state, MARKER), b"")
    daemon.service(Notifier)


async def list_notices(
    context: RequestContext,
    callers: list[str],
    prefixes: list[str],
    held: set[str],
    endings_only: bool,
    limit: NoticeLimit,
    wait_s: Seconds,
) -> list[replies.Notice]:
    """List what those callers have not acknowledged, apart from the ids `held`. Wait up to `wait_s` for one."""
    whose = notice_delivery.caller_ranges(callers, prefixes)
    notices = await notice_delivery.collect(
        context.supervisor, whose, held=held, endings_only=endings_only, limit=limit, wait_s=wait_s
    )
    return await notice_delivery.with_results(context.supervisor, notices)


async def acknowledge(context: RequestContext, ids: list[str]) -> None:
    outbox.acknowledge(context.supervisor.store, ids)


async def mark_seen(context: RequestContext, run: str, caller: str, question: str | None) -> None:
    """Acknowledge that question, or else the run's end, which the caller has learnt of by asking."""
    supervisor = context.supervisor
    topic = outbox.ENDED
    if question:
        live = supervisor.live.get(run)
        if not (live and live.question and live.question.id == question):
            return
        # Posted now, so that it can be acknowledged, and is not posted later.
        notice_delivery.post_question(supervisor, live, caller)
        topic = outbox.QUESTION
    stored_run = supervisor.store.run(run)
    if stored_run is None:
        return
    if ids := outbox.of_run(supervisor.store, caller, stored_run, topic):
        outbox.acknowledge(supervisor.store, ids)


async def list_reminders(
    context: RequestContext, caller: str, limit: NoticeLimit, run: str | None, question: str | None
) -> list[replies.Reminder]:
    """Do `mark_seen`, and list the endings that the caller has not read.

    Most tool calls end with this, so it is one request and builds no result.
    """
    if run:
        await mark_seen(context, run, caller, question)
    store = context.supervisor.store
    notices = await notice_delivery.collect(
        context.supervisor, notice_delivery.caller_ranges([caller], []), endings_only=True, limit=limit
    )
    reminders = []
    for notice in notices:
        ended = store.run(notice.run)
        session = store.session_by_number(ended.session) if ended else None
        if ended and session:
            reminders.append(replies.Reminder(session=session.title, run=ended.id, status=ended.status))
    # The ending of a run that a later one has followed is mentioned only this once.
    if outdated := [notice.id for notice in notices if not notice.latest]:
        outbox.acknowledge(store, outdated)
    return reminders
