"""Answers the hooks of one sandbox, from outside it. A keeper starts this before its agent, so it imports little.

A hook sends the line `LAUNCHER_NUMBER EVENT SCOPE SIZE`, and then its payload. The reply is one line. While that
takes long, as for a hold, a space is sent each second. There is no other request.

The verdict is the daemon's. Where a hook would decide by itself, the real hook is started here, and does.
"""

from __future__ import annotations

import os
import selectors
import socket
import subprocess
import threading
import time
from contextlib import suppress

from outrider.host import hook_client
from outrider.host.files import remove
from outrider.host.hook_client import DAEMON_ABSENT, DAEMON_SILENT, HookCall
from outrider.host.process.own_processes import LOADS_CODE, RUN_ID_VARIABLE, own_environment
from outrider.host.sandbox.hooks.view import SandboxView, socket_in
from outrider.host.sockets import reach

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping

_MOST_CALLS_AT_ONCE = 64  # Further ones wait for their turn.
_BACKLOG = 1024
_HEADING_BYTES = 200
_SIGN_OF_LIFE_S = 1
_ACCEPT_RETRY_S = 0.1


class HookServer:
    """Serves the socket that `add_hook_socket` has put in `folder`.

    `env` is the agent's environment without the sandbox's variables. It stands for that of each hook.
    """

    def __init__(self, folder: str, env: Mapping[str, str]) -> None:
        self._folder = folder
        self._view = SandboxView.read(folder)
        self._env = {**env, RUN_ID_VARIABLE: self._view.mark}
        self._places = threading.Semaphore(_MOST_CALLS_AT_ONCE)
        self._is_stopped = False

    def start(self) -> None:
        """Listen, and answer in threads until `stop`. Raises OSError."""
        listener = socket.socket(socket.AF_UNIX)
        remove(socket_in(self._folder))
        reach(listener.bind, socket_in(self._folder))
        listener.listen(_BACKLOG)
        threading.Thread(target=self._serve, args=(listener,), daemon=True).start()

    def stop(self) -> None:
        """Take no more calls. One that waits ends when its hook does."""
        self._is_stopped = True
        # Only a connection wakes `accept` on every system.
        with suppress(OSError), socket.socket(socket.AF_UNIX) as waker:
            waker.setblocking(False)
            reach(waker.connect, socket_in(self._folder))

    def _serve(self, listener: socket.socket) -> None:
        with listener:
            while self._places.acquire() and not self._is_stopped:
                try:
                    connection, _ = listener.accept()
                except OSError:  # There are no descriptors just now.
                    self._places.release()
                    time.sleep(_ACCEPT_RETRY_S)
                else:
                    threading.Thread(target=self._answer, args=(connection,), daemon=True).start()

    def _answer(self, connection: socket.socket) -> None:
        """Answer one hook. If anything goes wrong it gets no answer, and so refuses its call."""
        try:
            with connection, suppress(OSError, ValueError, IndexError):
                began = time.time()
                connection.settimeout(hook_client.GATE_DEADLINE_S)
                launcher_number, call = _read_request(connection)
                connection.sendall(self._find_answer(connection, launcher_number, call, began) + b"\n")
        finally:
            self._places.release()

    def _find_answer(
        self, connection: socket.socket, launcher_number: int, call: HookCall, began: float
    ) -> bytes:
        view = self._view
        python, launcher = view.launchers[launcher_number]
        daemon = ""  # The hook of another installation asks its own.
        if launcher_number == 0:
            env = {os.fsencode(name): os.fsencode(value) for name, value in self._env.items()}
            answer = hook_client.ask_for_verdict(
                view.state, call, began, view.user_home, env, self._folder, reach
            )
            if answer:
                return answer
            daemon = DAEMON_ABSENT if answer is None else DAEMON_SILENT
        command = [python, "-I", "-S", launcher, call.event, call.scope, self._folder, str(began), daemon]
        return self._run_hook(command, call.data, connection)

    def _env_outside(self) -> dict[str, str]:
        """Return the agent's environment, with our own values for the variables that load code."""
        agents = {name: value for name, value in self._env.items() if not name.startswith(LOADS_CODE)}
        return agents | {
            name: value for name, value in own_environment().items() if name.startswith(LOADS_CODE)
        }

    def _run_hook(self, command: list[str], data: bytes, connection: socket.socket) -> bytes:
        """Return what the real hook prints. It keeps its own deadline, and is ended if the one inside leaves."""
        with subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=self._env_outside(),
            cwd="/",
        ) as hook:
            assert hook.stdin
            assert hook.stdout
            try:
                with hook.stdin:
                    hook.stdin.write(data)
                with selectors.DefaultSelector() as output:
                    output.register(hook.stdout, selectors.EVENT_READ)
                    while not output.select(_SIGN_OF_LIFE_S):
                        connection.sendall(b" ")
                return hook.stdout.read().strip()
            finally:
                hook.kill()


def _read_request(connection: socket.socket) -> tuple[int, HookCall]:
    """Return the launcher's number and the call. Raises ValueError for anything that is no hook's request."""
    with connection.makefile("rb") as request:
        number, event, scope, size = request.readline(_HEADING_BYTES).decode("ascii").split(" ")
        if int(number) < 0 or not 0 <= int(size) <= hook_client.MOST_READ_BYTES + 1:
            raise ValueError("A number is out of range.")
        data = request.read(int(size))
    if len(data) < int(size):
        raise ValueError("The hook has left.")
    return int(number), HookCall(event, scope, data)
