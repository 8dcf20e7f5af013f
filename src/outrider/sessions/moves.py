"""What `undo` and `apply` share: moving a change in a work tree so that no kill leaves it half done.

A move has an id from its caller, so that asking again after a restart does not move twice.
"""

import asyncio
import logging
import os
import time
from collections.abc import Callable
from typing import NamedTuple

import msgspec
from msgspec import structs

from outrider.core.errors import Conflict, OutriderError, SessionBusy
from outrider.core.events import Lifecycle
from outrider.core.wording import command, one_line
from outrider.host import transplant
from outrider.host.git import readable
from outrider.sessions import changes
from outrider.sessions.lookup import find_session
from outrider.sessions.records import File, Move, Run, Session
from outrider.sessions.supervisor import Supervisor

# Blocks. Given the work tree and the files about to move there, it raises to refuse.
Vet = Callable[[str, list[File]], None]


class Terms(NamedTuple):
    """How the caller wants a move made."""

    id: str
    everything: bool
    keep_mine: bool
    vet: Vet | None


def idle(supervisor: Supervisor, uid: str) -> Session:
    session, _ = find_session(supervisor.store, uid)
    if supervisor.queue(session):
        cure = f"Wait for it, or stop it with: {command('stop', session.title)}"
        raise SessionBusy(f"{session.title!r} has a live run.", cure)
    return session


async def carry_out(
    supervisor: Supervisor,
    session: Session,
    move: Move,
    ends: tuple[str, str],
    run: Run | None,
    terms: Terms,
    **after: object,
) -> Move:
    """Make the change between the two snapshots in `move.repo`. `after` are the session's fields once it is made."""
    supervisor.require_free(move.repo, session)
    supervisor.reserved[move.repo] = session
    try:
        staged, files = await asyncio.to_thread(_stage, supervisor, session, move, *ends, terms)
        move = structs.replace(move, files=files)
        if staged.kept:
            note = f"Your side of the conflict stays in: {one_line(', '.join(staged.kept), 500)}"
            move = structs.replace(move, notes=[*move.notes, note])
        await _commit(supervisor, staged, session, structs.replace(session, last_move=move, **after))
    finally:
        del supervisor.reserved[move.repo]
    if run and (files or (move.action == "applied" and not session.applied)):
        told = msgspec.json.encode(
            Lifecycle(move.action, text=one_line(", ".join(file.path for file in files), 1000))
        )
        with supervisor.store.transaction():
            supervisor.store.events.append(session.number, run.number, time.time(), [("lifecycle", told)])
    return move


def finish_moves(supervisor: Supervisor) -> None:
    """Blocks. Complete what a killed daemon had committed to, and drop what it had only staged."""
    for name in os.listdir(supervisor.home.moves):
        uid, _, move = name.partition(".")
        staged = transplant.Staged(os.path.join(supervisor.home.moves, name))
        session = supervisor.store.session("uid", uid)
        if session and session.last_move and session.last_move.id == move:
            try:
                staged.carry_out()
            except OutriderError as error:
                logging.getLogger(__name__).warning("%s was not finished: %s", name, error)
        staged.discard()


def _stage(
    supervisor: Supervisor, session: Session, move: Move, before: str, after: str, terms: Terms
) -> tuple[transplant.Staged, list[File]]:
    snapshots, back = changes.snapshots_of(supervisor.home, session, move.repo), move.action == "undone"
    folder = os.path.join(supervisor.home.moves, f"{session.uid}.{move.id}")
    try:
        staged = transplant.stage(
            snapshots, before, after, move.repo, folder, back=back, keep_mine=terms.keep_mine
        )
    except Conflict as conflict:
        raise Conflict(conflict.cause, _way_past(session, move, terms)) from None
    snapshots.keep(before, after)
    moved = {readable(os.fsencode(step.path)) for step in staged.steps}
    files = [File(*change) for change in snapshots.changes(before, after) if change.path in moved]
    files = list(map(_reversed, files)) if back else files
    try:
        if terms.vet:
            terms.vet(move.repo, files)
    except OutriderError:
        staged.discard()
        raise
    return staged, files


def _way_past(session: Session, move: Move, terms: Terms) -> str:
    if move.run:
        shown, again = command("diff", move.run), ["undo", move.run]
    else:
        shown, again = command("diff", session.title, "--all"), ["apply", session.title]
    if terms.everything:
        again.append("--all")
    return (
        f"`{shown}` shows the agent's side. Edit those places as you want them,"
        f" then keep them and take the rest with: {command(*again, '--keep-mine')}"
    )


async def _commit(supervisor: Supervisor, staged: transplant.Staged, before: Session, after: Session) -> None:
    store = supervisor.store
    try:
        await asyncio.to_thread(staged.verify)
        # From here on, a daemon that finds the staged folder finishes the move.
        with store.transaction():
            store.save_session(after)
        await store.flush()
        await asyncio.to_thread(staged.carry_out)
    except OutriderError:
        staged.discard()
        with store.transaction():
            store.save_session(before)
        raise
    staged.discard()


def _reversed(file: File) -> File:
    return File(file.path, {"A": "D", "D": "A"}.get(file.status, "M"), file.removed, file.added)
