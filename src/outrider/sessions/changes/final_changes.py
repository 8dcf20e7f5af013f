"""What a run that has ended changed in its work tree, ignored files and nested repositories included."""

from collections.abc import Mapping

from msgspec import Struct

from outrider.core import limits
from outrider.host.content_store import prune
from outrider.host.git.command import readable
from outrider.host.rebuildable_files import is_rebuildable
from outrider.host.snapshots.compare import Change, ChangeKind
from outrider.host.snapshots.session_snapshots import Snapshots
from outrider.sessions.changes import net_change
from outrider.sessions.path_lists import path_list
from outrider.sessions.store.rows import ChangedFile, RunRow, SessionRow

_LIMITS = (
    f"{limits.IGNORED_FILE_BYTES // limits.MIB} MiB a file, {limits.IGNORED_BYTES // limits.MIB} MiB in all,"
    f" or {limits.IGNORED_FOLDER_FILES:,} files a folder"
)


class FinalChanges(Struct, frozen=True):
    """A run's change as it is stored with the run's end."""

    files: list[ChangedFile] | None  # None if that is unknown.
    start_snapshot: str | None = None  # With none, the files are those that the agent's edits name.
    end_snapshot: str | None = None
    ignored_files: list[str] = []
    notes: list[str] = []


def unknown(run: RunRow, why: str) -> FinalChanges:
    """Return the change of a run of which git could not tell."""
    return FinalChanges(None, run.start_snapshot, notes=[f"What this run changed is unknown. {why}"])


def in_work_tree(
    snapshots: Snapshots, session: SessionRow, run: RunRow, last_snapshot: str | None
) -> FinalChanges:
    """Compare the run's start snapshot with `last_snapshot`, or with one that is taken now. It blocks."""
    start = run.start_snapshot
    assert start
    with_artifacts = last_snapshot or snapshots.take(start)
    end = net_change.without_artifacts(snapshots, session, start, with_artifacts)
    changed, seen_by_git = snapshots.compare_and_count(start, end)
    files = [ChangedFile(*file) for file in seen_by_git]
    too_large = snapshots.past_limit(start, end)
    ignored = sorted({*_of_kind(changed, ChangeKind.IGNORED), *too_large})

    # One of these may be the user's, saved at that moment.
    left_by_checks = []
    if session.worktree and end != with_artifacts:
        left_by_checks = _new_files(snapshots, end, with_artifacts)
    # Those that did not change are named once in a session, since an agent could change them later.
    unprotected = []
    if run.sends_instructions:
        uncopied = sorted(map(readable, snapshots.load(end).uncopied))
        unprotected = [path for path in uncopied if path not in too_large]

    paths_by_heading = {
        "Changed in nested repositories, which a diff does not show": _of_kind(changed, ChangeKind.NESTED),
        "Changed only in what a filter strips or in line endings": _of_kind(changed, ChangeKind.CONVERTED),
        "Made while the checks ran, so not part of the change, and removed with the worktree": left_by_checks,
        "New nested repositories, whose files are not listed": snapshots.new_repositories(start, end),
        f"Changed, but past the limit for ignored files ({_LIMITS}), so `undo` cannot restore them": too_large,
        f"Past the limit for ignored files ({_LIMITS}), so no copy is kept": unprotected,
    }
    notes = [f"{heading}: {path_list(paths)}" for heading, paths in paths_by_heading.items() if paths]
    if len(ignored) > limits.IGNORED_LISTED:
        notes.append(
            f"{len(ignored):,} ignored files changed. The first {limits.IGNORED_LISTED:,} are listed."
        )
    prune.keep_only_latest(snapshots.store, snapshots.forget_unchanged(start, end))
    return FinalChanges(files, start, end, ignored[: limits.IGNORED_LISTED], notes)


def _new_files(snapshots: Snapshots, before: str, after: str) -> list[str]:
    """Return the new files that git sees, other than caches."""
    added = [change.path for change in snapshots.changes(before, after) if change.status == "A"]
    return [path for path in added if not is_rebuildable(snapshots.top, path)]


def _of_kind(changed: Mapping[bytes, Change], kind: ChangeKind) -> list[str]:
    return [readable(path) for path, change in changed.items() if change.kind is kind]
