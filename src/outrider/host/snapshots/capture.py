"""Takes one snapshot: the tree that git sees, and the raw bytes of every file that git converts or does not see."""

import contextlib
import hashlib
import os
import stat
from collections.abc import Mapping
from typing import NamedTuple

from outrider.core import limits
from outrider.core.errors import RepositoryError
from outrider.host import files
from outrider.host.background_call import in_background
from outrider.host.content_store.store import ContentStore, id_of
from outrider.host.git.command import Git
from outrider.host.git.merge import REGULAR, REGULAR_PREFIX, SYMLINK, git_mode
from outrider.host.git.tree_scan import TreeScan, covering_path, folder_above
from outrider.host.snapshots.conversions import Conversion, Conversions
from outrider.host.snapshots.file_id_cache import FileIdCache
from outrider.host.snapshots.files_outside_git import FilesOutsideGit, rename_proof_signature
from outrider.host.snapshots.git_objects import StoreObjects
from outrider.host.snapshots.manifest import (
    ConvertedFile,
    Snapshot,
    entry_of,
    id_in,
    mode_in,
    unusual_permissions,
)

# A shorter text may be the same as an ignored file's by chance.
_DISTINCTIVE_BYTES = 32
_LARGE_BYTES = limits.MIB
# Past this size, a filter is slow enough that its earlier output is used again.
_SLOW_TO_FILTER_BYTES = limits.MIB


class RepositoryLayout(NamedTuple):
    """Where git keeps the objects and the index of the work tree at `top`."""

    top: str
    algorithm: str  # The hash function of its object ids.
    objects: str
    index_file: str
    lfs: str  # The folder of Git LFS's objects, which may not exist.


def find_layout(top: str) -> RepositoryLayout:
    """Ask git for the layout of the work tree at `top`. Raises RepositoryError if `top` is not the top of one."""
    options = ("--show-object-format", "--show-cdup", "--git-path", "objects", "--git-path", "index")
    # Split from both ends, since git does not quote a line break in the paths.
    algorithm, path_to_top, paths = os.fsdecode(Git(top).run("rev-parse", *options)).split("\n", 2)
    if path_to_top:
        raise RepositoryError(
            f"{top} is not the top of a git work tree.", "Restore its .git, or run `git init`."
        )
    git_folder, _, index = paths.removesuffix("\n").partition("objects\n")
    git_folder = os.path.join(top, git_folder)
    return RepositoryLayout(
        top, algorithm, f"{git_folder}objects", os.path.join(top, index), f"{git_folder}lfs/objects"
    )


