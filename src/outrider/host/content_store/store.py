"""A repository's content store: raw bytes, each kept once, in a private folder of ours.

It is a bare git repository that no push can reach, so a content's id is the one that git would give it.
Files are streamed in and out with no filter and no git process. `prune.py` erases whatever no snapshot
and no hold needs, and the whole store with the last of them.
"""

from __future__ import annotations

import contextlib
import fcntl
import hashlib
import io
import os
import stat
import time
import zlib

from outrider.core import limits
from outrider.core.errors import RepositoryError
from outrider.host import files
from outrider.host.paths import Home

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Iterator
    from typing import IO

_CHUNK_BYTES = limits.MIB
_READ_ATTEMPTS = 4
_SAMPLE_BYTES = 16 * 1024
_MAX_COMPRESSED_BYTES = 32 * limits.MIB
_LOCK_POLL_S = 0.01


class _FileShrank(Exception):
    """A file ended before the size that it had when it was opened."""


class ContentStore:
    """The contents of one repository's files, by id. Threads and processes may share one.

    Add contents, and then hold them, inside one `with store.in_use()`, so that no sweep comes between.
    """

    def __init__(self, folder: str, algorithm: str = "sha1") -> None:
        self.folder = folder
        self.algorithm = algorithm
        self.objects = f"{folder}/objects"
        self.holds = f"{folder}/holds"
        self.linked = f"{folder}/linked"
        self._lock = f"{folder}/scratch.lock"

    @classmethod
    def of(cls, home: Home, top: str, algorithm: str = "sha1") -> ContentStore:
        """Return the store of the repository whose work tree is at `top`."""
        name = hashlib.sha256(os.fsencode(top)).hexdigest()[:32]
        return cls(os.path.join(home.contents, f"{name}.{algorithm}"), algorithm)

    @classmethod
    def at(cls, folder: str) -> ContentStore:
        """Open an existing store, with the hash function that it was made for."""
        config = files.read_if_there(f"{folder}/config") or b""
        is_sha256 = b"sha256" in config or folder.endswith(".sha256")
        return cls(folder, "sha256" if is_sha256 else "sha1")

    @contextlib.contextmanager
    def in_use(self) -> Iterator[None]:
        """Make the store if it is not there, and keep it from being swept. Calls may nest."""
        try:
            with self._shared_lock():
                self._initialise()
                yield
        except OSError as error:
            raise RepositoryError(
                f"Copies of your files cannot be saved in {self.folder}: {error}.",
                "Check the free space and the permissions there.",
            ) from error

    @contextlib.contextmanager
    def alone(self, wait_s: float) -> Iterator[bool]:
        """Keep everyone else out, for a sweep. Yields False if the store stayed in use, or is gone."""
        deadline = time.monotonic() + wait_s
        try:
            lock = files.lock(self._lock)
            while lock is None and time.monotonic() < deadline:
                time.sleep(_LOCK_POLL_S)
                lock = files.lock(self._lock)
        except FileNotFoundError:
            lock = None
        try:
            yield lock is not None and self._is_current_lock(lock)
        finally:
            if lock is not None:
                os.close(lock)

    def scratch(self) -> str:
        """Return a free path for a temporary file or folder. Whoever next finds the store idle removes it."""
        return f"{self.folder}/scratch/{os.urandom(8).hex()}"

    def add_file(self, path: str | bytes) -> str:
        """Keep a file's bytes, or a link's target, and return their id."""
        return _with_content(path, self._add)

    def add_bytes(self, content: bytes) -> str:
        return self._add(io.BytesIO(content), len(content))

    def has(self, id: str) -> bool:
        """Whether that content was added here. What git alone can read, in packs, does not count."""
        return os.path.exists(self.path_of(id)) or self.is_linked(id)

    def is_linked(self, id: str) -> bool:
        return os.path.exists(f"{self.linked}/{id}")

    def link(self, id: str, immutable: str) -> None:
        """Store the content `id` as a hard link to the file `immutable`, which has it and is never rewritten."""
        os.makedirs(self.linked, exist_ok=True)
        os.link(immutable, f"{self.linked}/{id}")

    def copy_to(self, id: str, target: IO[bytes]) -> None:
        """Write a content that was added here. Raises FileNotFoundError if there is none."""
        if not os.path.exists(self.path_of(id)):
            with open(f"{self.linked}/{id}", "rb") as source:
                while chunk := source.read(_CHUNK_BYTES):
                    target.write(chunk)
            return
        with open(self.path_of(id), "rb") as source:
            chunks = _decompress(source)
            header, _, first = next(chunks, b"").partition(b"\0")
            size = target.write(first) + sum(map(target.write, chunks))
        if header != b"blob %d" % size:
            raise RepositoryError(f"{self.path_of(id)} is damaged.", "Restore it from a backup.")

    def read(self, id: str) -> bytes:
        content = io.BytesIO()
        self.copy_to(id, content)
        return content.getvalue()

    def hold(self, name: str, ids: Iterable[str]) -> None:
        """Keep these contents until `release` is given the same name."""
        self.publish(f"{self.holds}/{name}", "\n".join(ids).encode())

    def release(self, name: str) -> None:
        """End a hold. Its contents go at the next `prune.sweep`, unless something else needs them."""
        files.remove(f"{self.holds}/{name}")

    def publish(self, path: str, content: bytes) -> None:
        """Put a small file in place, whole or not at all."""
        temporary = self.scratch()
        with open(temporary, "wb", opener=files.private) as file:
            file.write(content)
        _move_into_place(temporary, path)

    def path_of(self, id: str) -> str:
        return f"{self.objects}/{id[:2]}/{id[2:]}"

    def _add(self, source: IO[bytes], size: int) -> str:
        id = _digest(source, size, self.algorithm)
        if self.has(id):
            return id
        source.seek(0)
        compressor = zlib.compressobj(_compression_level(source.read(_SAMPLE_BYTES), size))
        source.seek(0)
        # The file may have changed since it was hashed, so the id is that of what is read now.
        digest = hashlib.new(self.algorithm)
        temporary = self.scratch()
        with open(temporary, "wb", opener=files.private) as target:
            for chunk in _as_blob(source, size):
                digest.update(chunk)
                target.write(compressor.compress(chunk))
            target.write(compressor.flush())
        _move_into_place(temporary, self.path_of(digest.hexdigest()))
        return digest.hexdigest()

    @contextlib.contextmanager
    def _shared_lock(self) -> Iterator[None]:
        """Hold the store's lock along with its other users. If there are none, first clear its scratch folder."""
        while True:
            os.makedirs(os.path.dirname(self.folder), 0o700, exist_ok=True)
            os.makedirs(self.folder, 0o700, exist_ok=True)
            with open(self._lock, "ab") as lock:
                with contextlib.suppress(BlockingIOError):
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    self._clear_scratch()
                fcntl.flock(lock, fcntl.LOCK_SH)
                if self._is_current_lock(lock.fileno()):
                    yield
                    return

    def _is_current_lock(self, descriptor: int) -> bool:
        """Whether an open lock file is still the store's. A sweep may have erased the store since it was opened."""
        return os.path.exists(self._lock) and os.path.samestat(os.fstat(descriptor), os.stat(self._lock))

    def _clear_scratch(self) -> None:
        with contextlib.suppress(FileNotFoundError):
            for entry in os.scandir(f"{self.folder}/scratch"):
                if entry.is_dir(follow_symlinks=False):
                    import shutil  # Slow to import, and rarely needed.

                    shutil.rmtree(entry.path, ignore_errors=True)
                else:
                    os.unlink(entry.path)

    def _initialise(self) -> None:
        if os.path.exists(f"{self.folder}/HEAD"):
            return
        for name in ("objects", "refs", "scratch"):
            os.makedirs(f"{self.folder}/{name}", exist_ok=True)
        config = "[core]\nbare = true\n"
        if self.algorithm != "sha1":
            config += f"repositoryFormatVersion = 1\n[extensions]\nobjectFormat = {self.algorithm}\n"
        # The folder may lie inside a work tree, as when a home is a repository. HEAD comes last.
        for name, text in ((".gitignore", "*\n"), ("config", config), ("HEAD", "ref: refs/heads/none\n")):
            self.publish(f"{self.folder}/{name}", text.encode())


