"""What a run that has ended changed in its work tree, ignored files and nested repositories included."""

from collections.abc import Mapping
from typing import NamedTuple

from outrider.core import limits
from outrider.core.wording import one_line
from outrider.host.content_store import prune
from outrider.host.git import readable
from outrider.host.rebuildable_files import is_rebuildable
from outrider.host.snapshots import Snapshots
from outrider.host.snapshots.compare import Change, Kind
from outrider.sessions.changes import net_change
from outrider.sessions.store.rows import ChangedFile, RunRow, SessionRow

_LIMITS = (
    f"{limits.IGNORED_FILE_BYTES // limits.MIB} MiB a file, {limits.IGNORED_BYTES // limits.MIB} MiB in all,"
    f" or {limits.IGNORED_FOLDER_FILES:,} files a folder"
)


class Ending(NamedTuple):
    closing: str | None
    files: list[ChangedFile] | None
    ignored_files: list[str]
    notes: list[str]


def ending(
    snapshots: Snapshots, session: SessionRow, run: RunRow, opening: str, closing: str | None
) -> Ending:
    """Blocks. The closing snapshot is taken now if there is none."""
    untidied = closing or snapshots.take(opening)
    closing = net_change.tidied(snapshots, session, opening, untidied)
    changed = snapshots.compare(opening, closing)
    # One of these may be the user's, saved at that moment.
    left_by_checks = _new_files(snapshots, closing, untidied) if session.worktree else []
    files = net_change.listed(snapshots, opening, closing)
    lost = snapshots.past_limit(opening, closing)
    ignored = sorted({*_of_kind(changed, Kind.IGNORED), *lost})
    # Those that did not change are named once, since an agent could change them later.
    unprotected = sorted(map(readable, snapshots.load(closing).uncopied)) if run.sends_instructions else []
    told = {
        "Changed in nested repositories, which a diff does not show": _of_kind(changed, Kind.NESTED),
        "Changed only in what a filter strips or in line endings": _of_kind(changed, Kind.CONVERTED),
        "Made while the checks ran, so not part of the change, and removed with the worktree": left_by_checks,
        "New nested repositories, whose files are not listed": snapshots.new_repositories(opening, closing),
        f"Changed, but past the limit for ignored files ({_LIMITS}), so `undo` cannot restore them": lost,
        f"Past the limit for ignored files ({_LIMITS}), so no copy is kept": [
            path for path in unprotected if path not in lost
        ],
    }
    notes = [f"{what}: {one_line(', '.join(paths), 500)}" for what, paths in told.items() if paths]
    if len(ignored) > limits.IGNORED_LISTED:
        notes.append(
            f"{len(ignored):,} ignored files changed. The first {limits.IGNORED_LISTED:,} are listed."
        )
    prune.keep_only_latest(snapshots.store, snapshots.forget_unchanged(opening, closing))
    return Ending(closing, files, ignored[: limits.IGNORED_LISTED], notes)


def _new_files(snapshots: Snapshots, before: str, after: str) -> list[str]:
    """Those that git sees, other than caches."""
    new = (change.path for change in snapshots.changes(before, after) if change.status == "A")
    return [path for path in new if not is_rebuildable(snapshots.top, path)]


def _of_kind(changed: Mapping[bytes, Change], kind: Kind) -> list[str]:
    return [readable(path) for path, change in changed.items() if change.kind is kind]
