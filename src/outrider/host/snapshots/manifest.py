"""What one snapshot holds, and the format in which it is stored.

A file is named by its path from the top of the work tree, and a folder's path ends with a slash. A version of
a file is an entry: `MODE OBJECT`, as git writes them. The empty entry stands for an absent file.
"""

import json
import os
import stat
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from outrider.host.content_store.store import ContentStore

ABSENT = b""

_MODE_DIGITS = 6
_USUAL_PERMISSIONS = (0o644, 0o664, 0o755, 0o775)


class ConvertedFile(NamedTuple):
    """The two entries of a file whose bytes on disk differ from git's, because of a filter or its line endings."""

    raw: bytes
    stored: bytes


class VersionTable(NamedTuple):
    """Several versions of each of some files. It is stored like a snapshot, and keeps their contents in the store."""

    rows: Mapping[bytes, Sequence[bytes]]
    permissions: Mapping[bytes, int]


class Snapshot:
    """A work tree at one moment: the tree that git sees, and beside it all that git does not see."""

    def __init__(self, tree: str, since: str = "", *, exact: bool = True) -> None:
        self.tree = tree
        # The token of the snapshot that this one is to be compared with.
        self.since = since
        # False if only the tree is known, as for a commit. `converted` and `outside_git` are then empty.
        self.exact = exact
        self.converted: dict[bytes, ConvertedFile] = {}
        # Files that git ignores, and those of nested repositories.
        self.outside_git: dict[bytes, bytes] = {}
        # Files outside git that are past a limit, each with a signature that a rename keeps.
        self.uncopied: dict[bytes, bytes] = {}
        # Paths kept out of the tree though git would show them: they were ignored, or are copies of ignored files.
        self.withheld: set[bytes] = set()
        # The large files outside git, whose copies are dropped once a run is known not to have changed them.
        self.large: set[bytes] = set()
        # Of the files that were looked at, those with unusual permissions.
        self.permissions: dict[bytes, int] = {}
        # What was not looked into: dependencies, build output and caches.
        self.skipped: set[bytes] = set()
        # The folders of nested repositories and submodules.
        self.nested: set[bytes] = set()
        self.unreadable: set[bytes] = set()
        # The commit that was checked out and the work tree's inode, by which a moved repository is known.
        self.head = ""
        self.inode = 0
        # The repository's object folder, for a snapshot of format 1, which depends on it.
        self.repository_objects = ""


def encode(snapshot: Snapshot, store: ContentStore) -> bytes:
    """Encode a snapshot for its file. Its long lists go into the store, where snapshots with equal lists share them."""
    lists = {
        "converted": {_text(path): _texts(pair) for path, pair in sorted(snapshot.converted.items())},
        "unseen": _text_map(snapshot.outside_git),
        "uncopied": _text_map(snapshot.uncopied),
        "permissions": _text_keys(snapshot.permissions),
        "withheld": _texts(sorted(snapshot.withheld)),
        "large": _texts(sorted(snapshot.large)),
        "skipped": _texts(sorted(snapshot.skipped)),
        "nested": _texts(sorted(snapshot.nested)),
        "unreadable": _texts(sorted(snapshot.unreadable)),
    }
    header = {
        "tree": snapshot.tree,
        "since": snapshot.since,
        "exact": snapshot.exact,
        "head": snapshot.head,
        "inode": snapshot.inode,
        "lists": store.add_bytes(json.dumps(lists).encode()),
    }
    return json.dumps(header).encode()


def decode(data: bytes, store: ContentStore) -> Snapshot:
    """Read a snapshot's file, of either format."""
    if not data.startswith(b"{"):
        return _decode_format_1(data)
    header = json.loads(data)
    lists = json.loads(store.read(header["lists"]))
    snapshot = Snapshot(header["tree"], header["since"], exact=header["exact"])
    snapshot.head = header["head"]
    snapshot.inode = header["inode"]
    snapshot.converted = {
        _raw(path): ConvertedFile(*map(_raw, pair)) for path, pair in lists["converted"].items()
    }
    snapshot.outside_git = _raw_map(lists["unseen"])
    snapshot.uncopied = _raw_map(lists["uncopied"])
    snapshot.permissions = _raw_keys(lists["permissions"])
    snapshot.withheld = set(map(_raw, lists["withheld"]))
    snapshot.large = set(map(_raw, lists["large"]))
    snapshot.skipped = set(map(_raw, lists["skipped"]))
    snapshot.nested = set(map(_raw, lists["nested"]))
    snapshot.unreadable = set(map(_raw, lists["unreadable"]))
    return snapshot


