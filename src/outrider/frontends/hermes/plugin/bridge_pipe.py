"""Sends the plugin's requests to Outrider's bridge process, and hands each answer to the thread that asked."""

import itertools
import json
import os
import queue
import subprocess
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

_POLL_S = 0.1

Inbox = queue.SimpleQueue[dict[str, Any]]


class BridgeError(Exception):
    """The bridge refused a request, could not start, or ended."""


class BridgePipe:
    """The pipe to the bridge, which is started on first use and again if it dies. Threads may share it."""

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
        should_cancel: Callable[[], bool] = lambda: False,
        show_progress: Callable[[object], None] | None = None,
    ) -> Any:
        """Make a request and return its answer. Once `should_cancel` holds, the bridge is asked to answer early."""
        number = next(self._ids)
        inbox = Inbox()
        inboxes = self._send({"id": number, "method": method, "params": {"call": number, **params}}, inbox)
        cancelled = False
        try:
            while True:
                with suppress(queue.Empty):
                    message = inbox.get(timeout=_POLL_S)
                    if "error" in message:
                        raise BridgeError(message["error"]["message"])
                    if "result" in message:
                        return message["result"]
                    if show_progress:
                        for envelope in message["params"]["envelopes"]:
                            show_progress(envelope)
                if not cancelled and should_cancel():
                    cancelled = True
                    self._send({"method": "cancel", "params": {"call": number}})
        finally:
            with self._lock:
                del inboxes[number]

    def _send(self, message: dict[str, Any], inbox: Inbox | None = None) -> dict[int, Inbox]:
        """Write a message, and return the inboxes of the process that got it, among which `inbox` now is."""
        line = json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n"
        with self._lock:
            if self._child is None:
                self._child = self._start()
            child = self._child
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
            target=self._read_messages, args=(child, self._inboxes), name="outrider-bridge", daemon=True
        ).start()
        return child

    def _read_messages(self, child: subprocess.Popen[bytes], inboxes: dict[int, Inbox]) -> None:
        assert child.stdout
        for line in child.stdout:
            with suppress(ValueError, KeyError):
                message = json.loads(line)
                number = message["id"] if "id" in message else message["params"]["call"]
                inboxes[number].put(message)
        gone = "Outrider's bridge ended; runs go on. Look with cursor_status. If it recurs, run `outrider doctor`."
        with self._lock:
            self._child = None
            for inbox in inboxes.values():
                inbox.put({"error": {"message": gone}})
        child.wait()
