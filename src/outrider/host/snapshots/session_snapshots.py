"""One session's snapshots of a work tree, and the net change between two of them.

A snapshot is named by a token. It holds the tree that git sees, from which diffs are made, and the raw bytes of every
file, which `undo` and `apply` write. Both are in the repository's content store, so a snapshot does not depend on the
user's settings or on what later happens to their repository. Everything here blocks.
"""

import contextlib
import copy
import os
from collections.abc import Collection, Iterator
from typing import TypeVar

from outrider.core.diff.unified import FileChange
from outrider.core.errors import RepositoryError
from outrider.host.content_store.store import ContentStore
from outrider.host.git.command import Git, readable
from outrider.host.git.merge import SUBMODULE_MODE, is_file_entry
from outrider.host.git.tree_scan import TreeScan, filter_patch
from outrider.host.paths import Home
from outrider.host.snapshots import compare
from outrider.host.snapshots.capture import RepositoryLayout, SnapshotCapture, find_layout
from outrider.host.snapshots.compare import Change, ChangeKind
from outrider.host.snapshots.folder import SnapshotFolder
from outrider.host.snapshots.git_objects import StoreObjects
from outrider.host.snapshots.manifest import ABSENT, Snapshot, VersionTable, id_in

V = TypeVar("V")

_ABSENT_MODE = b"000000"


