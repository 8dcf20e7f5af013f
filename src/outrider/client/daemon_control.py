"""Starting and stopping the daemon."""

from __future__ import annotations

import os
import shutil
import subprocess
import time
from contextlib import suppress

from outrider.client.connection import Connection
from outrider.core.errors import DaemonError
from outrider.host import files
from outrider.host.paths import Home, cannot_write, private_folder
from outrider.host.process.own_processes import module_command, own_environment

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

_LOG_BYTES = 1 << 20
_START_S = 15
_STOP_S = 5


def start(home: Home, make_way: Callable[[], None] | None = None) -> Connection:
    """Of many callers at once, one starts the daemon and the others wait for it.

    `make_way` is called in our turn, so that the old daemon's waiting clients cannot start its like again.
    """
    try:
        private_folder(home.state)
        turn = files.lock(os.path.join(private_folder(home.private), "starting"), wait=True)
        assert turn is not None
        try:
            if make_way:
                make_way()
            link = Connection.open(home)
            command = module_command("outrider.daemon", home.config, home.state)
            for wrapper in (*_own_scope(), []):
                link = link or _spawn(home, wrapper + command)
        finally:
            os.close(turn)
    except OSError as error:
        raise cannot_write(home.state, error) from None
    if link is None:
        raise ConnectionRefusedError
    return link


def _own_scope() -> list[list[str]]:
    """Outside the caller's service, the daemon and its runs are spared when that is restarted."""
    manager = os.path.join(os.environ.get("XDG_RUNTIME_DIR") or "/nonexistent", "systemd")
    program = shutil.which("systemd-run") if os.path.isdir(manager) else None
    return (
        [[program, "--user", "--scope", "--quiet", "--collect", "--description=Outrider", "--"]]
        if program
        else []
    )


def _spawn(home: Home, command: list[str]) -> Connection | None:
    with suppress(FileNotFoundError):
        if os.path.getsize(home.log) > _LOG_BYTES:
            os.replace(home.log, f"{home.log}.old")
    with open(home.log, "ab", opener=files.private) as log, suppress(OSError, subprocess.TimeoutExpired):
        # The daemon closes stdout when it listens, or dies.
        subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=log,
            env=own_environment(),
            start_new_session=True,
            timeout=_START_S,
        )
    return Connection.open(home)


def running(home: Home) -> dict[str, object]:
    """Starts nothing."""
    with suppress(ConnectionError):
        if link := Connection.open(home):
            return {"running": True, "pid": link.call("daemon.status", {}, _STOP_S).pid}
    return {"running": False, "pid": None}


def stop(home: Home) -> bool:
    """Return once the daemon has gone, and say whether there was one. Its runs go on."""
    if not files.is_locked(home.lock):
        return False
    pid = (files.read_if_there(home.lock) or b"").decode()
    with suppress(ConnectionError, DaemonError):
        if link := Connection.open(home):
            link.call("daemon.stop", {}, _STOP_S)
    deadline = time.monotonic() + _STOP_S
    # While the lock is held and names that pid, the pid is the daemon's. A waiting client may start another.
    while files.is_locked(home.lock) and files.read_if_there(home.lock) == pid.encode():
        if time.monotonic() > deadline:
            if not pid:  # The disk was full when it started.
                cure = f"End the process that holds {home.lock}; its runs go on."
                raise DaemonError("The daemon does not stop, and left no pid.", cure)
            with suppress(ProcessLookupError):
                os.kill(int(pid), 9)
        time.sleep(0.01)
    return True
