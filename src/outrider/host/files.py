"""Reads and writes small private files, and takes locks that end with their process."""

from __future__ import annotations

import fcntl
import os
import stat

from outrider.host.paths import cannot_write
from outrider.host.process import caller


def private(path: str, flags: int) -> int:
    """Open a file so that, if it is new, only this user can read it. Pass this to `open` as its `opener`."""
    return os.open(path, flags, 0o600)


def make_folders(path: str) -> None:
    """Make a folder and its parents with the current caller's umask. The daemon's own lets nobody else in."""
    if os.path.isdir(path):
        return
    make_folders(os.path.dirname(os.path.abspath(path)))
    os.makedirs(path, exist_ok=True)
    inherited = os.stat(path).st_mode & stat.S_ISGID
    os.chmod(path, inherited | (0o777 & ~caller.current().umask))


def write_whole(path: str, data: bytes) -> None:
    """Replace `path` so that a reader, or a crash, sees all of `data` or none."""
    temporary = f"{path}.{os.urandom(4).hex()}.tmp"
    try:
        with open(temporary, "wb", opener=private) as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        os.replace(temporary, path)
    except OSError as error:
        remove(temporary)
        raise cannot_write(path, error) from None


def read_if_there(path: str, limit: int = -1) -> bytes | None:
    """Read a file, or its first `limit` bytes. Returns None if it does not exist."""
    try:
        with open(path, "rb") as file:
            return file.read(limit)
    except (FileNotFoundError, NotADirectoryError):
        return None


def remove(path: str) -> None:
    """Delete a file, if it exists."""
    try:
        os.unlink(path)
    except FileNotFoundError:
        return


def lock(path: str, *, wait: bool = False) -> int | None:
    """Lock a file, and return a descriptor that holds the lock until it is closed. None if another holds it."""
    descriptor = private(path, os.O_RDWR | os.O_CREAT)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
    except BlockingIOError:
        os.close(descriptor)
        return None
    return descriptor


def is_locked(path: str) -> bool:
    try:
        descriptor = lock(path)
    except FileNotFoundError:
        return False
    if descriptor is not None:
        os.close(descriptor)
    return descriptor is None
