"""Puts a file in another's place, without losing a save that is made at that very moment."""

import contextlib
import ctypes
import errno
import fcntl
import glob
import os
import signal
import sys

_LIBC = ctypes.CDLL(None, use_errno=True)
_CURRENT_FOLDER = -100  # AT_FDCWD.
_SWAP = 2  # RENAME_EXCHANGE on Linux, RENAME_SWAP on macOS.
_EXCLUSIVE = 4 if sys.platform == "darwin" else 1  # RENAME_EXCL on macOS, RENAME_NOREPLACE on Linux.
_UNSUPPORTED = (errno.EINVAL, errno.ENOSYS, errno.ENOTSUP)


def swap(source: str, target: str) -> bool:
    """Exchange two files in one step. Where the file system cannot, `target` is replaced and this returns False."""
    return _rename(source, target, _SWAP)


def create(source: str, target: str) -> None:
    """Rename `source`. Raises FileExistsError if `target` is there, on a file system that can tell."""
    _rename(source, target, _EXCLUSIVE)


def is_open_for_writing(path: str) -> bool:
    """Whether some program could still write to that file. Only Linux tells, by refusing a lease on it."""
    if sys.platform != "linux":
        return False
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    except OSError:
        return False
    try:
        # A broken lease sends a signal, and the usual one would end this process.
        fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGURG)
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_UNLCK)
    except OSError as error:
        if error.errno != errno.EAGAIN:
            return False
    else:
        return False
    finally:
        os.close(descriptor)
    # A network file system refuses a lease for reasons of its own, so the program has to be found.
    return _is_open_in_any_process(os.stat(path))


def _is_open_in_any_process(file: os.stat_result) -> bool:
    for descriptor in glob.iglob("/proc/[0-9]*/fd/*"):
        with contextlib.suppress(OSError):
            if os.path.samestat(os.stat(descriptor), file):
                return True
    return False


def _rename(source: str, target: str, flag: int) -> bool:
    """Rename with one of the system's flags. Where that is unsupported, rename without it and return False."""
    old = os.fsencode(source)
    new = os.fsencode(target)
    if hasattr(_LIBC, "renameat2"):
        failed = _LIBC.renameat2(_CURRENT_FOLDER, old, _CURRENT_FOLDER, new, flag)
    elif hasattr(_LIBC, "renamex_np"):
        failed = _LIBC.renamex_np(old, new, flag)
    else:
        failed = True
        ctypes.set_errno(errno.ENOSYS)
    if not failed:
        return True
    code = ctypes.get_errno()
    if code not in _UNSUPPORTED:
        raise OSError(code, os.strerror(code), target)
    os.replace(source, target)
    return False