class Snapshots:
    """One session's snapshots of the work tree at `top`. Threads and processes may share one.

    `folder` is the session's, and names its store. The first to take a snapshot passes `home`, and `repo` if `top` is
    a worktree of another checkout, to choose that store.
    """

    def __init__(self, top: str, folder: str, home: Home | None = None, repo: str | None = None) -> None:
        self.top = os.path.realpath(top)
        self._folder = SnapshotFolder(os.path.abspath(folder))
        self._home = home
        self._repo = repo or self.top

    @property
    def store(self) -> ContentStore:
        return self._folder.store()

    def of_work_tree(self, top: str) -> "Snapshots":
        """Return the same session's snapshots, set to capture another work tree of the repository."""
        other = copy.copy(self)
        other.top = os.path.realpath(top)
        return other

    @contextlib.contextmanager
    def in_use(self) -> Iterator[RepositoryLayout]:
        """Make sure that the store exists, and keep anything from being erased from it during the block."""
        layout = find_layout(self.top)
        shared = ContentStore.of(self._home, self._repo, layout.algorithm) if self._home else None
        with self._folder.choose_store(shared, layout.algorithm).in_use():
            yield layout

    def write_out(self, token: str, checkout: str) -> None:
        """Give one of our own checkouts the files of a snapshot. None of its ignored files is deleted."""
        from outrider.host.apply.change_plan import overwrite

        overwrite(self.of_work_tree(checkout), token)

    def take(self, since: str | None = None, *, previous: str | None = None) -> str:
        """Snapshot the work tree and return a new token for it.

        `since` is the snapshot that this one will be compared with. What was ignored then stays out of git's tree,
        and a file that it holds is followed even if git now ignores it. A run's start snapshot has no `since`. It
        passes the session's `previous` snapshot, so that what was withheld from git's tree then stays out.
        """
        with self._capturing(since, previous) as capture:
            snapshot = capture.everything(since or "", self._folder.outrider_folder())
            return self._folder.save(snapshot)

    def take_tree_only(self, since: str) -> str:
        """Snapshot only what git sees. That is enough for `changes` and `patch`, and copies no ignored file."""
        with self._capturing(since) as capture:
            return self._folder.save(capture.tree_only(since))

    def of_commit(self, commit: str) -> str:
        """Make a snapshot of what a commit holds, and return its token."""
        with self.in_use() as layout:
            tree = Git(self.top).run("rev-parse", "--verify", f"{commit}^{{tree}}").decode().strip()
            StoreObjects(self.store, [layout.objects]).make_self_contained(tree)
            return self._folder.save(Snapshot(tree, exact=False))

    def load(self, token: str) -> Snapshot:
        return self._folder.load(token)

    def without(self, before: str, after: str, paths: Collection[bytes]) -> str:
        """Make a snapshot like `after`, in which these files are as they were in `before`."""
        old = self.load(before)
        new = copy.copy(self.load(after))
        new.converted = _reverted(old.converted, new.converted, paths)
        new.outside_git = _reverted(old.outside_git, new.outside_git, paths)
        new.large = {path for path in new.large | old.large if path in new.outside_git}
        tree_changes = self._tree_changes(before, after)
        edits = {path: tree_changes[path][0] for path in paths if path in tree_changes}
        with self.in_use() as layout:
            variables = StoreObjects(self.store, [layout.objects, old.repository_objects]).variables
            scan = TreeScan(self.top, self.store.scratch(), variables=variables)
            new.tree = scan.edit_tree(new.tree, "", edits)
            return self._folder.save(new)

    def forget_unchanged(self, start: str, end: str) -> set[str]:
        """Drop the large files outside git that a run did not change, such as a database, and return their ids.

        The run's snapshots then list those files as skipped, so every comparison among them stays the same.
        """
        old = self.load(start)
        new = self.load(end)
        unchanged = {
            path: old.outside_git[path]
            for path in old.large
            if old.outside_git[path] == new.outside_git.get(path)
        }
        if not unchanged:
            return set()
        with self.store.in_use():
            for token in (*self._folder.taken_since(start), start):
                snapshot = copy.copy(self.load(token))
                snapshot.outside_git = {
                    path: entry for path, entry in snapshot.outside_git.items() if path not in unchanged
                }
                snapshot.large = snapshot.large - unchanged.keys()
                snapshot.skipped = snapshot.skipped | unchanged.keys()
                self._folder.save(snapshot, token)
        return set(map(id_in, unchanged.values()))

    def compare(self, before: str, after: str) -> dict[bytes, Change]:
        """Return each file whose bytes differ, whether or not git sees it."""
        return self._compare(before, after, self._tree_changes(before, after))

    def entries(self, before: str, after: str) -> dict[bytes, tuple[bytes, bytes]]:
        """Return each changed file's `MODE OBJECT` on both sides. It is empty where the file is absent."""
        return {path: (change.old, change.new) for path, change in self.compare(before, after).items()}

    def entries_at(self, token: str, paths: Collection[bytes]) -> dict[bytes, bytes]:
        """Return the entry that a snapshot has at each of these paths."""
        if not paths:
            return {}
        snapshot = self.load(token)
        listing = self.objects(token).git().run("ls-tree", "-r", "-z", snapshot.tree)
        entries = {}
        for line in listing.split(b"\0"):
            summary, _, path = line.partition(b"\t")
            if is_file_entry(summary):
                entries[path] = summary.replace(b" blob", b"")
        entries |= snapshot.outside_git
        entries |= {path: file.raw for path, file in snapshot.converted.items()}
        return {path: entries.get(path, ABSENT) for path in paths}

    def changes(self, before: str, after: str) -> list[FileChange]:
        """List the files that differ as git sees them, in git's order. A rename is a deletion and an addition."""
        _, file_changes = self.compare_and_count(before, after)
        return file_changes

    def compare_and_count(self, before: str, after: str) -> tuple[dict[bytes, Change], list[FileChange]]:
        """Return what `compare` and `changes` would, and ask git only once."""
        fields = self._diff(before, after, "--raw", "--numstat").split(b"\0")[:-1]
        # First come a summary and a path for each file, and then each file's line counts.
        file_count = len(fields) // 3
        raw_diff = fields[: 2 * file_count]
        line_counts = fields[2 * file_count :]
        changed = self._compare(before, after, _parse_raw_diff(raw_diff))
        file_changes = [
            _file_change(path, summary, counts)
            for summary, path, counts in zip(raw_diff[::2], raw_diff[1::2], line_counts, strict=True)
            if path in changed and changed[path].kind is ChangeKind.SEEN
        ]
        return changed, file_changes

    def patch(self, before: str, after: str, only: set[str] | None = None) -> bytes:
        """Return the same change as `changes`, as a patch for `git apply`. `only` limits it to those paths."""
        listing, _, patch = self._diff(before, after, "--raw", "--patch", "--binary").partition(b"\0\0")
        raw_diff = listing.split(b"\0") if listing else []
        shown = self._paths_to_show(before, after, raw_diff)
        wanted = [path in shown and (only is None or readable(path) in only) for path in raw_diff[1::2]]
        return patch if all(wanted) else filter_patch(patch, wanted)

    def past_limit(self, before: str, after: str) -> list[str]:
        """List the ignored files and folders that changed and were too large to copy."""
        return list(map(readable, compare.changed_past_limit(self.load(before), self.load(after))))

    def new_repositories(self, before: str, after: str) -> list[str]:
        """List the nested repositories that were made in between. `compare` lists none of their files."""
        return sorted(map(readable, self.load(after).nested - self.load(before).nested))

    def save_table(self, table: VersionTable) -> str:
        """Save a table under a new token. Call this inside the `in_use` in which its contents were added."""
        return self._folder.save_table(table)

    def load_table(self, token: str) -> VersionTable:
        return self._folder.load_table(token)

    def objects(self, *tokens: str) -> StoreObjects:
        """Return the store's objects. A snapshot of format 1 also needs the repository's, wherever that is now."""
        alternates = {self.load(token).repository_objects for token in tokens} - {""}
        if alternates:
            with contextlib.suppress(RepositoryError):
                alternates.add(find_layout(self.top).objects)
        return StoreObjects(self.store, alternates)

    def _paths_to_show(self, before: str, after: str, raw_diff: list[bytes]) -> set[bytes]:
        """Return the paths of a raw diff that count as changed. A file that was ignored on one side does not."""
        changes = self._compare(before, after, _parse_raw_diff(raw_diff))
        return {path for path, change in changes.items() if change.kind is ChangeKind.SEEN}

    def _compare(
        self, before: str, after: str, tree_changes: dict[bytes, tuple[bytes, bytes]]
    ) -> dict[bytes, Change]:
        new = self.load(after)
        return compare.compare(self.load(before), new, tree_changes, followed=new.since == before)

    def _tree_changes(self, before: str, after: str) -> dict[bytes, tuple[bytes, bytes]]:
        """Return both entries of each path at which the two git trees differ."""
        return _parse_raw_diff(self._diff(before, after, "--raw").split(b"\0")[:-1])

    def _diff(self, before: str, after: str, *options: str) -> bytes:
        old_tree = self.load(before).tree
        new_tree = self.load(after).tree
        if old_tree == new_tree:
            return b""
        git = self.objects(before, after).git()
        done = git.attempt("diff-tree", "-r", "-z", "--no-renames", *options, old_tree, new_tree)
        try:
            return git.checked(done)
        except RepositoryError as error:
            raise RepositoryError(
                f"The snapshots of {self.top} cannot be compared. {error.cause}",
                "Use `git diff` there instead.",
            ) from error

    @contextlib.contextmanager
    def _capturing(self, since: str | None, previous: str | None = None) -> Iterator[SnapshotCapture]:
        with self.in_use() as layout:
            start = self.load(since) if since else Snapshot("")
            if previous:
                start.skipped = self.load(previous).withheld
            yield SnapshotCapture(layout, self.store, start)


