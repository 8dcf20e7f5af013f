"""Saves and loads one session's snapshots, by token.

The session's folder has a file `store`, with the relative path of its repository's content store. The snapshots are
in that store, at `sessions/NAME/TOKEN`, so a sweep finds all that it must keep without the database. A folder of
format 1 has no such file: it is a store of its own, with its snapshots at `snapshots/TOKEN`.
"""

import os
from collections.abc import Callable
from typing import TypeVar

from outrider.core.errors import RepositoryError
from outrider.host import files
from outrider.host.content_store.store import ContentStore
from outrider.host.paths import cannot_write
from outrider.host.snapshots import manifest
from outrider.host.snapshots.manifest import Snapshot, VersionTable

T = TypeVar("T")

_MAX_CACHED_SNAPSHOTS = 8


class SnapshotFolder:
    """A session's snapshot folder, which leads to its content store and to its snapshots there."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._pointer = f"{path}/store"
        self._store: ContentStore | None = None
        self._cache: dict[str, Snapshot] = {}

    def choose_store(self, shared: ContentStore | None, algorithm: str) -> ContentStore:
        """Return the session's store. A session with none yet gets `shared`, or else this folder as its store."""
        if self._store or os.path.exists(self._pointer) or os.path.exists(f"{self._path}/HEAD"):
            return self.store()
        if shared:
            try:
                os.makedirs(os.path.dirname(self._path), 0o700, exist_ok=True)
                os.makedirs(self._path, 0o700, exist_ok=True)
            except OSError as error:
                raise cannot_write(self._path, error) from None
            files.write_whole(self._pointer, os.fsencode(os.path.relpath(shared.folder, self._path)))
        self._store = shared or ContentStore(self._path, algorithm)
        return self._store

    def store(self) -> ContentStore:
        if self._store is None:
            relative_path = os.fsdecode(files.read_if_there(self._pointer) or b"")
            store = ContentStore.at(os.path.normpath(os.path.join(self._path, relative_path)))
            if not (relative_path or os.path.exists(f"{self._path}/HEAD")):
                return store  # None has been chosen yet.
            self._store = store
        return self._store

    def outrider_folder(self) -> str:
        """Return the folder that holds both this one and the store."""
        return os.path.realpath(os.path.commonpath([self._path, self.store().folder]))

    def token_folder(self) -> str:
        """Return the folder that has a file for each token."""
        store = self.store().folder
        if store == self._path:
            return f"{store}/snapshots"
        return f"{store}/sessions/{os.path.basename(os.path.dirname(self._path))}"

    def tokens(self) -> set[str]:
        try:
            return set(os.listdir(self.token_folder()))
        except (FileNotFoundError, NotADirectoryError):
            return set()

    def taken_since(self, start: str) -> list[str]:
        """List the snapshots that were taken to be compared with `start`."""
        return [token for token in self.tokens() if self._read(token, manifest.read_since) == start]

    def save(self, snapshot: Snapshot, token: str | None = None) -> str:
        """Save a snapshot and return its token. With `token`, it replaces the snapshot of that name."""
        token = self._write(manifest.encode(snapshot, self.store()), token)
        self._add_to_cache(token, snapshot)
        return token

    def load(self, token: str) -> Snapshot:
        snapshot = self._cache.get(token)
        if snapshot is None:
            snapshot = self._read(token, lambda data: manifest.decode(data, self.store()))
            self._add_to_cache(token, snapshot)
        return snapshot

    def save_table(self, table: VersionTable) -> str:
        return self._write(manifest.encode_table(table))

    def load_table(self, token: str) -> VersionTable:
        return self._read(token, manifest.decode_table)

    def _add_to_cache(self, token: str, snapshot: Snapshot) -> None:
        if len(self._cache) >= _MAX_CACHED_SNAPSHOTS:
            self._cache = {}
        self._cache[token] = snapshot

    def _write(self, data: bytes, token: str | None = None) -> str:
        token = token or os.urandom(8).hex()
        self.store().publish(f"{self.token_folder()}/{token}", data)
        return token

    def _read(self, token: str, decode: Callable[[bytes], T]) -> T:
        try:
            with open(f"{self.token_folder()}/{token}", "rb") as file:
                return decode(file.read())
        except (OSError, ValueError, KeyError) as error:
            raise RepositoryError(
                f"The snapshot {token} is missing from {self.token_folder()}, or damaged.",
                "Use `git diff` in the repository instead.",
            ) from error
