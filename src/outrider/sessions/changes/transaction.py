"""What `undo`, `apply` and `unapply` share: writing a change in a work tree so that no kill leaves it half done.

The new files are first staged in a folder of ours. Then the session is stored with the operation, and from that
moment any daemon that finds the folder finishes it. An operation has an id from its caller, so that asking again
after a restart does not carry it out twice.
"""

import logging
import os
import time
from collections.abc import Callable, Sequence
from copy import copy
from typing import NamedTuple

import msgspec

from outrider.core.errors import Conflict, OutriderError, SessionBusy
from outrider.core.events import Lifecycle
from outrider.core.next_steps import Advice, Command, Note, advice, advice_in
from outrider.host.apply.atomic_write import BeingEdited, StagedChange
from outrider.host.apply.change_plan import ChangePlan, planning
from outrider.host.files import read_if_there, write_whole
from outrider.host.git.command import readable
from outrider.host.git.threads import in_thread
from outrider.sessions.changes import net_change
from outrider.sessions.lookup import find_session
from outrider.sessions.path_lists import path_list
from outrider.sessions.store.database import Store, decode_session
from outrider.sessions.store.rows import ChangedFile, ChangeOperation, RunRow, SessionRow
from outrider.sessions.supervisor import Supervisor

_ATTEMPTS = 3
_SESSION_BEFORE = "session"  # The file, among the staged ones, that holds the session's row as it was.

# Given the work tree and the files about to be written there, it raises in order to refuse. It may block.
ChangeCheck = Callable[[str, list[ChangedFile]], None]

log = logging.getLogger(__name__)


class ChangeRequest(NamedTuple):
    """How the caller wants an operation carried out."""

    id: str
    everything: bool  # `--all`
    keep_mine: bool  # Settle each conflict for the user's side.
    check: ChangeCheck | None


class Planned(NamedTuple):
    """What an operation is, apart from its files."""

    action: str
    session: SessionRow  # As it is once the operation is done.
    run: RunRow | None  # The run among whose events it is told.
    notes: Sequence[Note]
    conflict_cure: Advice


class Done(NamedTuple):
    """An operation, and the session as it leaves it."""

    session: SessionRow
    operation: ChangeOperation


def require_idle(supervisor: Supervisor, uid: str) -> SessionRow:
    """Return the session as it is stored, or raise if it has a live run."""
    session, _ = find_session(supervisor.store, uid)
    if supervisor.queue(session):
        cure = advice("Wait for it, or stop it with: ", Command("stop", session.title, ticked=False))
        raise SessionBusy(f"{session.title!r} has a live run.", cure)
    return session


def already_done(session: SessionRow, request: ChangeRequest) -> ChangeOperation | None:
    """Return the operation that this very request has carried out before, if it has."""
    last = session.last_operation
    return last if last and last.id == request.id else None


def conflict_cure(show_diff: Command, again: Command) -> Advice:
    """Say how to get past a conflict. `again` repeats the request that met it."""
    return advice(
        show_diff,
        " shows the agent's side. Edit those places as you want them, then keep them and take the rest with: ",
        again.adding("keep_mine"),
    )


async def carry_out(
    supervisor: Supervisor,
    session: SessionRow,
    top: str,
    request: ChangeRequest,
    decide: Callable[[ChangePlan], Planned],
) -> Done:
    """Write in the work tree `top` what `decide` plans, in a thread. It plans again if a file is saved meanwhile."""
    supervisor.require_free(top, session)
    supervisor.reserved[top] = session
    try:
        for attempt in range(1, _ATTEMPTS + 1):
            staged, planned, operation = await in_thread(_stage, supervisor, session, top, request, decide)
            after = copy(planned.session)
            after.last_operation = operation
            try:
                await _write(supervisor.store, staged, session, after)
                break
            except BeingEdited as error:
                if attempt == _ATTEMPTS:
                    raise Conflict(error.cause, error.cure) from None
    finally:
        del supervisor.reserved[top]
    did_something = operation.files or after.applies != session.applies
    if planned.run and did_something:
        _add_event(supervisor.store, planned.run, operation)
    return Done(after, operation)


def finish_interrupted(supervisor: Supervisor) -> None:
    """Complete what a killed daemon had committed to, and drop what it had only staged. It blocks."""
    store = supervisor.store
    for name in os.listdir(supervisor.home.staged_changes):
        uid, _, operation_id = name.partition(".")
        staged = StagedChange(os.path.join(supervisor.home.staged_changes, name))
        session = store.session_by_uid(uid)
        if session and session.last_operation and session.last_operation.id == operation_id:
            try:
                staged.carry_out()
            except OutriderError as error:
                log.warning("%s was taken back: %s", name, error)
                if before := read_if_there(f"{staged.folder}/{_SESSION_BEFORE}"):
                    with store.transaction():
                        store.save_session(decode_session(before))
        staged.discard()


def _stage(
    supervisor: Supervisor,
    session: SessionRow,
    top: str,
    request: ChangeRequest,
    decide: Callable[[ChangePlan], Planned],
) -> tuple[StagedChange, Planned, ChangeOperation]:
    folder = os.path.join(supervisor.home.staged_changes, f"{session.uid}.{request.id}")
    with planning(net_change.snapshots_of(supervisor.home, session, top), folder) as plan:
        planned = decide(plan)
        notes = list(planned.notes)
        if plan.conflicts:
            if not request.keep_mine:
                raise Conflict(plan.describe_conflicts(), planned.conflict_cure)
            notes.append(f"Your side of the conflict stays in: {path_list(map(readable, plan.conflicts))}")
        staged, changes = plan.stage()
        files = [ChangedFile(*change) for change in changes]
        if request.check:
            request.check(top, files)
        write_whole(f"{folder}/{_SESSION_BEFORE}", msgspec.json.encode(session))
    is_of_one_run = planned.action in ("undone", "redone")
    operation = ChangeOperation(
        id=request.id,
        action=planned.action,
        repo=top,
        files=files,
        run=planned.run.id if planned.run and is_of_one_run else None,
        notes=[str(note) for note in notes],
        advice=advice_in(notes),
    )
    return staged, planned, operation


async def _write(store: Store, staged: StagedChange, before: SessionRow, after: SessionRow) -> None:
    try:
        # From here on, a daemon that finds the staged folder finishes the operation.
        with store.transaction():
            store.save_session(after)
        await store.flush()
        await in_thread(staged.carry_out)
    except OutriderError:
        with store.transaction():
            store.save_session(before)
        staged.discard()
        raise
    await in_thread(staged.discard)


def _add_event(store: Store, run: RunRow, operation: ChangeOperation) -> None:
    event = Lifecycle(operation.action, text=path_list((file.path for file in operation.files), 1000))
    with store.transaction():
        store.events.append(run.session, run.number, time.time(), [("lifecycle", msgspec.json.encode(event))])
