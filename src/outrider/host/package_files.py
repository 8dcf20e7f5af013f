"""Outrider's own installed files, which an upgrade can replace or delete while the daemon runs.

The daemon calls `remember` as it starts. From then on, `read` gives the files as they were at that moment.
"""

import os
import sys
import time

ROOT = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
TOP_MODULE = os.path.join(ROOT, "__init__.py")

_NOT_FOR_THE_DAEMON = ("client", "frontends", "pipeline", "testing")

# A file's inode, time of last write and size.
Stamp = tuple[int, int, int]

_contents: dict[str, bytes] = {}
_stamps: dict[str, Stamp | None] = {}


def remember() -> None:
    """Read every file that the daemon can need into memory."""
    for path in _paths():
        with open(path, "rb", buffering=0) as file:
            _stamps[path] = _stamp(file.fileno())
            _contents[path] = file.readall()
    # While this stays open, no new file can get its inode and pass for it.
    os.open(TOP_MODULE, os.O_RDONLY)


def is_remembered(path: str) -> bool:
    return path in _contents


def read(path: str) -> bytes:
    """Return one of the package's files: as it was remembered, or else from the disk."""
    if path in _contents:
        return _contents[path]
    with open(path, "rb") as file:
        return file.read()


def has_changed(path: str) -> bool:
    """Whether a remembered file has since been replaced, edited or deleted."""
    return _stamp(path) != _stamps[path]


def any_has_changed() -> bool:
    """Whether any file has been replaced, edited, added or deleted. This looks at them all."""
    return {path: _stamp(path) for path in _paths()} != _stamps


def is_installed() -> bool:
    """Whether a new process could be started from this installation."""
    return os.path.exists(TOP_MODULE) and os.path.exists(sys.executable)


def changed_within(seconds: float) -> bool:
    """Whether a file was put in place so lately that an installer may still be at work."""
    try:
        latest = max((os.stat(path).st_ctime for path in _paths()), default=0)
    except OSError:
        return True
    return abs(time.time() - latest) < seconds


def _paths() -> list[str]:
    paths: list[str] = []
    for folder, subfolders, names in os.walk(ROOT):
        skipped = _NOT_FOR_THE_DAEMON if folder == ROOT else ()
        subfolders[:] = [name for name in subfolders if name not in ("__pycache__", *skipped)]
        paths += (f"{folder}/{name}" for name in names if name.endswith((".py", ".toml")) and name[0] != ".")
    return paths


def _stamp(file: str | int) -> Stamp | None:
    try:
        status = os.stat(file)
    except OSError:
        return None
    return status.st_ino, status.st_mtime_ns, status.st_size
