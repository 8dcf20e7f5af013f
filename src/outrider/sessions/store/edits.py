"""The table of the files that each run's edit events name.

Where git cannot say what a run changed, the table holds each file's first and last text, redacted. A run that has
snapshots needs no texts, so for it the same columns hold fingerprints.
"""

from typing import NamedTuple

from outrider.core.diff.unified import fingerprint
from outrider.core.events import Edit, FileDiff
from outrider.sessions.store.database import Store
from outrider.sessions.store.rows import RunRow


class EditTexts(NamedTuple):
    """A file before a run's first edit of it and after the last. None is an absent file."""

    is_exact: bool  # If not, a text was left out or is private, and "" says only that the file was there.
    before: str | None
    after: str | None


class EditFingerprints(NamedTuple):
    """Fingerprints of a file as a run's first edit found it, and as its last left it. None is unknown."""

    found: str | None  # Also None if the file changed between two edits.
    left: str | None
    wording: str | None  # Of the text that it left, whatever a formatter does to that.


def add(store: Store, run: RunRow, edit: Edit | FileDiff) -> None:
    """Note one edit, inside a transaction. A FileDiff stands for an edit whose text Cursor left out."""
    if run.start_snapshot:
        store.db.execute(
            "INSERT INTO edits (run, path, exact, before, fingerprint, after) VALUES (?, ?, 0, ?, ?, ?)"
            " ON CONFLICT (run, path) DO UPDATE SET before = CASE WHEN fingerprint = excluded.before THEN before END,"
            " fingerprint = excluded.fingerprint, after = excluded.after",
            (run.number, edit.path, *_fingerprints(edit)),
        )
    else:
        store.db.execute(
            "INSERT INTO edits VALUES (?, ?, ?, ?, ?, NULL) ON CONFLICT (run, path) DO UPDATE"
            " SET after = excluded.after, exact = exact AND excluded.exact",
            (run.number, edit.path, *_texts(edit)),
        )


def texts_of(store: Store, run: int) -> dict[str, EditTexts]:
    """Return, by path, the edits of a run that has no snapshots."""
    rows = store.db.execute("SELECT path, exact, before, after FROM edits WHERE run = ?", (run,))
    return {path: EditTexts(bool(exact), before, after) for path, exact, before, after in rows}


def fingerprints_of(store: Store, run: int) -> dict[str, EditFingerprints]:
    """Return, by path, the edits of a run that has snapshots."""
    rows = store.db.execute("SELECT path, before, fingerprint, after FROM edits WHERE run = ?", (run,))
    return {path: EditFingerprints(found, left, wording) for path, found, left, wording in rows}


def _texts(edit: Edit | FileDiff) -> EditTexts:
    if isinstance(edit, Edit):
        return EditTexts(not edit.is_private, edit.before, edit.after)
    before = None if edit.status == "A" else ""
    after = None if edit.status == "D" else ""
    return EditTexts(False, before, after)


def _fingerprints(edit: Edit | FileDiff) -> EditFingerprints:
    if isinstance(edit, Edit):
        return EditFingerprints(edit.before_fingerprint, edit.after_fingerprint, edit.wording_fingerprint)
    left = fingerprint(None) if edit.status == "D" else None
    return EditFingerprints(None, left, None)
