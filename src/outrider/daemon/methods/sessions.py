"""Starting, steering and stopping work."""

import asyncio
from contextlib import suppress
from typing import Any

from outrider.core import states
from outrider.core.options import Options, Seconds, convert
from outrider.daemon.app import RequestContext
from outrider.sessions import moved_repository
from outrider.sessions.intake import NewSession, SendRequest
from outrider.sessions.results import fresh_report, report
from outrider.sessions.run.live import no_question
from outrider.sessions.store.rows import Stop

_INTERRUPT_WAIT_S = 15


async def create(
    call: RequestContext,
    draft: NewSession,
    options: dict[str, Any],
    env: dict[str, str],
    caller: str | None = None,
) -> object:
    call.act_with(env)
    session = await call.intake.create(draft, convert(options, Options), env, caller)
    return report(call.supervisor, session, None)


async def start(
    call: RequestContext, draft: NewSession, letter: SendRequest, options: dict[str, Any]
) -> object:
    letter.env = await call.daemon.with_api_key(letter.env)
    call.act_with(letter.env, chosen=letter.chose_env)
    session, run = await call.intake.start(draft, letter, convert(options, Options))
    call.find(session.uid)  # If this is a repeat after a restart, the run needs our environment.
    return report(call.supervisor, session, run) | {"delivery": "sent"}


async def send(call: RequestContext, session: str, letter: SendRequest, options: dict[str, Any]) -> object:
    letter.env = await call.daemon.with_api_key(letter.env)
    call.act_with(letter.env, chosen=letter.chose_env)
    found, _ = call.find(session)
    found = await moved_repository.followed_if_gone(call.intake, call.supervisor, found, letter.cwd)
    await call.daemon.adoption(call.env).look(found, letter.env, afresh=True)
    run, delivery = await call.intake.send(found, letter, convert(options, Options))
    if delivery == "interrupted" and (live := call.supervisor.live.get(run.id)):
        with suppress(TimeoutError):
            async with asyncio.timeout(_INTERRUPT_WAIT_S):
                while run.first_seq is None and not live.ended.is_set():
                    await call.supervisor.wait_for_change(found, _INTERRUPT_WAIT_S)
    return report(call.supervisor, found, run) | {"delivery": delivery}


async def stop(call: RequestContext, session: str, timeout_s: Seconds) -> object:
    """Stop the run that is named, or else all of the session's, and report what was seen within the time."""
    if new := call.intake.arrivals.stop_new(session):
        async with call.intake.locked(new.uid):
            if not new.number:  # It came without a message, so nothing of it is left.
                return report(call.supervisor, new, None) | {"status": states.CANCELLED}
    found, run = await call.catch_up(session, afresh=True)
    if run is None:
        call.intake.hurry(found)
    doomed = [live for live in call.supervisor.queue(found) if run is None or live.run.id == run.id]
    for live in doomed:
        live.stop(Stop(states.CANCELLED))
    with suppress(TimeoutError):
        async with asyncio.timeout(timeout_s):
            for live in doomed:
                await live.ended.wait()
    return await fresh_report(call.supervisor, found, doomed[0].run if doomed else run)


async def answer(
    call: RequestContext, session: str, choices: list[str], question: str | None, may_approve: bool
) -> object:
    found, _ = call.find(session)
    if not (queue := call.supervisor.queue(found)):
        raise no_question(found)
    queue[0].answer(choices, question, may_approve=may_approve)
    return report(call.supervisor, found, queue[0].run)
