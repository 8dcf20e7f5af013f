"""The daemon itself."""

import os

from outrider.core.version import VERSION
from outrider.daemon import caller_details
from outrider.daemon.app import RequestContext


async def hello(call: RequestContext, env: dict[str, str]) -> object:
    """The greeting of every version, so its shape never changes."""
    env, call.caller = caller_details.read(env)
    call.env = env = await call.daemon.with_api_key(env)
    call.is_greeted = True
    for live in call.supervisor.live.values():
        live.offer(env, addressed=False)
    call.daemon.greeted(env)
    return await status(call) | {"cramped": bool(call.caller.limits_out_of_reach())}


async def status(call: RequestContext) -> dict[str, object]:
    return {"version": VERSION, "pid": os.getpid()}


async def retire(call: RequestContext) -> bool:
    """Make way for a newer daemon, unless a run would suffer."""
    if call.supervisor.replaceable_by(call.env):
        call.daemon.leaving.set()
    return call.daemon.leaving.is_set()


async def make_way(call: RequestContext) -> bool:
    """Leave for a daemon that has this caller's higher limits, unless a run would lose what its caller gave it."""
    if call.daemon.can_hand_over(call.env):
        call.daemon.leaving.set()
    return call.daemon.leaving.is_set()


async def stop(call: RequestContext) -> None:
    call.daemon.leaving.set()
