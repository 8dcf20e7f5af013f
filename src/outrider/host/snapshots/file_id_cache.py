"""Remembers each file's id by its size and times, so that a snapshot reads only the files that changed."""

import contextlib
import hashlib
import marshal
import os
import time
from collections.abc import Container

from outrider.host import files
from outrider.host.content_store.store import ContentStore

# A file written more recently than this could be written again and keep its time, so it is not remembered.
_FINE_CLOCK_NS = 20_000_000
_COARSE_CLOCK_NS = 2_000_000_000
_SECOND_NS = 1_000_000_000

# A file's signature, the id of its bytes, a filter, and the id of that filter's output.
# It is a plain tuple because `marshal` can store no named one.
_CachedFile = tuple[tuple[int, ...], str, str, str]


class FileIdCache:
    """The ids of one work tree's files. Each id is in the store, because a sweep removes those that it erases."""

    def __init__(self, store: ContentStore, top: str) -> None:
        self._store = store
        self._path = f"{store.folder}/known/{hashlib.sha256(os.fsencode(top)).hexdigest()[:32]}"
        self._loaded = _load(self._path)
        self._used: dict[bytes, _CachedFile] = {}
        self._began_ns = time.time_ns()
        self.resized_list_path = f"{self._path}.resized"

    def id_of(self, path: bytes, status: os.stat_result) -> str | None:
        """Return the id of a file's bytes, if the file has not changed since it was remembered."""
        known = self._loaded.get(path)
        if known is None:
            return None
        known_signature, id, _, _ = known
        if known_signature != signature(status):
            return None
        self._used.setdefault(path, known)
        return id

    def remember(self, path: bytes, status: os.stat_result, id: str) -> None:
        has_coarse_clock = status.st_ctime_ns % _SECOND_NS == 0
        clock_step_ns = _COARSE_CLOCK_NS if has_coarse_clock else _FINE_CLOCK_NS
        if self._began_ns - status.st_ctime_ns > clock_step_ns:
            self._used[path] = signature(status), id, "", ""

    def filtered_id(self, path: bytes, filter: str) -> str | None:
        """Return the id of that filter's output for a file, if it is known. Call `id_of` for the file first."""
        if path not in self._used:
            return None
        _, _, known_filter, filtered_id = self._used[path]
        return filtered_id if known_filter == filter else None

    def remember_filtered(self, path: bytes, filter: str, filtered_id: str) -> None:
        if path in self._used:
            known_signature, id, _, _ = self._used[path]
            self._used[path] = known_signature, id, filter, filtered_id

    def save(self, *, complete: bool) -> None:
        """Write the cache. After a `complete` snapshot, the files that it did not ask about are forgotten."""
        remaining = self._used if complete else self._loaded | self._used
        if remaining != self._loaded:
            self._store.publish(self._path, marshal.dumps(remaining))


def forget_all_but(store: ContentStore, ids: Container[str]) -> None:
    """Remove every other id from the store's caches. A sweep calls this before it erases contents."""
    with contextlib.suppress(FileNotFoundError):
        for entry in list(os.scandir(f"{store.folder}/known")):
            loaded = {} if entry.name.endswith(".resized") else _load(entry.path)
            remaining = {path: known for path, known in loaded.items() if _has_only(known, ids)}
            if not remaining:
                files.remove(entry.path)
            elif remaining != loaded:
                store.publish(entry.path, marshal.dumps(remaining))


def _has_only(known: _CachedFile, ids: Container[str]) -> bool:
    _, id, _, filtered_id = known
    return id in ids and (not filtered_id or filtered_id in ids)


def signature(status: os.stat_result) -> tuple[int, ...]:
    """Return numbers that change whenever the file is written, replaced or renamed."""
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino


def _load(path: str) -> dict[bytes, _CachedFile]:
    try:
        return dict(marshal.loads(files.read_if_there(path) or b""))
    except (EOFError, ValueError, TypeError):
        return {}
