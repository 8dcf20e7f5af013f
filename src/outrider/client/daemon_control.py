"""Starting and stopping the daemon."""

from __future__ import annotations

import os
import shutil
import signal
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

    from outrider.core.replies import DaemonStatus

_LOG_BYTES = 1 << 20
_START_S = 15
_STOP_S = 5
_POLL_S = 0.01


def start(home: Home, make_way: Callable[[], None] | None = None) -> Connection:
    """Start the daemon and connect to it. Of many callers at once, one starts it and the others wait.

    `make_way` asks an older daemon to leave. It is called while we hold the lock, so that the clients which wait
    for that daemon cannot start another of the old version.
    """
    try:
        private_folder(home.state)
        lock = files.lock(os.path.join(private_folder(home.private), "starting"), wait=True)
        assert lock is not None
        try:
            if make_way:
                make_way()
            connection = Connection.open(home) or _spawn_daemon(home)
        finally:
            os.close(lock)
    except OSError as error:
        raise cannot_write(home.state, error) from None
    if connection is None:
        raise ConnectionRefusedError
    return connection


def _spawn_daemon(home: Home) -> Connection | None:
    """Start a daemon, in a systemd scope of its own if that works.

    Outside the caller's service, the daemon and its runs are spared when that service is restarted.
    """
    command = module_command("outrider.daemon", home.config, home.state)
    if systemd_run := _find_systemd_run():
        in_own_scope = [
            systemd_run,
            "--user",
            "--scope",
            "--quiet",
            "--collect",
            "--description=Outrider",
            "--",
        ]
        if connection := _spawn(home, in_own_scope + command):
            return connection
    return _spawn(home, command)


def _find_systemd_run() -> str | None:
    """Return the path of `systemd-run`, if the user has a systemd manager for it to ask."""
    runtime_folder = os.environ.get("XDG_RUNTIME_DIR")
    if runtime_folder and os.path.isdir(os.path.join(runtime_folder, "systemd")):
        return shutil.which("systemd-run")
    return None


def _spawn(home: Home, command: list[str]) -> Connection | None:
    """Run the command that starts a daemon, and connect. Return None if no daemon listens after it."""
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
    """Say whether a daemon is running, and give its pid. This starts none."""
    with suppress(ConnectionError):
        if connection := Connection.open(home):
            status: DaemonStatus = connection.call("daemon.status", {}, _STOP_S)
            return {"running": True, "pid": status.pid}
    return {"running": False, "pid": None}


def stop(home: Home) -> bool:
    """Stop the daemon, wait until it has gone, and say whether there was one. Its runs go on."""
    if not files.is_locked(home.lock):
        return False
    pid = (files.read_if_there(home.lock) or b"").decode()
    with suppress(ConnectionError, DaemonError):
        if connection := Connection.open(home):
            connection.call("daemon.stop", {}, _STOP_S)
    deadline = time.monotonic() + _STOP_S
    # While the lock is held and names that pid, the pid is the daemon's. A waiting client may start another.
    while files.is_locked(home.lock) and files.read_if_there(home.lock) == pid.encode():
        if time.monotonic() > deadline:
            if not pid:  # The disk was full when it started.
                cure = f"End the process that holds {home.lock}; its runs go on."
                raise DaemonError("The daemon does not stop, and left no pid.", cure)
            with suppress(ProcessLookupError):
                os.kill(int(pid), signal.SIGKILL)
        time.sleep(_POLL_S)
    return True
