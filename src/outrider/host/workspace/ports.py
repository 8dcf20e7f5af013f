"""Ports that no other workspace has, so that servers in several can run at once."""

import errno
import os
import socket

from outrider.core.errors import StoreError
from outrider.host import files
from outrider.host.paths import Home, private_folder

COUNT = 10
# Below those that the system gives to outgoing connections.
_FIRST_PORTS = range(21_000, 32_000, COUNT)


def claim(home: Home, owner: str) -> int:
    """The first of `COUNT` free ports. They are taken for as long as the folder `owner` exists."""
    claims = private_folder(os.path.join(home.state, "ports"))
    lock = files.lock(os.path.join(claims, "lock"), wait=True)
    assert lock is not None
    try:
        for entry in list(os.scandir(claims)):
            if entry.is_symlink() and (os.readlink(entry) == owner or not os.path.exists(entry)):
                os.unlink(entry)
        for first in _FIRST_PORTS:
            path = os.path.join(claims, str(first))
            if not os.path.lexists(path) and all(map(_is_free, range(first, first + COUNT))):
                os.symlink(owner, path)
                return first
    finally:
        os.close(lock)
    raise StoreError("No ports are left for another workspace.", "Remove old sessions with `outrider gc`.")


def _is_free(port: int) -> bool:
    try:
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", port))
    except OSError as error:
        return error.errno != errno.EADDRINUSE
    return True
