"""What a run changed. Git says, where it can; elsewhere the run's edit events are folded."""

import asyncio
import os

from outrider.core.diffs import unified
from outrider.core.events import Edit, FileDiff
from outrider.core.runtime import Env
from outrider.host.git import Git, readable
from outrider.host.paths import Home, snapshot_folder
from outrider.host.snapshots import Snapshots
from outrider.sessions.records import File, Run, Session
from outrider.sessions.store import Store


def remember(store: Store, run: Run, edit: Edit | FileDiff) -> None:
    """Inside a transaction. A FileDiff stands for an edit whose text Cursor left out."""
    values: tuple[object, ...]
    if isinstance(edit, FileDiff):
        values = (False, None if edit.status == "A" else "", None if edit.status == "D" else "", None)
    else:
        is_exact = not edit.is_private
        values = (
            (False, None, None, edit.left) if run.opening else (is_exact, edit.before, edit.after, edit.left)
        )
    store.db.execute(
        "INSERT INTO edits VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT (run, path) DO UPDATE"
        " SET after = excluded.after, exact = exact AND excluded.exact, fingerprint = excluded.fingerprint",
        (run.number, edit.path, *values),
    )


def edited(store: Store, run: Run) -> list[tuple[str, str | None]]:
    """Each file that the agent edited, with the fingerprint of how it left it, if that is known."""
    return store.db.execute("SELECT path, fingerprint FROM edits WHERE run = ?", (run.number,)).fetchall()


async def folded(store: Store, *runs: int) -> tuple[list[File], str]:
    """The net change of these runs' edits, and its patch."""
    edits: dict[str, tuple[str, bool, str | None, str | None]] = {}
    for run in runs:
        for path, exact, before, after in store.db.execute(
            "SELECT path, exact, before, after FROM edits WHERE run = ?", (run,)
        ):
            _, was_exact, first, _ = edits.get(path, (path, exact, before, after))
            edits[path] = path, exact and was_exact, first, after
    return await asyncio.to_thread(_fold, [edits[path] for path in sorted(edits)]) if edits else ([], "")


def _fold(rows: list[tuple[str, bool, str | None, str | None]]) -> tuple[list[File], str]:
    files, patches = [], []
    for path, exact, before, after in rows:
        if exact and before != after:
            change, patch = unified(path, before, after)
            files.append(File(*change))
            patches.append(patch)
        elif not exact and (before, after) != (None, None):
            files.append(File(path, "A" if before is None else "D" if after is None else "M", None, None))
    return files, "".join(patches)


def between(
    snapshots: Snapshots, opening: str, closing: str | None, litter: dict[str, str]
) -> tuple[str, list[File]]:
    """Blocks. The closing snapshot, taken now if there is none, and the change up to it."""
    closing = _tidied(snapshots, opening, closing or snapshots.take(opening), litter)
    return closing, [File(*change) for change in snapshots.changes(opening, closing)]


def _tidied(snapshots: Snapshots, before: str, after: str, litter: dict[str, str]) -> str:
    """`after` without the files that are still just as a check or a set-up left them."""
    changed = snapshots.entries(before, after) if litter else {}
    stray = {path: old for path, (old, new) in changed.items() if litter.get(readable(path)) == new.decode()}
    return snapshots.amended(after, stray) if stray else after


def snapshots_of(home: Home, session: Session, top: str | None = None) -> Snapshots:
    """All of a session's snapshots share a folder, whichever work tree they are of."""
    return Snapshots(top or session.place.repo, snapshot_folder(os.path.join(home.sessions, session.uid)))


def now(home: Home, session: Session, since: str) -> str:
    """Blocks. A snapshot of the session's work tree, to compare with `since`."""
    snapshots = snapshots_of(home, session)
    return _tidied(snapshots, since, snapshots.take(since), session.litter)


def pushed(snapshots: Snapshots, top: str, branch: str, first: Run, env: Env) -> tuple[str, str, str]:
    """Blocks. Fetch a cloud agent's branch: its tip, and snapshots of where it forked and of that tip."""
    from outrider.host.worktrees import fetch

    start = first.prepared.get("create", {}).get("repos", [{}])[0].get("startingRef") or "HEAD"
    tip, trunk = fetch(top, [branch, start], dict(env), first.id)
    fork = Git(top).run("merge-base", tip, trunk).decode().strip()
    return tip, snapshots.of_commit(fork), snapshots.of_commit(tip)


async def none_pushed(store: Store, run: Run, top: str, tip: str) -> bool:
    """Whether the run edited files, and the commit `tip` has every one of them as it was before."""
    query = "SELECT path, before FROM edits WHERE run = ? AND exact AND before IS NOT after AND path NOT LIKE '/%'"
    edits = store.db.execute(query, (run.number,)).fetchall()

    def as_before(path: str, before: str | None) -> bool:
        done = Git(top).attempt("cat-file", "blob", f"{tip}:{path}")
        return before == (None if done.returncode else done.stdout.decode(errors="replace"))

    return bool(edits) and await asyncio.to_thread(lambda: all(as_before(*edit) for edit in edits))


async def patch(
    home: Home, store: Store, session: Session, runs: list[Run], *, whole: bool
) -> tuple[list[File], bytes]:
    """The net change of these runs, which are all of the session's if `whole`."""
    writing = [run for run in runs if run.options.mode != "plan" and (run.ended is None or run.files != [])]
    if whole and session.worktree:
        before, after = session.worktree.start, ""
    elif not (seen := [run for run in writing if run.opening]):
        files, text = await folded(store, *(run.number for run in writing))
        return files, text.encode()
    else:
        before, after = str(seen[0].opening), "" if whole and session.undone else seen[-1].closing or ""
    # What the user changed between runs, in files that no run touched, is not the session's.
    known = whole and not session.worktree and all(run.ended and run.files is not None for run in writing)
    only = {file.path for run in writing for file in run.files or ()} if known else None

    def compare() -> tuple[list[File], bytes]:
        snapshots = snapshots_of(home, session)
        closing, files = between(snapshots, before, after, {} if after else session.litter)
        shown = [file for file in files if only is None or file.path in only]
        return shown, snapshots.patch(before, closing, only)

    return await asyncio.to_thread(compare)