def _file_change(path: bytes, summary: bytes, counts: bytes) -> FileChange:
    """Describe one file, from its lines in `--raw` and `--numstat`. A change of type counts as a modification."""
    status = chr(summary[-1]).replace("T", "M")
    added, removed = counts.split(b"\t")[:2]
    return FileChange(readable(path), status, _line_count(added), _line_count(removed))


def _line_count(field: bytes) -> int | None:
    """Read a count of `--numstat`, which is a dash for a binary file."""
    return None if field == b"-" else int(field)


def _parse_raw_diff(raw_diff: list[bytes]) -> dict[bytes, tuple[bytes, bytes]]:
    """Return the old and new entry of each path in a raw diff. A submodule counts as an absent file."""
    entries = {}
    for summary, path in zip(raw_diff[::2], raw_diff[1::2], strict=True):
        old_mode, new_mode, old_id, new_id, _ = summary[1:].split()
        entries[path] = _entry(old_mode, old_id), _entry(new_mode, new_id)
    return entries


def _entry(mode: bytes, id: bytes) -> bytes:
    return ABSENT if mode in (_ABSENT_MODE, SUBMODULE_MODE) else mode + b" " + id


def _reverted(old: dict[bytes, V], new: dict[bytes, V], paths: Collection[bytes]) -> dict[bytes, V]:
    """Return `new`, with the values that `old` has at `paths`."""
    others = {path: value for path, value in new.items() if path not in paths}
    return others | {path: old[path] for path in paths if path in old}
