"""Taking back a run's change, and bringing it back."""

import asyncio

from outrider.core.diffs import fingerprint
from outrider.core.errors import NeedsConfirmation, Unsupported
from outrider.core.wording import command
from outrider.host.git import readable
from outrider.host.snapshots import Snapshots
from outrider.sessions import changes, moves
from outrider.sessions.records import Move, Run, Session
from outrider.sessions.supervisor import Supervisor

_LISTED = 30


async def undo(supervisor: Supervisor, session: Session, run: Run | None, terms: moves.Terms) -> Move:
    if session.last_move and session.last_move.id == terms.id:
        return session.last_move
    named = run.id if run else session.title
    run, top = run or supervisor.store.shown_run(session.number), session.place.repo
    if run is None or run.files == []:
        return Move(terms.id, "undone", top, [], run.id if run else None)
    if not (run.opening and run.closing and run.options.writes_here):
        raise Unsupported(
            f"{session.title!r} has no snapshots to undo from: it ran at Cursor, or outside git.",
            f"`{command('diff', session.title)}` shows its edits.",
        )
    ends, again = (run.opening, run.closing), run.id in session.undone
    if not (terms.everything or again):
        # A formatter among the checks explains why an edited file is not as the agent left it.
        edited = {
            path: None if path in run.rewritten else digest
            for path, digest in changes.edited(supervisor.store, run)
        }
        snapshots = changes.snapshots_of(supervisor.home, session)
        if others := await asyncio.to_thread(_unexplained, snapshots, *ends, edited):
            listed = "".join(
                f"\n  {path}" for path in others[:_LISTED] + ["and more"] * (len(others) > _LISTED)
            )
            raise NeedsConfirmation(
                "Nothing was undone. These changed during the run by more than the agent's edits,"
                f" so by its shell commands or by you:{listed}\n",
                f"To take them back too: {command('undo', named, '--all', *['--keep-mine'] * terms.keep_mine)}",
            )
    notes = (
        [f"This is the worktree. To carry it over: {command('apply', session.title)}"]
        if session.applied
        else []
    )
    move = Move(terms.id, "redone" if again else "undone", top, [], run.id, notes)
    undone = [each for each in session.undone if each != run.id] if again else [*session.undone, run.id]
    return await moves.carry_out(supervisor, session, move, ends, run, terms, undone=undone)


def _unexplained(
    snapshots: Snapshots, opening: str, closing: str, edited: dict[str, str | None]
) -> list[str]:
    """Blocks. The changed files that are not as an edit left them. A digest of None stands for any text."""
    last = {readable(path): entry for path, (_, entry) in snapshots.entries(opening, closing).items()}
    files = snapshots.read(opening, closing, {entry for path, entry in last.items() if path in edited})
    texts = {entry: file.content.decode(errors="replace") for entry, file in files.items()}
    return [
        path
        for path, entry in last.items()
        if path not in edited or edited[path] not in (None, fingerprint(texts.get(entry)))
    ]