def id_of(path: str | bytes, algorithm: str) -> str:
    """Return the id that a store would give a file's bytes, or a link's target. Nothing is stored."""
    return _with_content(path, lambda source, size: _digest(source, size, algorithm))


def _with_content(path: str | bytes, work: Callable[[IO[bytes], int], str]) -> str:
    """Call `work` with the content and its size, and again if the file shrinks under it."""
    if stat.S_ISLNK(os.lstat(path).st_mode):
        target = os.readlink(os.fsencode(path))
        return work(io.BytesIO(target), len(target))
    for _ in range(_READ_ATTEMPTS):
        # Without O_NONBLOCK, a pipe that has taken the file's place would never open.
        descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
        with open(descriptor, "rb") as source, contextlib.suppress(_FileShrank):
            return work(source, os.fstat(descriptor).st_size)
    raise RepositoryError(f"{os.fsdecode(path)} keeps changing while it is read.", "Try again.")


def _digest(source: IO[bytes], size: int, algorithm: str) -> str:
    digest = hashlib.new(algorithm)
    for chunk in _as_blob(source, size):
        digest.update(chunk)
    return digest.hexdigest()


def _as_blob(source: IO[bytes], size: int) -> Iterator[bytes]:
    """Yield git's header for a blob, then the first `size` bytes."""
    yield b"blob %d\0" % size
    while size:
        chunk = source.read(min(size, _CHUNK_BYTES))
        if not chunk:
            raise _FileShrank
        size -= len(chunk)
        yield chunk


def _compression_level(sample: bytes, size: int) -> int:
    """Choose zlib's level. Compressing is ten times as slow as copying, so it is done only where it pays."""
    if size <= _SAMPLE_BYTES:
        return zlib.Z_BEST_SPEED
    if size <= _MAX_COMPRESSED_BYTES and len(zlib.compress(sample, zlib.Z_BEST_SPEED)) < len(sample) / 2:
        return zlib.Z_BEST_SPEED
    return zlib.Z_NO_COMPRESSION


def _decompress(source: IO[bytes]) -> Iterator[bytes]:
    """Yield a file's decompressed bytes. This stops at any damage, which the caller notices by the size."""
    decompressor = zlib.decompressobj()
    with contextlib.suppress(zlib.error):
        while packed := decompressor.unconsumed_tail or source.read(_CHUNK_BYTES):
            yield decompressor.decompress(packed, _CHUNK_BYTES)
        yield decompressor.flush()


def _move_into_place(temporary: str, path: str) -> None:
    try:
        os.replace(temporary, path)
    except FileNotFoundError:
        os.makedirs(os.path.dirname(path), exist_ok=True)
        os.replace(temporary, path)
