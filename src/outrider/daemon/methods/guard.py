"""For guard/hook.py, which sends no greeting and imports no JSON: its input is attached, the rest is hex."""

import os
from typing import Any

from outrider.daemon.app import RequestContext
from outrider.daemon.guard.service import Guard
from outrider.guard.hook_events import HookInput
from outrider.host.process import caller


async def hook(
    call: RequestContext, event: str, scope: str, began: float, parent: int, home: str, env: str, data: bytes
) -> str:
    """What the hook is to print; nothing if it must go on by itself."""
    pairs = (pair.partition("=") for pair in os.fsdecode(bytes.fromhex(env)).split("\0"))
    variables = {name: value for name, _, value in pairs}
    user_home = os.fsdecode(bytes.fromhex(home))
    delivery = HookInput(event, scope, began, parent, user_home, variables, data)
    return (await call.daemon.part(Guard).answer(delivery)).hex()


async def held(call: RequestContext, data: bytes, process: dict[str, Any]) -> str:
    """A hook has begun to wait for the decider of the hold with that id. `process` describes the hook."""
    caller.act_for(caller.Caller(**process))
    await call.daemon.part(Guard).held(data.decode())
    return b"heard".hex()
