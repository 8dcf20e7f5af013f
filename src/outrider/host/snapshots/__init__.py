"""Snapshots of a work tree, and the net change between two of them.

A snapshot is known by a token. It has the tree that git sees, which diffs are made of, and the raw bytes of every
file, which `undo` and `apply` move. All of it is in the repository's content store, so neither the user's settings
nor the fate of their repository can alter it. Everything here blocks.
"""

import contextlib
import copy
import os
from collections.abc import Collection, Iterator
from typing import TypeVar

from outrider.core.diff.unified import FileChange
from outrider.core.errors import RepositoryError
from outrider.host.content_store.store import ContentStore
from outrider.host.git import Git, readable
from outrider.host.git.tree_scan import Scan, only_files
from outrider.host.paths import Home
from outrider.host.snapshots import compare
from outrider.host.snapshots.capture import Repository, Taking, locate
from outrider.host.snapshots.compare import Change, Kind
from outrider.host.snapshots.folder import SnapshotFolder
from outrider.host.snapshots.git_objects import Objects
from outrider.host.snapshots.manifest import ABSENT, Snapshot, Table, id_in

V = TypeVar("V")

_SUBMODULE = b"160000"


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
        """The same session's snapshots, to be taken of another work tree of the repository."""
        other = copy.copy(self)
        other.top = os.path.realpath(top)
        return other

    @contextlib.contextmanager
    def in_use(self) -> Iterator[Repository]:
        """While this is held the store exists, and nothing is swept from it."""
        repository = locate(self.top)
        shared = ContentStore.of(self._home, self._repo, repository.algorithm) if self._home else None
        with self._folder.choose(shared, repository.algorithm).in_use():
            yield repository

    def write_out(self, token: str, checkout: str) -> None:
        """Make the files of a checkout of ours those of a snapshot. None of its ignored files is deleted."""
        from outrider.host.apply.change_plan import overwrite

        overwrite(self.of_work_tree(checkout), token)

    def take(self, since: str | None = None, *, previous: str | None = None) -> str:
        """Snapshot the work tree and return a new token for it.

        `since` is the snapshot that it will be compared with: what was ignored then stays out of git's tree, and a
        file that it holds is followed even if git now ignores it. A run's opening snapshot has no `since`, but the
        session's `previous` one: what that kept out of git's tree stays out.
        """
        with self._taking(since, previous) as taking:
            return self._folder.save(taking.whole(since or "", self._folder.ours()))

    def glance(self, since: str) -> str:
        """As `take`, but only of what git sees. It serves `changes` and `patch`, and copies no ignored file."""
        with self._taking(since) as taking:
            return self._folder.save(taking.glance(since))

    def of_commit(self, commit: str) -> str:
        """A snapshot of what a commit holds."""
        with self.in_use() as repository:
            tree = Git(self.top).run("rev-parse", "--verify", f"{commit}^{{tree}}").decode().strip()
            Objects(self.store, [repository.objects]).secure(tree)
            return self._folder.save(Snapshot(tree, exact=False))

    def load(self, token: str) -> Snapshot:
        return self._folder.load(token)

    def without(self, before: str, after: str, paths: Collection[bytes]) -> str:
        """A snapshot like `after`, in which these files are as they were in `before`."""
        old, new = self.load(before), copy.copy(self.load(after))
        new.converted = _reverted(old.converted, new.converted, paths)
        new.unseen = _reverted(old.unseen, new.unseen, paths)
        new.large = {path for path in new.large | old.large if path in new.unseen}
        in_trees = self._in_trees(before, after)
        edits = {path: in_trees[path][0] for path in paths if path in in_trees}
        with self.in_use() as repository:
            variables = Objects(self.store, [repository.objects, old.borrowed]).variables
            new.tree = Scan(self.top, self.store.scratch(), variables=variables).graft(new.tree, "", edits)
            return self._folder.save(new)

    def forget_unchanged(self, opening: str, closing: str) -> set[str]:
        """Let go of the large unseen files that a run did not change, such as a database. Returns their ids.

        The snapshots then skip them, which leaves every comparison among them as it was.
        """
        old, new = self.load(opening), self.load(closing)
        unchanged = {path: old.unseen[path] for path in old.large if old.unseen[path] == new.unseen.get(path)}
        if not unchanged:
            return set()
        with self.store.in_use():
            for token in (*self._folder.taken_since(opening), opening):
                snapshot = copy.copy(self.load(token))
                snapshot.unseen = {
                    path: entry for path, entry in snapshot.unseen.items() if path not in unchanged
                }
                snapshot.large = snapshot.large - unchanged.keys()
                snapshot.skipped = snapshot.skipped | unchanged.keys()
                self._folder.save(snapshot, token)
        return set(map(id_in, unchanged.values()))

    def compare(self, before: str, after: str) -> dict[bytes, Change]:
        """Each file whose bytes differ, whether or not git sees it."""
        return self._compare(before, after, self._in_trees(before, after))

    def entries(self, before: str, after: str) -> dict[bytes, tuple[bytes, bytes]]:
        """Each changed file's `MODE OBJECT` on both sides, empty where it is absent."""
        return {path: (change.old, change.new) for path, change in self.compare(before, after).items()}

    def entries_at(self, token: str, paths: Collection[bytes]) -> dict[bytes, bytes]:
        """What a snapshot has at these paths."""
        if not paths:
            return {}
        snapshot = self.load(token)
        lines = self.objects(token).git().run("ls-tree", "-r", "-z", snapshot.tree).split(b"\0")
        parted = (line.partition(b"\t") for line in lines)
        found = {
            path: summary.replace(b" blob", b"")
            for summary, _, path in parted
            if summary.startswith((b"10", b"12"))
        }
        found |= snapshot.unseen | {path: file.raw for path, file in snapshot.converted.items()}
        return {path: found.get(path, ABSENT) for path in paths}

    def changes(self, before: str, after: str) -> list[FileChange]:
        """The files that differ as git sees them, in its order. A rename is a deletion and an addition."""
        _, seen_by_git = self.compare_and_count(before, after)
        return seen_by_git

    def compare_and_count(self, before: str, after: str) -> tuple[dict[bytes, Change], list[FileChange]]:
        """Return what `compare` and `changes` would, and ask git only once."""
        fields = self._diff(before, after, "--raw", "--numstat").split(b"\0")[:-1]
        count = len(fields) // 3
        raw, numbers = fields[: 2 * count], fields[2 * count :]
        changed = self._compare(before, after, _parsed(raw))
        found = []
        for summary, path, line in zip(raw[::2], raw[1::2], numbers, strict=True):
            if path in changed and changed[path].kind is Kind.SEEN:
                added, removed = (None if n == b"-" else int(n) for n in line.split(b"\t")[:2])
                found.append(FileChange(readable(path), chr(summary[-1]).replace("T", "M"), added, removed))
        return changed, found

    def patch(self, before: str, after: str, only: set[str] | None = None) -> bytes:
        """The same change as `changes`, for `git apply`; with `only`, just at those paths."""
        listing, _, patch = self._diff(before, after, "--raw", "--patch", "--binary").partition(b"\0\0")
        raw = listing.split(b"\0") if listing else []
        shown = self._shown(before, after, raw)
        wanted = [path in shown and (only is None or readable(path) in only) for path in raw[1::2]]
        return patch if all(wanted) else only_files(patch, wanted)

    def past_limit(self, before: str, after: str) -> list[str]:
        """The ignored files, and folders, that changed and were too large to copy."""
        return list(map(readable, compare.changed_past_limit(self.load(before), self.load(after))))

    def new_repositories(self, before: str, after: str) -> list[str]:
        """The nested repositories that were made in between. `compare` lists none of their files."""
        return sorted(map(readable, self.load(after).nested - self.load(before).nested))

    def save_table(self, table: Table) -> str:
        """Keep a table under a new token. Call it inside the `in_use` in which its contents were added."""
        return self._folder.save_table(table)

    def load_table(self, token: str) -> Table:
        return self._folder.load_table(token)

    def objects(self, *tokens: str) -> Objects:
        """The store's objects. A snapshot of format 1 also needs the repository's, wherever that is now."""
        lenders = {self.load(token).borrowed for token in tokens} - {""}
        if lenders:
            with contextlib.suppress(RepositoryError):
                lenders.add(locate(self.top).objects)
        return Objects(self.store, lenders)

    def _shown(self, before: str, after: str, raw: list[bytes]) -> set[bytes]:
        changes = self._compare(before, after, _parsed(raw))
        return {path for path, change in changes.items() if change.kind is Kind.SEEN}

    def _compare(
        self, before: str, after: str, in_trees: dict[bytes, tuple[bytes, bytes]]
    ) -> dict[bytes, Change]:
        new = self.load(after)
        return compare.compare(self.load(before), new, in_trees, followed=new.since == before)

    def _in_trees(self, before: str, after: str) -> dict[bytes, tuple[bytes, bytes]]:
        return _parsed(self._diff(before, after, "--raw").split(b"\0")[:-1])

    def _diff(self, before: str, after: str, *options: str) -> bytes:
        trees = self.load(before).tree, self.load(after).tree
        if trees[0] == trees[1]:
            return b""
        git = self.objects(before, after).git()
        done = git.attempt("diff-tree", "-r", "-z", "--no-renames", *options, *trees)
        try:
            return git.checked(done)
        except RepositoryError as error:
            raise RepositoryError(
                f"The snapshots of {self.top} cannot be compared. {error.cause}",
                "Use `git diff` there instead.",
            ) from error

    @contextlib.contextmanager
    def _taking(self, since: str | None, previous: str | None = None) -> Iterator[Taking]:
        with self.in_use() as repository:
            opening = self.load(since) if since else Snapshot("")
            if previous:
                opening.skipped = self.load(previous).withheld
            yield Taking(repository, self.store, opening)


def _parsed(raw: list[bytes]) -> dict[bytes, tuple[bytes, bytes]]:
    """Both sides of each path of a raw diff. A submodule's commit is no file."""
    found = {}
    for summary, path in zip(raw[::2], raw[1::2], strict=True):
        old_mode, new_mode, old, new, _ = summary[1:].split()
        found[path] = _entry(old_mode, old), _entry(new_mode, new)
    return found


def _entry(mode: bytes, id: bytes) -> bytes:
    return ABSENT if mode in (b"000000", _SUBMODULE) else mode + b" " + id


def _reverted(old: dict[bytes, V], new: dict[bytes, V], paths: Collection[bytes]) -> dict[bytes, V]:
    kept = {path: value for path, value in new.items() if path not in paths}
    return kept | {path: old[path] for path in paths if path in old}
