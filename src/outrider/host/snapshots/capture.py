"""Takes one snapshot: the tree that git sees, and the raw bytes of all that it converts or does not see."""

import contextlib
import hashlib
import os
import stat
from collections.abc import Mapping
from typing import NamedTuple

from outrider.core import limits
from outrider.core.errors import RepositoryError
from outrider.host import files
from outrider.host.background_call import beside
from outrider.host.content_store.store import ContentStore, id_of
from outrider.host.git import Git
from outrider.host.git.merge import REGULAR, SYMLINK, git_mode
from outrider.host.git.tree_scan import Scan, cover, folder_above
from outrider.host.snapshots.conversions import Conversions
from outrider.host.snapshots.file_id_cache import KnownFiles
from outrider.host.snapshots.files_outside_git import Unseen, lasting_signature
from outrider.host.snapshots.git_objects import Objects
from outrider.host.snapshots.manifest import (
    Converted,
    Snapshot,
    entry_of,
    id_in,
    mode_in,
    unusual_permissions,
)

# A shorter text may be the same as an ignored file's by chance.
_TELLING_BYTES = 32
_LARGE_BYTES = limits.MIB


class Repository(NamedTuple):
    """Where git keeps a work tree's things."""

    top: str
    algorithm: str
    objects: str
    index_file: str
    lfs: str


def locate(top: str) -> Repository:
    asked = ("--show-object-format", "--show-cdup", "--git-path", "objects", "--git-path", "index")
    # Split from both ends, since git does not quote a line break in the paths.
    algorithm, way_up, paths = os.fsdecode(Git(top).run("rev-parse", *asked)).split("\n", 2)
    if way_up:
        raise RepositoryError(
            f"{top} is not the top of a git work tree.", "Restore its .git, or run `git init`."
        )
    common, _, index = paths.removesuffix("\n").partition("objects\n")
    common = os.path.join(top, common)
    return Repository(top, algorithm, f"{common}objects", os.path.join(top, index), f"{common}lfs/objects")


