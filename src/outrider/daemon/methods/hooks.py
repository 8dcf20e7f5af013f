"""The methods that the guard's hook calls.

host/hook_client.py sends no greeting and imports no JSON library. So its input is attached to the request as `data`,
and other text goes both ways as hex.
"""

import os
from typing import Any

from outrider.daemon.app import RequestContext
from outrider.daemon.guard.service import Guard
from outrider.guard.hook_events import HookInput
from outrider.host.process import caller


async def answer_hook(
    context: RequestContext,
    event: str,
    scope: str,
    began: float,
    parent: int,
    home: str,
    env: str,
    data: bytes,
    sandbox: str = "",
) -> str:
    """Return what the hook is to print, or nothing if it must go on by itself."""
    variables = {}
    for assignment in _from_hex(env).split("\0"):
        name, _, value = assignment.partition("=")
        variables[name] = value
    hook_input = HookInput(event, scope, began, parent, _from_hex(home), variables, data, _from_hex(sandbox))
    answer = await context.daemon.service(Guard).answer(hook_input)
    return answer.hex()


async def report_hold(context: RequestContext, data: bytes, process: dict[str, Any]) -> str:
    """Learn that a hook waits for a decision on the hold whose id is `data`. `process` describes the hook."""
    caller.act_for(caller.Caller(**process))
    await context.daemon.service(Guard).held(data.decode())
    return b"heard".hex()


def _from_hex(text: str) -> str:
    return os.fsdecode(bytes.fromhex(text))
