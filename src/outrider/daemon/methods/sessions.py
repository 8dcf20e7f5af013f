"""The methods that make sessions, and start, steer and stop their runs."""

import asyncio
from contextlib import suppress
from typing import Any

from outrider.core import replies, states
from outrider.core.capabilities import capabilities_of
from outrider.core.errors import Unsupported, UsageError
from outrider.core.options import Options, Seconds, convert
from outrider.core.runtime import Conversation
from outrider.daemon.app import RequestContext
from outrider.daemon.methods.queries import live_runs_of
from outrider.sessions import moved_repository
from outrider.sessions.intake import NewSession, SendRequest
from outrider.sessions.results import fresh_result_of, result_of
from outrider.sessions.run.live import no_question
from outrider.sessions.store.rows import RunRow, SessionRow, Stop
from outrider.sessions.supervisor import Supervisor

_INTERRUPT_WAIT_S = 15
_SHOWN_ID_CHARS = 80

# `convert` makes Options of these in each method, so that its errors speak of options and not of arguments.
GivenOptions = dict[str, Any]


async def create(
    context: RequestContext,
    new_session: NewSession,
    options: GivenOptions,
    env: dict[str, str],
    caller: str | None = None,
) -> replies.Result:
    """Register a session, and start nothing."""
    context.act_with(env)
    session = await context.intake.create(new_session, convert(options, Options), env, caller)
    return result_of(context.supervisor, session, None)


async def start(
    context: RequestContext, new_session: NewSession, send_request: SendRequest, options: GivenOptions
) -> replies.Result:
    """Make a session and send its first message, or do neither."""
    await _act_for_sender(context, send_request)
    session, run = await context.intake.start(new_session, send_request, convert(options, Options))
    context.find(session.uid)  # If this is a repeat after a restart, the run needs our environment.
    result = result_of(context.supervisor, session, run)
    result["delivery"] = "sent"
    return result


async def send(
    context: RequestContext, session: str, send_request: SendRequest, options: GivenOptions
) -> replies.Result:
    """Send a message to a session. The result is that of the run which has the message."""
    await _act_for_sender(context, send_request)
    found, _ = context.find(session)
    found = await moved_repository.followed_if_gone(
        context.intake, context.supervisor, found, send_request.cwd
    )
    await context.daemon.adoption(context.env).adopt_new_runs(found, send_request.env, refresh=True)
    run, delivery = await context.intake.send(found, send_request, convert(options, Options))
    if delivery == "interrupted":
        await _wait_for_turn(context.supervisor, found, run)
    result = result_of(context.supervisor, found, run)
    result["delivery"] = delivery
    return result


async def _act_for_sender(context: RequestContext, send_request: SendRequest) -> None:
    """Add the stored API key to the message's environment, and use that for the rest of the request."""
    send_request.env = await context.daemon.with_api_key(send_request.env)
    context.act_with(send_request.env, chosen=send_request.chose_env)


async def _wait_for_turn(supervisor: Supervisor, session: SessionRow, run: RunRow) -> None:
    """Wait a while for the run that was interrupted to end, so that `run` can begin."""
    live = supervisor.live.get(run.id)
    if live is None:
        return
    with suppress(TimeoutError):
        async with asyncio.timeout(_INTERRUPT_WAIT_S):
            while run.first_seq is None and not live.ended.is_set():
                await supervisor.wait_for_change(session, _INTERRUPT_WAIT_S)


async def stop(context: RequestContext, session: str, timeout_s: Seconds) -> replies.Result:
    """Stop the run that is named, or else all of the session's, and report what was seen within the time."""
    if being_made := context.intake.pending.stop_new(session):
        async with context.intake.locked(being_made.uid):
            if not being_made.number:  # It was never stored, so nothing of it is left.
                result = result_of(context.supervisor, being_made, None)
                result["status"] = states.CANCELLED
                return result
    found, run = await context.catch_up(session, refresh=True)
    if run is None:
        context.intake.hurry(found)
    to_stop = live_runs_of(context.supervisor, found, run)
    for live in to_stop:
        live.stop(Stop(states.CANCELLED))
    with suppress(TimeoutError):
        async with asyncio.timeout(timeout_s):
            for live in to_stop:
                await live.ended.wait()
    return await fresh_result_of(context.supervisor, found, to_stop[0].run if to_stop else run)


async def answer(
    context: RequestContext, session: str, choices: list[str], question: str | None, may_approve: bool
) -> replies.Result:
    """Answer the question that the session's live run asks."""
    found, _ = context.find(session)
    queue = context.supervisor.queue(found)
    if not queue:
        raise no_question(found)
    queue[0].answer(choices, question, may_approve=may_approve)
    return result_of(context.supervisor, found, queue[0].run)


async def take_over(
    context: RequestContext, new_session: NewSession, options: GivenOptions, agent: str, caller: str | None
) -> replies.Result:
    """Make a session whose first message continues that cloud agent. An agent has one session at most."""
    store = context.supervisor.store
    chosen = convert(options, Options)
    if not capabilities_of(chosen.runtime).is_cloud_agent:
        raise Unsupported("Only a cloud agent can be taken over.", "Choose the runtime cloud or local.")
    if not _is_cloud_agent_id(agent):
        raise UsageError(f"{agent[:_SHOWN_ID_CHARS]!r} is not a cloud agent's id.", "One starts with bc-.")
    session = store.session_by_conversation(agent)
    if session is None:
        session = await context.intake.create(new_session, chosen, context.env, caller)
        session.conversation = Conversation(agent, f"https://cursor.com/agents/{agent}")
        with store.transaction():
            store.save_session(session)
    return result_of(context.supervisor, session, None)


def _is_cloud_agent_id(text: str) -> bool:
    return text.startswith("bc-") and text.isascii() and text.replace("-", "").isalnum()
