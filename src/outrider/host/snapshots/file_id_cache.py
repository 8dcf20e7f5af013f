"""Remembers each file's id by its size and times, so that a snapshot reads only the files that changed."""

import contextlib
import hashlib
import marshal
import os
import time
from collections.abc import Container

from outrider.host import files
from outrider.host.content_store.store import ContentStore

# A file that was written less long ago than this could be written again with the same time.
_FINE_CLOCK_NS = 20_000_000
_COARSE_CLOCK_NS = 2_000_000_000

# A file's signature, the id of its bytes, a filter, and the id of what that filter made of them.
_Known = tuple[tuple[int, ...], str, str, str]


class KnownFiles:
    """Of one work tree. Every id in it is in the store: a sweep takes out those that it erases."""

    def __init__(self, store: ContentStore, top: str) -> None:
        self._store = store
        self._path = f"{store.folder}/known/{hashlib.sha256(os.fsencode(top)).hexdigest()[:32]}"
        self._loaded = _load(self._path)
        self._used: dict[bytes, _Known] = {}
        self._began_ns = time.time_ns()
        self.resized = f"{self._path}.resized"

    def id_of(self, path: bytes, status: os.stat_result) -> str | None:
        known = self._loaded.get(path)
        if known is None or known[0] != signature(status):
            return None
        self._used.setdefault(path, known)
        return known[1]

    def remember(self, path: bytes, status: os.stat_result, id: str) -> None:
        is_coarse = status.st_ctime_ns % 1_000_000_000 == 0
        if self._began_ns - status.st_ctime_ns > (_COARSE_CLOCK_NS if is_coarse else _FINE_CLOCK_NS):
            self._used[path] = signature(status), id, "", ""

    def filtered_id(self, path: bytes, filter: str) -> str | None:
        """What that filter made of the file, which `id_of` has just been asked about."""
        known = self._used.get(path)
        return known[3] if known and known[2] == filter else None

    def remember_filtered(self, path: bytes, filter: str, id: str) -> None:
        if known := self._used.get(path):
            self._used[path] = known[0], known[1], filter, id

    def save(self, *, complete: bool) -> None:
        """After a `complete` look, the files that were not met are forgotten."""
        kept = self._used if complete else self._loaded | self._used
        if kept != self._loaded:
            self._store.publish(self._path, marshal.dumps(kept))


def forget_all_but(store: ContentStore, ids: Container[str]) -> None:
    """For a sweep, before it erases the other contents."""
    with contextlib.suppress(FileNotFoundError):
        for entry in list(os.scandir(f"{store.folder}/known")):
            loaded = {} if entry.name.endswith(".resized") else _load(entry.path)
            kept = {
                path: known
                for path, known in loaded.items()
                if known[1] in ids and (not known[3] or known[3] in ids)
            }
            if not kept:
                files.remove(entry.path)
            elif kept != loaded:
                store.publish(entry.path, marshal.dumps(kept))


def signature(status: os.stat_result) -> tuple[int, ...]:
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino


def _load(path: str) -> dict[bytes, _Known]:
    try:
        return dict(marshal.loads(files.read_if_there(path) or b""))
    except (EOFError, ValueError, TypeError):
        return {}
