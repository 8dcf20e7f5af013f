"""Subscriptions and notices, and taking over an agent that another tool began."""

import os
from typing import Annotated, Any

from msgspec import Meta

from outrider.core.capabilities import capabilities_of
from outrider.core.errors import Unsupported, UsageError
from outrider.core.options import Options, Seconds, convert
from outrider.core.runtime import Conversation
from outrider.daemon.app import RequestContext
from outrider.daemon.services.notifier import MARKER, PEOPLE, Notifier, command_for
from outrider.host.files import write_whole
from outrider.sessions.intake import NewSession
from outrider.sessions.notices import delivery, outbox
from outrider.sessions.results import report

DEFAULT_INTERVAL_S = 180


async def subscribe(
    call: RequestContext, session: str | None, caller: str, interval_s: Seconds | None, digests: bool
) -> object:
    """To one session, or with none, to all. An interval of 0 removes the caller's subscription."""
    store, home = call.supervisor.store, call.daemon.home
    found = None if session is None else call.find(session)[0]
    number, stored = found.number if found else outbox.EVERY_SESSION, None
    if interval_s == 0:
        outbox.unsubscribe(store, number, caller)
    else:
        if caller.startswith(PEOPLE):
            command_for(home, caller.removeprefix(PEOPLE))
            write_whole(os.path.join(home.state, MARKER), b"")
            call.daemon.part(Notifier)
        wanted = (interval_s or DEFAULT_INTERVAL_S) if digests else None
        stored = outbox.subscribe(store, number, caller, wanted, keep=digests and interval_s is None)
    return {"session": found and found.title, "subscribed": interval_s != 0, "interval_s": stored}


async def notices(
    call: RequestContext,
    callers: list[str],
    prefixes: list[str],
    held: set[str],
    endings_only: bool,
    limit: Annotated[int, Meta(ge=1, le=200)],
    wait_s: Seconds,
) -> object:
    supervisor, whose = call.supervisor, delivery.spans(callers, prefixes)
    found = await delivery.collect(
        supervisor, whose, held=held, endings_only=endings_only, limit=limit, wait_s=wait_s
    )
    return await delivery.shown(supervisor, found)


async def acknowledge(call: RequestContext, ids: list[str]) -> None:
    outbox.acknowledge(call.supervisor.store, ids)


async def seen(call: RequestContext, run: str, caller: str, question: str | None) -> None:
    """The caller has learnt of that question, or else of the run's end, by asking."""
    supervisor = call.supervisor
    live = supervisor.live.get(run)
    if question and not (live and live.question and live.question.id == question):
        return
    if question and live:
        delivery.post_question(supervisor, live, caller)
    found, topic = supervisor.store.run(run), outbox.QUESTION if question else outbox.ENDED
    if found and (ids := outbox.of_run(supervisor.store, caller, found, topic)):
        outbox.acknowledge(supervisor.store, ids)


async def reminders(
    call: RequestContext,
    caller: str,
    limit: Annotated[int, Meta(ge=1, le=200)],
    run: str | None,
    question: str | None,
) -> object:
    """Most tool calls end with this, so it is one request and builds no report."""
    if run:
        await seen(call, run, caller, question)
    store, told = call.supervisor.store, []
    found = await delivery.collect(call.supervisor, [(caller, caller)], endings_only=True, limit=limit)
    for notice in found:
        if (ended := store.run(notice.run)) and (session := store.session_by_number(ended.session)):
            told.append({"session": session.title, "run": ended.id, "status": ended.status})
    if overtaken := [notice.id for notice in found if not notice.latest]:
        outbox.acknowledge(store, overtaken)
    return told


async def take_over(
    call: RequestContext, draft: NewSession, options: dict[str, Any], agent: str, caller: str | None
) -> object:
    """A session whose first message continues that cloud agent. An agent has one session at most."""
    store, chosen = call.supervisor.store, convert(options, Options)
    if not capabilities_of(chosen.runtime).is_cloud_agent:
        raise Unsupported("Only a cloud agent can be taken over.", "Choose the runtime cloud or local.")
    if not (agent.startswith("bc-") and agent.isascii() and agent.replace("-", "").isalnum()):
        raise UsageError(f"{agent[:80]!r} is not a cloud agent's id.", "One starts with bc-.")
    session = store.session_by_conversation(agent)
    if session is None:
        session = await call.intake.create(draft, chosen, call.env, caller)
        session.conversation = Conversation(agent, f"https://cursor.com/agents/{agent}")
        with store.transaction():
            store.save_session(session)
    return report(call.supervisor, session, None)
