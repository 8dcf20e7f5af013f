"""The methods `undo`, `apply` and `unapply`. Once begun, each ends even if its caller leaves.

`vetted` is for an agent, which must not change a file that the guard would keep it from writing: a cloud agent's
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
from outrider.sessions.changes.transaction import ChangeCheck, ChangeRequest, require_idle
from outrider.sessions.intake import Id
from outrider.sessions.store.rows import ChangedFile, ChangeOperation, SessionRow


async def undo(
    context: RequestContext,
    session: str,
    id: Id,
    cwd: str | None = None,
    everything: bool = False,
    all_runs: bool = False,
    edits_only: bool = False,
    replace_mine: bool = False,
    keep_mine: bool = False,
    vetted: bool = False,
) -> ChangeOperation:
    if everything and edits_only:
        raise UsageError("--all takes back the files that --edits-only leaves.", "Give one of them.")
    if keep_mine and replace_mine:
        raise UsageError("--keep-mine and --replace-mine take opposite sides.", "Give one of them.")
    found, run = context.find(session)
    check = _check_for_agents(context, command("undo", run.id if run else found.title), vetted=vetted)
    request = ChangeRequest(id, everything, keep_mine, check)
    scope = changes_undo.Scope(run, all_runs, edits_only, replace_mine)
    return await _run_to_its_end(
        context, found, cwd, lambda current: changes_undo.undo(context.supervisor, current, scope, request)
    )


async def apply(
    context: RequestContext,
    session: str,
    id: Id,
    cwd: str,
    commit: str | None = None,
    force: bool = False,
    everything: bool = False,
    ignored: bool = False,
    keep_mine: bool = False,
    vetted: bool = False,
) -> ChangeOperation:
    found, _ = context.find(session)
    check = _check_for_agents(context, command("apply", found.title), vetted=vetted)
    request = ChangeRequest(id, everything, keep_mine, check)
    choices = changes_apply.ApplyOptions(cwd, commit, force, ignored)
    return await _run_to_its_end(
        context,
        found,
        cwd,
        lambda current: changes_apply.apply(context.supervisor, current, request, choices),
    )


async def unapply(
    context: RequestContext, session: str, id: Id, cwd: str | None, keep_mine: bool = False
) -> ChangeOperation:
    found, _ = context.find(session)
    check = _check_for_agents(context, command("unapply", found.title), vetted=False)
    request = ChangeRequest(id, everything=False, keep_mine=keep_mine, check=check)
    return await _run_to_its_end(
        context, found, cwd, lambda current: changes_apply.unapply(context.supervisor, current, request)
    )


async def _run_to_its_end(
    context: RequestContext,
    session: SessionRow,
    cwd: str | None,
    operation: Callable[[SessionRow], Awaitable[ChangeOperation]],
) -> ChangeOperation:
    """Run the operation under the session's lock, and let it finish even if this request is cancelled."""

    async def work() -> ChangeOperation:
        async with context.intake.locked(session.uid):
            current = require_idle(context.supervisor, session.uid)
            current = await moved_repository.followed(context.supervisor, current, cwd)
            return await operation(current)

    return await asyncio.shield(work())


def _check_for_agents(context: RequestContext, users_command: str, *, vetted: bool) -> ChangeCheck | None:
    """Return the check that an agent's request must pass, or None if a person asks."""
    if vetted or is_agents_shell(context.caller.env):
        return partial(_require_allowed, context.daemon.home, users_command)
    return None


def _require_allowed(home: Home, users_command: str, top: str, files: list[ChangedFile]) -> None:
    """Refuse the change if the guard would stop an agent from making it. The user may still run `users_command`."""
    from outrider.guard.entry.tool_calls import from_call
    from outrider.guard.policy import Policy

    policy = Policy(home, top)
    for file in files:
        tool = "Delete" if file.status == "D" else "Write"
        entry = from_call(tool, {"path": os.path.join(top, file.path)}, top, top)
        verdict = policy.decide(entry)
        if verdict.stops:
            raise NeedsPerson(
                f"Nothing was changed: the guard's rule {verdict.rule} covers {file.path!r}. {verdict.reason}",
                f"Only the user can do this, with: {users_command}",
            )