def read_since(data: bytes) -> str:
    """Return the `since` of a stored snapshot without reading its lists. It is empty for a table."""
    return str(json.loads(data).get("since", "")) if data.startswith(b"{") else ""


def encode_table(table: VersionTable) -> bytes:
    rows = {_text(path): _texts(row) for path, row in table.rows.items()}
    return json.dumps({"table": rows, "permissions": _text_keys(table.permissions)}).encode()


def decode_table(data: bytes) -> VersionTable:
    stored = json.loads(data)
    rows = {_raw(path): list(map(_raw, row)) for path, row in stored["table"].items()}
    return VersionTable(rows, _raw_keys(stored["permissions"]))


class NeededObjects:
    """Collects the trees and contents that some snapshots and tables need."""

    def __init__(self, store: ContentStore) -> None:
        self._store = store
        self._lists_read: set[str] = set()
        self.trees: set[str] = set()
        self.contents: set[str] = set()

    def add(self, data: bytes) -> None:
        """Add what the file of one snapshot or table needs."""
        if not data.startswith(b"{"):
            self.trees.add(_decode_format_1(data).tree)
            return
        header: dict[str, Any] = json.loads(data)
        if "table" in header:
            self._add_entries(entry for row in decode_table(data).rows.values() for entry in row)
            return
        self.trees.add(header["tree"])
        if header["lists"] not in self._lists_read:
            self._lists_read.add(header["lists"])
            self.contents.add(header["lists"])
            snapshot = decode(data, self._store)
            self._add_entries(snapshot.outside_git.values())
            self._add_entries(file.raw for file in snapshot.converted.values())

    def _add_entries(self, entries: Iterable[bytes]) -> None:
        self.contents.update(id_in(entry) for entry in entries if entry)


def id_in(entry: bytes) -> str:
    return entry[_MODE_DIGITS + 1 :].decode()


def mode_in(entry: bytes) -> int:
    return int(entry[:_MODE_DIGITS], 8)


def entry_of(mode: int, id: str) -> bytes:
    return b"%o %b" % (mode, id.encode())


def unusual_permissions(status: os.stat_result) -> int | None:
    """Return a file's permissions, or None if a newly made file would usually get them anyway."""
    permissions = stat.S_IMODE(status.st_mode)
    return None if permissions in _USUAL_PERMISSIONS or stat.S_ISLNK(status.st_mode) else permissions


def _decode_format_1(data: bytes) -> Snapshot:
    """Read the format of 0.2.0, in which a field ends with a NUL and a slash, and a path with a NUL."""
    tree, _, rest = data.partition(b"\0/")
    objects, since, *sets = rest.split(b"\0/")
    ignored, nested, unreadable = (set(paths.split(b"\0")) - {b""} for paths in sets)
    snapshot = Snapshot(tree.decode(), since.decode(), exact=False)
    snapshot.skipped = ignored | nested
    snapshot.nested = nested
    snapshot.unreadable = unreadable
    snapshot.repository_objects = os.fsdecode(objects)
    return snapshot


def _text(raw: bytes) -> str:
    """Turn any bytes into text that JSON can carry, and that `_raw` turns back."""
    return raw.decode("latin-1")


def _raw(text: str) -> bytes:
    return text.encode("latin-1")


def _texts(raws: Iterable[bytes]) -> list[str]:
    return list(map(_text, raws))


def _text_map(raws: Mapping[bytes, bytes]) -> dict[str, str]:
    return {_text(path): _text(value) for path, value in sorted(raws.items())}


def _text_keys(numbers: Mapping[bytes, int]) -> dict[str, int]:
    return {_text(path): number for path, number in sorted(numbers.items())}


def _raw_keys(numbers: Mapping[str, int]) -> dict[bytes, int]:
    return {_raw(path): number for path, number in numbers.items()}


def _raw_map(texts: Mapping[str, str]) -> dict[bytes, bytes]:
    return {_raw(path): _raw(value) for path, value in texts.items()}
