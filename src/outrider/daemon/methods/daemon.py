"""The methods that concern the daemon itself: greeting it, and asking it to leave."""

import os

from outrider.core import replies
from outrider.core.version import VERSION
from outrider.daemon import caller_details
from outrider.daemon.app import RequestContext


async def greet(context: RequestContext, env: dict[str, str]) -> replies.Greeting:
    """Learn the caller's environment and process. Clients of every version send this, so its shape never changes."""
    env, context.caller = caller_details.read(env)
    context.env = await context.daemon.with_api_key(env)
    context.is_greeted = True
    for live in context.supervisor.live.values():
        live.offer(context.env, addressed=False)
    context.daemon.greeted(context.env)
    return replies.Greeting(
        version=VERSION, pid=os.getpid(), cramped=bool(context.caller.limits_out_of_reach())
    )


async def get_status(context: RequestContext) -> replies.DaemonStatus:
    return replies.DaemonStatus(version=VERSION, pid=os.getpid())


async def retire(context: RequestContext) -> bool:
    """Make way for a newer daemon, or one with higher limits, unless work would be lost. Say whether this leaves."""
    if context.daemon.can_hand_over(context.env):
        context.daemon.leaving.set()
    return context.daemon.leaving.is_set()


async def stop(context: RequestContext) -> None:
    """Leave, whatever is live. The next daemon picks the runs up."""
    context.daemon.leaving.set()
