"""The files that a run's edit events name. Where git cannot say what changed, these are folded into a diff."""

import asyncio
from typing import NamedTuple

from outrider.core.diff.unified import fingerprint, unified
from outrider.core.events import Edit, FileDiff
from outrider.sessions.store.database import Store
from outrider.sessions.store.rows import ChangedFile, RunRow


class Edited(NamedTuple):
    """Fingerprints of a file as the agent's first edit found it, and as its last left it. None is unknown."""

    found: str | None  # Also None if the file changed between two edits.
    left: str | None
    wording: str | None  # Of the text that it left, whatever a formatter does to that.


def remember(store: Store, run: RunRow, edit: Edit | FileDiff) -> None:
    """Inside a transaction. A FileDiff stands for an edit whose text Cursor left out."""
    if run.start_snapshot:
        _remember_fingerprints(store, run, edit)
        return
    values: tuple[object, ...]
    if isinstance(edit, FileDiff):
        values = (False, None if edit.status == "A" else "", None if edit.status == "D" else "")
    else:
        values = (not edit.is_private, edit.before, edit.after)
    store.db.execute(
        "INSERT INTO edits VALUES (?, ?, ?, ?, ?, NULL) ON CONFLICT (run, path) DO UPDATE"
        " SET after = excluded.after, exact = exact AND excluded.exact",
        (run.number, edit.path, *values),
    )


def edited(store: Store, run: RunRow) -> dict[str, Edited]:
    """For a run that has snapshots."""
    rows = store.db.execute("SELECT path, before, fingerprint, after FROM edits WHERE run = ?", (run.number,))
    return {path: Edited(*known) for path, *known in rows}


def _remember_fingerprints(store: Store, run: RunRow, edit: Edit | FileDiff) -> None:
    """Snapshots have the texts, so the columns `before` and `after` hold only fingerprints."""
    if isinstance(edit, FileDiff):
        known = Edited(None, fingerprint(None) if edit.status == "D" else None, None)
    else:
        known = Edited(edit.found, edit.left, edit.wording)
    store.db.execute(
        "INSERT INTO edits (run, path, exact, before, fingerprint, after) VALUES (?, ?, 0, ?, ?, ?)"
        " ON CONFLICT (run, path) DO UPDATE SET before = CASE WHEN fingerprint = excluded.before THEN before END,"
        " fingerprint = excluded.fingerprint, after = excluded.after",
        (run.number, edit.path, *known),
    )


async def folded(store: Store, *runs: int) -> tuple[list[ChangedFile], str]:
    """The net change of these runs' edits, and its patch."""
    edits: dict[str, tuple[str, bool, str | None, str | None]] = {}
    for run in runs:
        for path, exact, before, after in store.db.execute(
            "SELECT path, exact, before, after FROM edits WHERE run = ?", (run,)
        ):
            _, was_exact, first, _ = edits.get(path, (path, exact, before, after))
            edits[path] = path, exact and was_exact, first, after
    return await asyncio.to_thread(_fold, [edits[path] for path in sorted(edits)]) if edits else ([], "")


def _fold(rows: list[tuple[str, bool, str | None, str | None]]) -> tuple[list[ChangedFile], str]:
    files, patches = [], []
    for path, exact, before, after in rows:
        if exact and before != after:
            change, patch = unified(path, before, after)
            files.append(ChangedFile(*change))
            patches.append(patch)
        elif not exact and (before, after) != (None, None):
            files.append(
                ChangedFile(path, "A" if before is None else "D" if after is None else "M", None, None)
            )
    return files, "".join(patches)
