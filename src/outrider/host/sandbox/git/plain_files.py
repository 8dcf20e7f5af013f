"""Reads a folder that a sandbox could write. No link is followed, and only regular files count."""

import errno
import os
import re
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress

MODIFIED = 2  # The place of the time of the last write in a `signature`.

_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
_FILE = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
_MOST_BYTES = 1 << 30
_MOST_DEPTH = 50


def read(root: str, name: str) -> bytes | None:
    """Return the content of the file `name` below `root`, or None if there is none."""
    folder, base = os.path.split(name)
    with _entered(root, folder) as descriptor:
        return None if descriptor is None else _read_in(descriptor, base)


def read_all(root: str, folder: str, depth: int = _MOST_DEPTH) -> dict[str, bytes]:
    """Return the content of each file below `folder`, by its path from `root`. It goes `depth` folders down."""
    contents = {path: _read_in(descriptor, name) for path, descriptor, name in _files(root, folder, depth)}
    return {path: content for path, content in contents.items() if content is not None}


def has_files(root: str, folder: str, but: str) -> bool:
    return any(path != but for path, _, _ in _files(root, folder))


def link_all(root: str, folder: str, target: str, pattern: re.Pattern[str]) -> list[str]:
    """Hard-link the files below `folder` whose paths match, to the same paths below `target`. Returns those."""
    linked = []
    for path, descriptor, name in _files(root, folder):
        if not pattern.fullmatch(path):
            continue
        link = f"{target}/{path}"
        if not os.path.lexists(link):
            os.makedirs(os.path.dirname(link), exist_ok=True)
            with suppress(FileExistsError, FileNotFoundError):
                os.link(name, link, src_dir_fd=descriptor, follow_symlinks=False)
        # Something else may have taken the file's place since it was listed.
        with suppress(FileNotFoundError):
            if stat.S_ISREG(os.lstat(link).st_mode):
                linked.append(path)
            else:
                os.unlink(link)
    return linked


def names_in(root: str, folder: str = "") -> list[str]:
    with _entered(root, folder) as descriptor:
        return [] if descriptor is None else os.listdir(descriptor)


def signature(path: str) -> list[int]:
    """Return numbers that change whenever the file does. There are none if it is missing."""
    try:
        status = os.lstat(path)
    except OSError:
        return []
    return [status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns]


def _files(root: str, folder: str, depth: int = _MOST_DEPTH) -> Iterator[tuple[str, int, str]]:
    """Yield each file's path from `root`, a descriptor of its folder, and its name."""
    with _entered(root, folder) as descriptor:
        if descriptor is None:
            return
        for entry in list(os.scandir(descriptor)):
            path = f"{folder}/{entry.name}"
            if depth and entry.is_dir(follow_symlinks=False):
                yield from _files(root, path, depth - 1)
            elif entry.is_file(follow_symlinks=False):
                yield path, descriptor, entry.name


@contextmanager
def _entered(root: str, folder: str) -> Iterator[int | None]:
    descriptor = _open_folder(root, folder)
    try:
        yield descriptor
    finally:
        if descriptor is not None:
            os.close(descriptor)


def _open_folder(root: str, folder: str) -> int | None:
    try:
        descriptor = os.open(root, _FOLDER)
        for part in filter(None, folder.split("/")):
            parent = descriptor
            try:
                descriptor = os.open(part, _FOLDER, dir_fd=parent)
            finally:
                os.close(parent)
    except OSError as error:
        _raise_unless_absent(error)
        return None
    return descriptor


def _read_in(folder: int, name: str) -> bytes | None:
    try:
        descriptor = os.open(name, _FILE, dir_fd=folder)
    except OSError as error:
        _raise_unless_absent(error)
        return None
    try:
        status = os.fstat(descriptor)
        is_plain = stat.S_ISREG(status.st_mode) and status.st_size <= _MOST_BYTES
        return os.read(descriptor, status.st_size) if is_plain else None
    finally:
        os.close(descriptor)


def _raise_unless_absent(error: OSError) -> None:
    """A lack of descriptors or memory must not look like a missing file."""
    if error.errno not in (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.EACCES, errno.ENXIO):
        raise error
