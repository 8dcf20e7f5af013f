"""The pipe to Outrider's bridge, which is started on first use and again if it dies. Threads may share it."""

import itertools
import json
import os
import queue
import subprocess
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

_LOOK_S = 0.1

Inbox = queue.SimpleQueue[dict[str, Any]]


class BridgeError(Exception):
    pass


class BridgePipe:
    def __init__(self, command: list[str], env: dict[str, str]) -> None:
        self._command = command
        self._env = env
        self._ids = itertools.count()
        self._lock = threading.Lock()
        self._child: subprocess.Popen[bytes] | None = None
        self._inboxes: dict[int, Inbox] = {}

    def is_installed(self) -> bool:
        return os.access(self._command[0], os.X_OK)

    def call(
        self,
        method: str,
        params: dict[str, Any],
        give_up: Callable[[], bool] = bool,
        show: Callable[[object], None] | None = None,
    ) -> Any:
        """The answer. Once `give_up` holds, the bridge is asked to answer early."""
        number, inbox, cancelled = next(self._ids), Inbox(), False
        inboxes = self._send({"id": number, "method": method, "params": {"call": number, **params}}, inbox)
        try:
            while True:
                with suppress(queue.Empty):
                    message = inbox.get(timeout=_LOOK_S)
                    if "error" in message:
                        raise BridgeError(message["error"]["message"])
                    if "result" in message:
                        return message["result"]
                    for envelope in message["params"]["envelopes"]:
                        if show:
                            show(envelope)
                if not cancelled and (cancelled := give_up()):
                    self._send({"method": "cancel", "params": {"call": number}})
        finally:
            with self._lock:
                del inboxes[number]

    def _send(self, message: dict[str, Any], inbox: Inbox | None = None) -> dict[int, Inbox]:
        line = json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n"
        with self._lock:
            child = self._child = self._child or self._start()
            if inbox:
                self._inboxes[message["id"]] = inbox
            inboxes = self._inboxes
        assert child.stdin
        # If it has gone, its reader tells everyone who waits. One write to a buffered pipe is atomic.
        with suppress(OSError):
            child.stdin.write(line)
            child.stdin.flush()
        return inboxes

    def _start(self) -> subprocess.Popen[bytes]:
        try:
            child = subprocess.Popen(
                self._command,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                env={**os.environ, **self._env},
                cwd="/",
                start_new_session=True,  # Ctrl-C at Hermes's terminal is not for it.
            )
        except OSError as error:
            raise BridgeError(
                f"Outrider does not start: {error}. Run `outrider setup hermes` again."
            ) from None
        self._inboxes = {}
        threading.Thread(
            target=self._read, args=(child, self._inboxes), name="outrider-link", daemon=True
        ).start()
        return child

    def _read(self, child: subprocess.Popen[bytes], inboxes: dict[int, Inbox]) -> None:
        assert child.stdout
        for line in child.stdout:
            with suppress(ValueError, KeyError):
                message = json.loads(line)
                inboxes[message["id"] if "id" in message else message["params"]["call"]].put(message)
        gone = "Outrider's bridge ended; runs go on. Look with cursor_status. If it recurs, run `outrider doctor`."
        with self._lock:
            self._child = None
            for inbox in inboxes.values():
                inbox.put({"error": {"message": gone}})
        child.wait()
