"""What `undo`, `apply` and `unapply` share: moving a change in a work tree so that no kill leaves it half done.

A move has an id from its caller, so that asking again after a restart does not move twice.
"""

import logging
import os
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

import msgspec
from msgspec import structs

from outrider.core.errors import Conflict, OutriderError, SessionBusy
from outrider.core.events import Lifecycle
from outrider.core.next_steps import (
    Advice,
    Command,
    Note,
    advice,
    advice_in,
)
from outrider.core.wording import one_line
from outrider.host.apply.atomic_write import BeingEdited, Staged
from outrider.host.apply.change_plan import Plan, planning
from outrider.host.files import read_if_there, write_whole
from outrider.host.git import readable
from outrider.host.git.threads import in_thread
from outrider.sessions.changes import net_change
from outrider.sessions.lookup import find_session
from outrider.sessions.store.database import decode_session
from outrider.sessions.store.rows import ChangedFile, ChangeOperation, RunRow, SessionRow
from outrider.sessions.supervisor import Supervisor

_ATTEMPTS = 3
_SESSION_BEFORE = "session"

# Blocks. Given the work tree and the files about to move there, it raises to refuse.
Vet = Callable[[str, list[ChangedFile]], None]


class ChangeRequest(NamedTuple):
    """How the caller wants a move made."""

    id: str
    everything: bool
    keep_mine: bool
    vet: Vet | None


class Planned(NamedTuple):
    """What a move is, apart from its files."""

    action: str
    session: SessionRow  # As it is once the move is made.
    run: RunRow | None  # The one among whose events it is told.
    notes: Sequence[Note]
    conflict_cure: Advice


def idle(supervisor: Supervisor, uid: str) -> SessionRow:
    session, _ = find_session(supervisor.store, uid)
    if supervisor.queue(session):
        cure = advice("Wait for it, or stop it with: ", Command("stop", session.title, ticked=False))
        raise SessionBusy(f"{session.title!r} has a live run.", cure)
    return session


def repeated(session: SessionRow, terms: ChangeRequest) -> ChangeOperation | None:
    """The move that this very request has made already."""
    return (
        session.last_operation if session.last_operation and session.last_operation.id == terms.id else None
    )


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
    terms: ChangeRequest,
    decide: Callable[[Plan], Planned],
) -> tuple[SessionRow, ChangeOperation]:
    """Make in the work tree `top` what `decide` plans. It blocks, and is called again if a file is saved meanwhile."""
    supervisor.require_free(top, session)
    supervisor.reserved[top] = session
    try:
        for attempts_left in reversed(range(_ATTEMPTS)):
            staged, planned, move = await in_thread(_stage, supervisor, session, top, terms, decide)
            after = structs.replace(planned.session, last_operation=move)
            try:
                await _write(supervisor, staged, session, after)
                break
            except BeingEdited as error:
                if not attempts_left:
                    raise Conflict(error.cause, error.cure) from None
    finally:
        del supervisor.reserved[top]
    if planned.run and (move.files or planned.session.applies != session.applies):
        event = Lifecycle(move.action, text=one_line(", ".join(file.path for file in move.files), 1000))
        told = [("lifecycle", msgspec.json.encode(event))]
        with supervisor.store.transaction():
            supervisor.store.events.append(session.number, planned.run.number, time.time(), told)
    return after, move


def finish_moves(supervisor: Supervisor) -> None:
    """Blocks. Complete what a killed daemon had committed to, and drop what it had only staged."""
    store = supervisor.store
    for name in os.listdir(supervisor.home.moves):
        uid, _, move = name.partition(".")
        staged = Staged(os.path.join(supervisor.home.moves, name))
        session = store.session_by_uid(uid)
        if session and session.last_operation and session.last_operation.id == move:
            try:
                staged.carry_out()
            except OutriderError as error:
                logging.getLogger(__name__).warning("%s was taken back: %s", name, error)
                if before := read_if_there(f"{staged.folder}/{_SESSION_BEFORE}"):
                    with store.transaction():
                        store.save_session(decode_session(before))
        staged.discard()


def _stage(
    supervisor: Supervisor,
    session: SessionRow,
    top: str,
    terms: ChangeRequest,
    decide: Callable[[Plan], Planned],
) -> tuple[Staged, Planned, ChangeOperation]:
    folder = os.path.join(supervisor.home.moves, f"{session.uid}.{terms.id}")
    with planning(net_change.snapshots_of(supervisor.home, session, top), folder) as plan:
        planned = decide(plan)
        notes = planned.notes
        if plan.conflicts:
            if not terms.keep_mine:
                raise Conflict(plan.conflict(), planned.conflict_cure)
            kept = one_line(", ".join(map(readable, plan.conflicts)), 500)
            notes = [*notes, f"Your side of the conflict stays in: {kept}"]
        staged, moved = plan.stage()
        files = [ChangedFile(*change) for change in moved]
        if terms.vet:
            terms.vet(top, files)
        write_whole(f"{folder}/{_SESSION_BEFORE}", msgspec.json.encode(session))
    is_of_run = planned.action in ("undone", "redone")
    run = planned.run.id if planned.run and is_of_run else None
    texts = [str(note) for note in notes]
    return (
        staged,
        planned,
        ChangeOperation(terms.id, planned.action, top, files, run, texts, advice=advice_in(notes)),
    )


async def _write(supervisor: Supervisor, staged: Staged, before: SessionRow, after: SessionRow) -> None:
    store = supervisor.store
    try:
        # From here on, a daemon that finds the staged folder finishes the move.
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