class SnapshotCapture:
    """The work of taking one snapshot. Use it once.

    `start` is the snapshot that this one will be compared with. It is empty if there is none.
    """

    def __init__(self, layout: RepositoryLayout, store: ContentStore, start: Snapshot) -> None:
        self._layout = layout
        self._top = os.fsencode(layout.top)
        self._store = store
        self._start = start
        self._objects = StoreObjects(store, [layout.objects, self._start.repository_objects])
        self._id_cache = FileIdCache(store, layout.top)
        self._conversions = Conversions(layout.top)
        self._outside_git_by_id = {id_in(entry): path for path, entry in start.outside_git.items()}
        self._uncopied_signatures = set(start.uncopied.values())
        self._index = store.scratch()
        self._scan = TreeScan(
            layout.top,
            self._index,
            variables=self._objects.variables,
            withhold=self._is_renamed_from_outside_git if start.outside_git or start.uncopied else None,
            hash_without_git=self._hash_without_git,
        )
        # Untracked paths that stay out of git's tree, because they are ignored files under a new name.
        self._withheld: set[bytes] = set()
        # The entry of each file whose bytes have been read.
        self._raw_entries: dict[bytes, bytes] = {}
        self._filters: dict[bytes, str] = {}
        self._permissions: dict[bytes, int] = {}

    def tree_only(self, since: str) -> Snapshot:
        """Capture only what git sees, which is enough for a diff."""
        snapshot = Snapshot(self._build_tree(), since, exact=False)
        snapshot.skipped = self._scan.ignored | self._scan.nested | self._scan.withheld
        return self._finish(snapshot)

    def everything(self, since: str, outrider_folder: str) -> Snapshot:
        """Capture git's tree, the raw bytes of the files that git converts, and the files outside git."""
        with in_background(self._tracked_and_converted) as tracked_and_converted:
            snapshot = Snapshot(self._build_tree(), since)
        for path, stored in (tracked_and_converted() | self._scan.hashed).items():
            raw = self._raw_entry(path, stored) if stored else None
            if not raw:
                continue
            if not self._conversions.trusts_modes:
                raw = entry_of(self._stored_mode(mode_in(raw), stored), id_in(raw))
            if raw != stored:
                snapshot.converted[path] = ConvertedFile(raw, stored)
        self._add_files_outside_git(snapshot, outrider_folder)
        snapshot.permissions = self._permissions
        return self._finish(snapshot)

    def _tracked_and_converted(self) -> dict[bytes, bytes]:
        return self._conversions.possibly_converted(
            self._store, self._layout.index_file, self._id_cache.resized_list_path
        )

    def _build_tree(self) -> str:
        """Build git's tree.

        What was ignored at the start stays out. A file of the start snapshot stays in, even if git now ignores it.
        """
        start = self._start
        tree = self._scan.tree({*start.skipped, *start.outside_git, *start.uncopied})
        if start.tree:
            tree = self._scan.add_newly_ignored(start.tree, tree)
        for path, filter in self._filters.items():
            if stored := self._scan.hashed.get(path):
                self._id_cache.remember_filtered(path, filter, id_in(stored))
        return tree

    def _finish(self, snapshot: Snapshot) -> Snapshot:
        """Fill in what both kinds of snapshot have, and make sure that the store holds all of the tree."""
        snapshot.head = self._scan.head if self._scan.head.isalnum() else ""
        snapshot.inode = os.stat(self._top).st_ino
        snapshot.withheld = self._scan.unignored | self._withheld
        snapshot.nested = self._scan.nested
        snapshot.unreadable |= self._scan.unreadable
        files.remove(self._index)
        self._objects.make_self_contained(snapshot.tree)
        self._id_cache.save(complete=snapshot.exact)
        return snapshot

    def _add_files_outside_git(self, snapshot: Snapshot, outrider_folder: str) -> None:
        """Copy the ignored files and those of nested repositories into the store, as far as the limits allow."""
        outside = FilesOutsideGit(self._layout.top, outrider_folder)
        outside.find(self._scan.ignored | self._withheld, self._scan.nested)
        outside.apply_size_limits(self._start.outside_git, self._start.uncopied)
        for path, status in outside.files.items():
            if self._scan.hashed.get(path):
                continue  # It is in git's tree.
            if entry := self._copy_to_store(path, status):
                snapshot.outside_git[path] = entry
            elif os.path.lexists(self._top + b"/" + path):
                snapshot.unreadable.add(path)
        snapshot.large = {path for path in snapshot.outside_git if outside.files[path].st_size > _LARGE_BYTES}
        snapshot.uncopied = outside.uncopied
        snapshot.skipped = outside.skipped
        snapshot.unreadable |= outside.unreadable

    def _hash_without_git(self, paths: list[bytes], indexed: Mapping[bytes, bytes]) -> dict[bytes, bytes]:
        """Return the entries of the files that git need not read: it would store them as they are, or did before."""
        conversions = self._conversions.of(paths)
        entries = {}
        for path in paths:
            status = self._status(path)
            conversion = conversions.get(path)
            if conversion and conversion.filter:
                self._filters[path] = conversion.filter
            if status is None:
                continue
            raw = self._copy_to_store(path, status)
            if not (raw and self._conversions.has_links):
                continue
            id = self._id_in_tree(path, raw, status.st_size, conversion)
            # Git cannot read a content that is only linked, as that of an LFS file with the same bytes is.
            if id and not self._store.is_linked(id):
                entries[path] = entry_of(self._stored_mode(mode_in(raw), indexed.get(path)), id)
        return entries

    def _id_in_tree(self, path: bytes, raw: bytes, size: int, conversion: Conversion | None) -> str | None:
        """Return the id that a file gets in git's tree, or None if git must convert the file to find it."""
        if not conversion or mode_in(raw) == SYMLINK:
            return id_in(raw)
        if conversion.filter:
            is_slow = size > _SLOW_TO_FILTER_BYTES
            return self._id_cache.filtered_id(path, conversion.filter) if is_slow else None
        # A file that is too large to merge keeps its line endings.
        return id_in(raw) if size > limits.MERGED_FILE_BYTES else None

    def _stored_mode(self, mode: int, indexed: bytes | None) -> int:
        """Return the mode that git would store. With `core.fileMode` off, that is the index's."""
        if self._conversions.trusts_modes or mode == SYMLINK:
            return mode
        if indexed and indexed.startswith(REGULAR_PREFIX):
            return mode_in(indexed)
        return REGULAR

    def _raw_entry(self, path: bytes, stored: bytes) -> bytes | None:
        """Return the entry of a file's bytes on disk, given the entry that git stores for it."""
        if path in self._raw_entries:
            return self._raw_entries[path]
        status = self._status(path)
        if status is None:
            return None
        return self._copy_to_store(path, status, stored=id_in(stored))

    def _copy_to_store(self, path: bytes, status: os.stat_result, stored: str | None = None) -> bytes | None:
        """Copy a file into the store and return its entry, or None if it cannot be read.

        No copy is made if its bytes are the git object whose id is `stored`.
        """
        if path in self._raw_entries:
            return self._raw_entries[path]
        id = self._id_cache.id_of(path, status)
        if id is None:
            try:
                id = self._store_content(self._top + b"/" + path, status, stored)
            except OSError as error:
                if error.filename != self._top + b"/" + path:
                    raise
                return None
            self._id_cache.remember(path, status, id)
        permissions = unusual_permissions(status)
        if permissions is not None:
            self._permissions[path] = permissions
        self._raw_entries[path] = entry_of(git_mode(status.st_mode), id)
        return self._raw_entries[path]

    def _store_content(self, file: bytes, status: os.stat_result, stored_id: str | None) -> str:
        if stored_id:
            id = id_of(file, self._store.algorithm)
            if id == stored_id or self._store.has(id) or self._link_from_lfs(file, status, id):
                return id
        return self._store.add_file(file)

    def _link_from_lfs(self, file: bytes, status: os.stat_result, id: str) -> bool:
        """Link to Git LFS's copy of a file, and say whether that worked.

        LFS never rewrites its copies, and a link takes no space.
        """
        if not (stat.S_ISREG(status.st_mode) and os.path.isdir(self._layout.lfs)):
            return False
        with open(file, "rb") as source:
            name = hashlib.file_digest(source, "sha256").hexdigest()
        copy = f"{self._layout.lfs}/{name[:2]}/{name[2:4]}/{name}"
        with contextlib.suppress(OSError):
            # The copy must be a file of its own, and the work tree's must not have changed between the two reads.
            if (
                not os.path.samestat(os.stat(copy), status)
                and os.lstat(file).st_ctime_ns == status.st_ctime_ns
            ):
                self._store.link(id, copy)
                return True
        return False

    def _is_renamed_from_outside_git(self, path: bytes) -> bool:
        """Whether an untracked file is an ignored one under a new name. Its content stays out of every diff."""
        if covering_path(path, self._withheld):
            return True
        if renamed := self._renamed_uncopied(path):
            self._withheld.add(renamed)
            return True
        if self._has_content_from_outside_git(path):
            self._withheld.add(path)
            return True
        return False

    def _renamed_uncopied(self, path: bytes) -> bytes | None:
        """Return the file, or a folder above it, if that was too large to copy under another name."""
        while path and self._uncopied_signatures:
            with contextlib.suppress(OSError):
                if rename_proof_signature(os.lstat(self._top + b"/" + path)) in self._uncopied_signatures:
                    return path
            path = folder_above(path)
        return None

    def _has_content_from_outside_git(self, path: bytes) -> bool:
        """Whether a file has the bytes of one that was outside git at the start, and that were never committed."""
        status = self._status(path)
        if status is None or not status.st_size:
            return False
        entry = self._copy_to_store(path, status)
        if not entry:
            return False
        original = self._outside_git_by_id.get(id_in(entry))
        if original is None:
            return False
        if status.st_size < _DISTINCTIVE_BYTES and self._status(original):
            return False
        # What was ever committed is no secret, as when `.env` is still a copy of `.env.example`.
        nested = covering_path(original, self._start.nested) or b""
        repositories = {self._layout.top, os.fsdecode(self._top + b"/" + nested)}
        return all(Git(top).ask("cat-file", "-e", id_in(entry)) is None for top in repositories)

    def _status(self, path: bytes) -> os.stat_result | None:
        """Return the status of the file or link at `path`, or None if neither is there."""
        try:
            status = os.lstat(self._top + b"/" + path)
        except OSError:
            return None
        return status if stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode) else None
