"""`undo`, `apply` and `unapply`. Once begun, each ends even if its caller leaves.

`vetted` is for an agent, which must not move a file that the guard would keep it from writing: a cloud agent's
branch has met no hook, and a run's change can hold what the user edited meanwhile. A command that is typed in an
agent's shell is vetted too.
"""

import asyncio
import os
from collections.abc import Awaitable, Callable
from functools import partial

from outrider.core.errors import NeedsPerson, UsageError
from outrider.core.wording import command
from outrider.daemon.app import RequestContext
from outrider.host.paths import Home
from outrider.host.process.caller import is_agents_shell
from outrider.sessions import moved_repository
from outrider.sessions.changes import apply as changes_apply
from outrider.sessions.changes import undo as changes_undo
from outrider.sessions.changes.transaction import ChangeRequest, Vet, idle
from outrider.sessions.intake import Id
from outrider.sessions.store.rows import ChangedFile, ChangeOperation, SessionRow


async def undo(
    call: RequestContext,
    session: str,
    id: Id,
    cwd: str | None = None,
    everything: bool = False,
    all_runs: bool = False,
    edits_only: bool = False,
    replace_mine: bool = False,
    keep_mine: bool = False,
    vetted: bool = False,
) -> object:
    if everything and edits_only:
        raise UsageError("--all takes back the files that --edits-only leaves.", "Give one of them.")
    if keep_mine and replace_mine:
        raise UsageError("--keep-mine and --replace-mine take opposite sides.", "Give one of them.")
    found, run = call.find(session)
    by_hand = command("undo", run.id if run else found.title)
    terms = ChangeRequest(id, everything, keep_mine, _vet(call, by_hand, vetted=vetted))
    scope = changes_undo.Scope(run, all_runs, edits_only, replace_mine)
    return await _alone(call, found, cwd, lambda now: changes_undo.undo(call.supervisor, now, scope, terms))


async def apply(
    call: RequestContext,
    session: str,
    id: Id,
    cwd: str,
    commit: str | None = None,
    force: bool = False,
    everything: bool = False,
    ignored: bool = False,
    keep_mine: bool = False,
    vetted: bool = False,
) -> object:
    found, _ = call.find(session)
    terms = ChangeRequest(id, everything, keep_mine, _vet(call, command("apply", found.title), vetted=vetted))
    request = changes_apply.Request(cwd, commit, force, ignored)
    return await _alone(
        call, found, cwd, lambda now: changes_apply.apply(call.supervisor, now, terms, request)
    )


async def unapply(
    call: RequestContext, session: str, id: Id, cwd: str | None, keep_mine: bool = False
) -> object:
    found, _ = call.find(session)
    vet = _vet(call, command("unapply", found.title), vetted=False)
    terms = ChangeRequest(id, everything=False, keep_mine=keep_mine, vet=vet)
    return await _alone(call, found, cwd, lambda now: changes_apply.unapply(call.supervisor, now, terms))


async def _alone(
    call: RequestContext,
    session: SessionRow,
    cwd: str | None,
    move: Callable[[SessionRow], Awaitable[ChangeOperation]],
) -> ChangeOperation:
    async def work() -> ChangeOperation:
        async with call.intake.locked(session.uid):
            now = idle(call.supervisor, session.uid)
            return await move(await moved_repository.followed(call.supervisor, now, cwd))

    return await asyncio.shield(work())


def _vet(call: RequestContext, by_hand: str, *, vetted: bool) -> Vet | None:
    is_agent = vetted or is_agents_shell(call.caller.env)
    return partial(_require_allowed, call.daemon.home, by_hand) if is_agent else None


def _require_allowed(home: Home, by_hand: str, top: str, files: list[ChangedFile]) -> None:
    from outrider.guard.entry.tool_calls import from_call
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
