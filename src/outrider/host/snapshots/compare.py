"""Finds the files that differ between two snapshots, byte for byte. It does no I/O."""

from collections.abc import Mapping
from enum import Enum
from typing import NamedTuple

from outrider.host.git.tree_scan import covering_path
from outrider.host.snapshots.manifest import ABSENT, Snapshot


class ChangeKind(Enum):
    """Whether git sees a file's change, and if not, why."""

    SEEN = "git sees the change"
    CONVERTED = "a filter or the conversion of line endings hides the change from git"
    IGNORED = "git ignores the file"
    NESTED = "the file is in a nested repository or a submodule"


class Change(NamedTuple):
    """A file's entries on both sides, as they were on disk."""

    old: bytes
    new: bytes
    kind: ChangeKind = ChangeKind.SEEN

    def reversed(self) -> "Change":
        return Change(self.new, self.old, self.kind)


def compare(
    old: Snapshot, new: Snapshot, tree_changes: Mapping[bytes, tuple[bytes, bytes]], *, followed: bool
) -> dict[bytes, Change]:
    """Return the change of each file that differs. A file is left out if either snapshot knows nothing of it.

    `tree_changes` is how the two git trees differ. `followed` says that `new` was taken with `old` as its start.
    """
    candidates = set(tree_changes)
    if new.exact:
        candidates |= _differing_paths(old.outside_git, new.outside_git)
    if old.exact and new.exact:
        candidates |= _differing_paths(old.converted, new.converted)
    changes = {}
    for path in sorted(candidates):
        converted = old.converted.get(path) or new.converted.get(path)
        unchanged = converted.stored if converted else ABSENT
        old_stored, new_stored = tree_changes.get(path, (unchanged, unchanged))
        before = _entry_on_disk(old, path, old_stored)
        after = _entry_on_disk(new, path, new_stored)
        if after is None and followed and before and _was_looked_for(new, path):
            after = ABSENT
        if before is None or after is None or before == after:
            continue
        if not before and _is_in_new_repository(old, new, path):
            continue  # A new repository is more than its files, so it is left whole.
        changes[path] = Change(before, after, _kind(old, new, path, seen=path in tree_changes))
    return changes


def changed_past_limit(old: Snapshot, new: Snapshot) -> list[bytes]:
    """List the files outside git that changed, and of which one snapshot has no copy."""
    if not (old.exact and new.exact):
        return []
    return sorted(
        path for path in _differing_paths(old.uncopied, new.uncopied) if not covering_path(path, old.skipped)
    )


def _entry_on_disk(snapshot: Snapshot, path: bytes, stored: bytes) -> bytes | None:
    """Return a file's entry as it was on disk, or None if the snapshot knows nothing of the file."""
    if path in snapshot.converted:
        return snapshot.converted[path].raw
    if entry := stored or snapshot.outside_git.get(path):
        return entry
    unknown = (snapshot.skipped, snapshot.uncopied, snapshot.unreadable)
    return None if any(covering_path(path, paths) for paths in unknown) else ABSENT


def _is_in_new_repository(old: Snapshot, new: Snapshot, path: bytes) -> bool:
    repository = covering_path(path, new.nested)
    return repository is not None and repository not in old.nested


def _was_looked_for(new: Snapshot, path: bytes) -> bool:
    """Whether `new` looked for a file of its start snapshot. It does so even in a folder that it otherwise skips."""
    if path in new.skipped or covering_path(path, new.unreadable):
        return False
    return new.exact or not covering_path(path, new.nested)


def _kind(old: Snapshot, new: Snapshot, path: bytes, *, seen: bool) -> ChangeKind:
    if path not in old.outside_git and path not in new.outside_git:
        return ChangeKind.SEEN if seen else ChangeKind.CONVERTED
    return (
        ChangeKind.NESTED
        if covering_path(path, old.nested) or covering_path(path, new.nested)
        else ChangeKind.IGNORED
    )


def _differing_paths(old: Mapping[bytes, object], new: Mapping[bytes, object]) -> set[bytes]:
    if old == new:
        return set()
    return {path for path in old.keys() | new.keys() if old.get(path) != new.get(path)}
