"""python -m outrider.daemon CONFIG_FOLDER STATE_FOLDER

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

from outrider.host import files
from outrider.host.git import processes
from outrider.host.paths import Home, private_folder
from outrider.host.process import run_marks
from outrider.host.process.caller import RESOURCES
from outrider.host.sockets import reach

_OPEN_FILES = 10240  # A socket for each cloud run. macOS allows no more.
_LEAVING_S = 10


def _listen(home: Home) -> socket.socket | None:
    """None if another daemon answers. One that holds the lock and does not is leaving, so wait for it."""
    private_folder(home.state)
    private_folder(home.private)
    listener = socket.socket(socket.AF_UNIX)
    deadline = time.monotonic() + _LEAVING_S
    while (lock := files.lock(home.lock)) is None:
        with socket.socket(socket.AF_UNIX) as probe:
            try:
                reach(probe.connect, home.socket)
            except OSError:
                if time.monotonic() < deadline:
                    time.sleep(0.01)
                    continue
        return None
    # So that `daemon stop` can end one that hangs. A full disk must not keep the store from being read.
    os.ftruncate(lock, 0)
    with suppress(OSError):
        os.write(lock, str(os.getpid()).encode())
    processes.own_gits_as(hashlib.sha256(os.fsencode(home.state)).hexdigest()[:8])
    if os.path.exists(home.socket):  # The last daemon was killed.
        threading.Thread(target=processes.end_orphans, daemon=True).start()
    files.remove(home.socket)
    reach(listener.bind, home.socket)
    listener.listen(1024)
    return listener


def _lift_limits() -> None:
    """Those of whoever started us must not hold back the work that is done for others."""
    for name in ("as", "cpu", "data", "fsize", "nproc"):
        _, hard = resource.getrlimit(RESOURCES[name])
        with suppress(ValueError, OSError):  # macOS refuses some.
            resource.setrlimit(RESOURCES[name], (hard, hard))
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < _OPEN_FILES:
        resource.setrlimit(
            resource.RLIMIT_NOFILE, (min(hard, _OPEN_FILES) if hard > 0 else _OPEN_FILES, hard)
        )


def main() -> None:
    home = Home(*sys.argv[1:])
    if os.fork():
        os._exit(0)
    os.chdir("/")
    os.umask(0o077)  # What is made for a caller is given its mode by that caller's umask.
    run_marks.shed_stamp()
    listener = _listen(home)
    if listener is None:
        return
    os.dup2(2, 1)
    _lift_limits()
    from outrider.daemon.server import serve

    serve(home, listener)


if __name__ == "__main__":
    main()
