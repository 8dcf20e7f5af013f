"""Starts the daemon: takes its lock, opens its socket, and then loads the server.

    python -m outrider.daemon CONFIG_FOLDER STATE_FOLDER

It forks, so that it is no child of its caller, and closes stdout once it listens or finds another daemon.
"""

import hashlib
import os
import resource
import socket
import sys
import threading
import time
from contextlib import suppress

from outrider.daemon import pinned_imports
from outrider.host import files
from outrider.host.git import processes
from outrider.host.paths import Home, private_folder
from outrider.host.process import run_marks
from outrider.host.process.caller import RESOURCES
from outrider.host.sockets import reach

_OPEN_FILES = 10240  # A socket for each cloud run. macOS allows no more.
_PREDECESSOR_TIMEOUT_S = 10
_POLL_S = 0.01
_BACKLOG = 1024


def _take_lock(home: Home) -> int | None:
    """Take the daemon's lock, or return None if another daemon keeps it.

    A daemon that holds the lock and does not answer is leaving, so it is waited for.
    """
    deadline = time.monotonic() + _PREDECESSOR_TIMEOUT_S
    while True:
        lock = files.lock(home.lock)
        if lock is not None:
            return lock
        if _is_listening(home) or time.monotonic() >= deadline:
            return None
        time.sleep(_POLL_S)


def _is_listening(home: Home) -> bool:
    with socket.socket(socket.AF_UNIX) as probe:
        try:
            reach(probe.connect, home.socket)
        except OSError:
            return False
    return True


def _listen(home: Home) -> socket.socket | None:
    """Open the daemon's socket, or return None if there is a daemon already."""
    private_folder(home.state)
    private_folder(home.private)
    lock = _take_lock(home)
    if lock is None:
        return None
    # The pid is written so that `daemon stop` can end a daemon that hangs.
    # A full disk must not keep the store from being read.
    os.ftruncate(lock, 0)
    with suppress(OSError):
        os.write(lock, str(os.getpid()).encode())
    processes.own_gits_as(hashlib.sha256(os.fsencode(home.state)).hexdigest()[:8])
    if os.path.exists(home.socket):  # The last daemon was killed.
        threading.Thread(target=processes.end_orphans, daemon=True).start()
    files.remove(home.socket)
    listener = socket.socket(socket.AF_UNIX)
    reach(listener.bind, home.socket)
    listener.listen(_BACKLOG)
    return listener


def _lift_limits() -> None:
    """Raise the soft resource limits, since those of whoever started us must not hold back others' work."""
    for name in ("as", "cpu", "data", "fsize", "nproc"):
        _, hard = resource.getrlimit(RESOURCES[name])
        with suppress(ValueError, OSError):  # macOS refuses some.
            resource.setrlimit(RESOURCES[name], (hard, hard))
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < _OPEN_FILES:
        wanted = min(hard, _OPEN_FILES) if hard > 0 else _OPEN_FILES
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


def main() -> None:
    home = Home(*sys.argv[1:])
    if os.fork():
        os._exit(0)
    os.chdir("/")
    os.umask(0o077)  # What is made for a caller is given its mode by that caller's umask.
    run_marks.remove_stamp()
    listener = _listen(home)
    if listener is None:
        return
    # Read at once: the state folder may be removed while the server loads.
    socket_inode = os.stat(home.socket).st_ino
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # Closing stdout tells our starter that we listen.
    _lift_limits()
    pinned_imports.pin()
    from outrider.daemon.server import serve

    serve(home, listener, socket_inode)


if __name__ == "__main__":
    main()
