"""Which files differ between two snapshots, byte for byte. It does no I/O."""

from collections.abc import Mapping
from enum import Enum
from typing import NamedTuple

from outrider.host.git.tree_scan import cover
from outrider.host.snapshots.manifest import ABSENT, Snapshot


class Kind(Enum):
    SEEN = "git sees the change"
    CONVERTED = "a filter or the conversion of line endings hides the change from git"
    IGNORED = "git ignores the file"
    NESTED = "the file is in a nested repository or a submodule"


class Change(NamedTuple):
    """A file's entries on both sides, as they were on disk."""

    old: bytes
    new: bytes
    kind: Kind = Kind.SEEN

    def reversed(self) -> "Change":
        return Change(self.new, self.old, self.kind)


def compare(
    old: Snapshot, new: Snapshot, in_trees: Mapping[bytes, tuple[bytes, bytes]], *, followed: bool
) -> dict[bytes, Change]:
    """`in_trees` is how the two trees differ. `followed` says that `new` was taken since `old`.

    A file is left out where either side does not know it.
    """
    candidates = set(in_trees)
    if new.exact:
        candidates |= _differing(old.unseen, new.unseen)
    if old.exact and new.exact:
        candidates |= _differing(old.converted, new.converted)
    changes = {}
    for path in sorted(candidates):
        converted = old.converted.get(path) or new.converted.get(path)
        unchanged = converted.stored if converted else ABSENT
        old_stored, new_stored = in_trees.get(path, (unchanged, unchanged))
        before = _version(old, path, old_stored)
        after = _version(new, path, new_stored)
        if after is None and followed and before and _was_looked_for(new, path):
            after = ABSENT
        if before is None or after is None or before == after:
            continue
        if not before and (root := cover(path, new.nested)) and root not in old.nested:
            continue  # A new repository is more than its files, so it is left whole.
        changes[path] = Change(before, after, _kind(old, new, path, seen=path in in_trees))
    return changes


def changed_past_limit(old: Snapshot, new: Snapshot) -> list[bytes]:
    """The unseen files that changed, of which one side has no copy."""
    if not (old.exact and new.exact):
        return []
    return sorted(path for path in _differing(old.uncopied, new.uncopied) if not cover(path, old.skipped))


def _version(snapshot: Snapshot, path: bytes, stored: bytes) -> bytes | None:
    """None if the snapshot does not know the file."""
    if path in snapshot.converted:
        return snapshot.converted[path].raw
    if entry := stored or snapshot.unseen.get(path):
        return entry
    unknown = (snapshot.skipped, snapshot.uncopied, snapshot.unreadable)
    return None if any(cover(path, paths) for paths in unknown) else ABSENT


def _was_looked_for(new: Snapshot, path: bytes) -> bool:
    """A snapshot looks for each file of its opening, even in a folder that it otherwise skips."""
    if path in new.skipped or cover(path, new.unreadable):
        return False
    return new.exact or not cover(path, new.nested)


def _kind(old: Snapshot, new: Snapshot, path: bytes, *, seen: bool) -> Kind:
    if path not in old.unseen and path not in new.unseen:
        return Kind.SEEN if seen else Kind.CONVERTED
    return Kind.NESTED if cover(path, old.nested) or cover(path, new.nested) else Kind.IGNORED


def _differing(old: Mapping[bytes, object], new: Mapping[bytes, object]) -> set[bytes]:
    if old == new:
        return set()
    return {path for path in old.keys() | new.keys() if old.get(path) != new.get(path)}