class Taking:
    """`opening` is the snapshot that this one is to be compared with. It is empty if there is none."""

    def __init__(self, repository: Repository, store: ContentStore, opening: Snapshot) -> None:
        self._repository = repository
        self._top = os.fsencode(repository.top)
        self._store = store
        self._opening = opening
        self._objects = Objects(store, [repository.objects, self._opening.borrowed])
        self._known = KnownFiles(store, repository.top)
        self._conversions = Conversions(repository.top)
        self._unseen_before = {id_in(entry): path for path, entry in opening.unseen.items()}
        self._uncopied_before = set(opening.uncopied.values())
        self._index = store.scratch()
        self._scan = Scan(
            repository.top,
            self._index,
            variables=self._objects.variables,
            withhold=self._was_unseen if opening.unseen or opening.uncopied else None,
            hash_plainly=self._hash_plainly,
        )
        self._withheld: set[bytes] = set()
        self._raw: dict[bytes, bytes] = {}
        self._filters: dict[bytes, str] = {}
        self._permissions: dict[bytes, int] = {}

    def glance(self, since: str) -> Snapshot:
        """Only what git sees, which is enough for a diff."""
        snapshot = Snapshot(self._tree(), since, exact=False)
        snapshot.skipped = self._scan.ignored | self._scan.nested | self._scan.withheld
        return self._finished(snapshot)

    def whole(self, since: str, ours: str) -> Snapshot:
        with beside(self._tracked_and_converted) as tracked:
            snapshot = Snapshot(self._tree(), since)
        for path, stored in (tracked() | self._scan.hashed).items():
            raw = stored and self._raw_entry(path, stored)
            if raw and not self._conversions.trusts_modes:
                raw = entry_of(self._stored_mode(mode_in(raw), stored), id_in(raw))
            if raw and raw != stored:
                snapshot.converted[path] = Converted(raw, stored)
        self._add_unseen(snapshot, ours)
        snapshot.permissions = self._permissions
        return self._finished(snapshot)

    def _tracked_and_converted(self) -> dict[bytes, bytes]:
        return self._conversions.tracked(self._store, self._repository.index_file, self._known.resized)

    def _tree(self) -> str:
        """What was ignored at the opening stays out, and a file that it held is followed though git now ignores it."""
        opening = self._opening
        tree = self._scan.tree({*opening.skipped, *opening.unseen, *opening.uncopied})
        if opening.tree:
            tree = self._scan.follow(opening.tree, tree)
        for path, filter in self._filters.items():
            if stored := self._scan.hashed.get(path):
                self._known.remember_filtered(path, filter, id_in(stored))
        return tree

    def _finished(self, snapshot: Snapshot) -> Snapshot:
        snapshot.head = self._scan.head if self._scan.head.isalnum() else ""
        snapshot.inode = os.stat(self._top).st_ino
        snapshot.withheld = self._scan.unignored | self._withheld
        snapshot.nested = self._scan.nested
        snapshot.unreadable |= self._scan.unreadable
        files.remove(self._index)
        self._objects.secure(snapshot.tree)
        self._known.save(complete=snapshot.exact)
        return snapshot

    def _add_unseen(self, snapshot: Snapshot, ours: str) -> None:
        unseen = Unseen(self._repository.top, ours)
        unseen.find(self._scan.ignored | self._withheld, self._scan.nested)
        unseen.limit(self._opening.unseen, self._opening.uncopied)
        for path, status in unseen.files.items():
            if not self._scan.hashed.get(path):
                if entry := self._keep(path, status):
                    snapshot.unseen[path] = entry
                elif os.path.lexists(self._top + b"/" + path):
                    snapshot.unreadable.add(path)
        snapshot.large = {path for path in snapshot.unseen if unseen.files[path].st_size > _LARGE_BYTES}
        snapshot.uncopied = unseen.uncopied
        snapshot.skipped = unseen.skipped
        snapshot.unreadable |= unseen.unreadable

    def _hash_plainly(self, paths: list[bytes], indexed: Mapping[bytes, bytes]) -> dict[bytes, bytes]:
        """The entries of those files that git need not read: it would store them as they are, or did before."""
        conversions = self._conversions.of(paths)
        found = {}
        for path in paths:
            status, conversion = self._status(path), conversions.get(path)
            if conversion and conversion.filter:
                self._filters[path] = conversion.filter
            raw = status and self._keep(path, status)
            if not (status and raw and self._conversions.has_links):
                continue
            is_large = status.st_size > limits.MERGED_FILE_BYTES
            id: str | None = id_in(raw)
            if conversion and mode_in(raw) != SYMLINK:
                if conversion.filter:
                    is_slow = status.st_size > limits.MIB
                    id = self._known.filtered_id(path, conversion.filter) if is_slow else None
                elif not is_large:
                    id = None
            # Git cannot read a content that is only linked, as that of an LFS file with the same bytes is.
            if id and not self._store.is_linked(id):
                found[path] = entry_of(self._stored_mode(mode_in(raw), indexed.get(path)), id)
        return found

    def _stored_mode(self, mode: int, indexed: bytes | None) -> int:
        if self._conversions.trusts_modes or mode == SYMLINK:
            return mode
        return mode_in(indexed) if indexed and indexed.startswith(b"10") else REGULAR

    def _raw_entry(self, path: bytes, stored: bytes) -> bytes | None:
        if path in self._raw:
            return self._raw[path]
        status = self._status(path)
        return status and self._keep(path, status, stored=id_in(stored))

    def _keep(self, path: bytes, status: os.stat_result, stored: str | None = None) -> bytes | None:
        """Keep a file's bytes, unless they are the object `stored`. None if it cannot be read."""
        if path in self._raw:
            return self._raw[path]
        id = self._known.id_of(path, status)
        if id is None:
            try:
                id = self._add(self._top + b"/" + path, status, stored)
            except OSError as error:
                if error.filename != self._top + b"/" + path:
                    raise
                return None
            self._known.remember(path, status, id)
        if (permissions := unusual_permissions(status)) is not None:
            self._permissions[path] = permissions
        self._raw[path] = entry_of(git_mode(status.st_mode), id)
        return self._raw[path]

    def _add(self, file: bytes, status: os.stat_result, stored: str | None) -> str:
        if stored:
            id = id_of(file, self._store.algorithm)
            if id == stored or self._store.has(id) or self._link_from_lfs(file, status, id):
                return id
        return self._store.add_file(file)

    def _link_from_lfs(self, file: bytes, status: os.stat_result, id: str) -> bool:
        """Git LFS has a copy of each of its files that it never rewrites, and a link to that takes no space."""
        if not (stat.S_ISREG(status.st_mode) and os.path.isdir(self._repository.lfs)):
            return False
        with open(file, "rb") as source:
            name = hashlib.file_digest(source, "sha256").hexdigest()
        copy = f"{self._repository.lfs}/{name[:2]}/{name[2:4]}/{name}"
        with contextlib.suppress(OSError):
            # The copy must be a file of its own, and the work tree's must not have changed between the two reads.
            if (
                not os.path.samestat(os.stat(copy), status)
                and os.lstat(file).st_ctime_ns == status.st_ctime_ns
            ):
                self._store.link(id, copy)
                return True
        return False

    def _was_unseen(self, path: bytes) -> bool:
        """Whether an untracked file is an ignored one under a new name. Its content stays out of every diff."""
        if cover(path, self._withheld):
            return True
        root = self._renamed_uncopied(path) or (path if self._has_unseen_content(path) else None)
        if root:
            self._withheld.add(root)
        return root is not None

    def _renamed_uncopied(self, path: bytes) -> bytes | None:
        """The file, or a folder above it, if that was past a limit under another name."""
        while path and self._uncopied_before:
            with contextlib.suppress(OSError):
                if lasting_signature(os.lstat(self._top + b"/" + path)) in self._uncopied_before:
                    return path
            path = folder_above(path)
        return None

    def _has_unseen_content(self, path: bytes) -> bool:
        status = self._status(path)
        if status is None or not status.st_size:
            return False
        entry = self._keep(path, status)
        original = self._unseen_before.get(id_in(entry)) if entry else None
        if entry is None or original is None or (status.st_size < _TELLING_BYTES and self._status(original)):
            return False
        # What was ever committed is no secret, as when `.env` is still a copy of `.env.example`.
        nested = cover(original, self._opening.nested) or b""
        repositories = {self._repository.top, os.fsdecode(self._top + b"/" + nested)}
        return all(Git(top).ask("cat-file", "-e", id_in(entry)) is None for top in repositories)

    def _status(self, path: bytes) -> os.stat_result | None:
        """None unless a file or a link is there."""
        try:
            status = os.lstat(self._top + b"/" + path)
        except OSError:
            return None
        return status if stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode) else None
