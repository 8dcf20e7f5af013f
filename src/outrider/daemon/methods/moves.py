"""`undo` and `apply`. Once begun, either ends even if its caller leaves.

`vetted` is for an agent, which must not move a file that the guard would keep it from writing: a cloud agent's
branch has met no hook, and a run's change can hold what the user edited meanwhile.
"""

import asyncio
import os
from functools import partial

from outrider.core.errors import NeedsPerson
from outrider.core.wording import command
from outrider.daemon.wiring import Call
from outrider.host.paths import Home
from outrider.sessions import applying, undoing
from outrider.sessions.intake import Id
from outrider.sessions.moves import Terms, idle
from outrider.sessions.records import File


async def undo(
    call: Call, session: str, id: Id, everything: bool, keep_mine: bool = False, vetted: bool = False
) -> object:
    found, run = call.find(session)
    by_hand = command("undo", run.id if run else found.title)
    vet = partial(_require_allowed, call.daemon.home, by_hand) if vetted else None

    async def work() -> object:
        async with call.intake.alone(found.uid):
            now = idle(call.supervisor, found.uid)
            return await undoing.undo(call.supervisor, now, run, Terms(id, everything, keep_mine, vet))

    return await asyncio.shield(work())


async def apply(
    call: Call,
    session: str,
    id: Id,
    cwd: str,
    commit: str | None = None,
    everything: bool = False,
    keep_mine: bool = False,
    vetted: bool = False,
) -> object:
    found, _ = call.find(session)
    vet = partial(_require_allowed, call.daemon.home, command("apply", found.title)) if vetted else None

    async def work() -> object:
        async with call.intake.alone(found.uid):
            now = idle(call.supervisor, found.uid)
            return await applying.apply(
                call.supervisor, now, Terms(id, everything, keep_mine, vet), cwd, call.env, commit
            )

    return await asyncio.shield(work())


def _require_allowed(home: Home, by_hand: str, top: str, files: list[File]) -> None:
    from outrider.guard.entry.calls import from_call
    from outrider.guard.policy import Policy

    policy = Policy(home, top)
    for file in files:
        tool = "Delete" if file.status == "D" else "Write"
        if (
            verdict := policy.decide(from_call(tool, {"path": os.path.join(top, file.path)}, top, top))
        ).stops:
            raise NeedsPerson(
                f"Nothing was changed: the guard's rule {verdict.rule} covers {file.path!r}. {verdict.reason}",
                f"Only the user can do this, with: {by_hand}",
            )
