"""One connection to the daemon. Commands that agents call in loops come through here, so it imports little."""

from __future__ import annotations

import _socket
import json
import os

from outrider.core import errors, limits
from outrider.core.errors import DaemonError, OutriderError, UsageError
from outrider.core.replies.base import AttrDict
from outrider.host.paths import Home
from outrider.host.sockets import reach

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping
    from typing import Any

CHUNK_BYTES = 1 << 18

_decode = json.JSONDecoder(object_hook=AttrDict).decode


class Connection:
    """Carries one request at a time. When the daemon goes away, it raises a ConnectionError."""

    def __init__(self, home: Home) -> None:
        self.home = home
        self.socket = _socket.socket(_socket.AF_UNIX)
        self.greeting: dict[str, str] | None = None  # What the daemon was told of this process.
        self.has_lower_limits = False  # The daemon's hard limits are below this process's.
        self._chunks: list[bytes] = []

    @classmethod
    def open(cls, home: Home) -> Connection | None:
        """Connect to the daemon. Return None if none listens."""
        connection = cls(home)
        try:
            # The caller's environment goes down this socket, so it must be ours.
            if os.stat(home.private).st_uid != os.getuid():
                raise PermissionError(0, "it belongs to another user")
            reach(connection.socket.connect, home.socket)
        except (FileNotFoundError, NotADirectoryError, ConnectionError):
            return None
        except OSError as error:
            cure = "Set OUTRIDER_HOME to a folder of your own."
            raise DaemonError(f"Cannot use {home.private}: {error.strerror}.", cure) from None
        return connection

    def call(self, method: str, params: Mapping[str, object], timeout_s: float | None = None) -> Any:
        """Send a request, wait for the reply, and return its result or raise its error."""
        self.socket.settimeout(timeout_s)
        try:
            self.socket.sendall(request(method, params))
            while not self.feed(self.socket.recv(CHUNK_BYTES)):
                pass
        except TimeoutError:
            raise DaemonError(
                f"The daemon gave no answer in {timeout_s} s.",
                "Run `outrider daemon stop`; runs go on, and the next command picks them up.",
            ) from None
        return self.reply()

    def dismiss(self, method: str, timeout_s: float) -> None:
        """Ask the daemon to leave, and unless it declines, wait until it has."""
        try:
            if self.call(method, {}, timeout_s) is not False:
                self.socket.recv(1)
        except (ConnectionError, TimeoutError):
            return

    def feed(self, chunk: bytes) -> bool:
        """Add received bytes to the reply, and say whether it is now whole."""
        if not chunk:
            raise ConnectionResetError
        self._chunks.append(chunk)
        return chunk.endswith(b"\n")

    def reply(self) -> Any:
        """Decode the whole reply, and return its result or raise its error."""
        reply = _decode(b"".join(self._chunks).decode())
        self._chunks.clear()
        if "error" not in reply:
            return reply["result"]
        if details := reply.error.get("data"):
            raise _expected_error(details.type, reply.error.message, details.cure)
        raise DaemonError(
            f"The daemon could not answer: {reply.error.message.rstrip('.')}.",
            f"Run `outrider daemon stop` and try again. If it recurs, please report it with {self.home.log}.",
        )

    def close(self) -> None:
        self.socket.close()

    __del__ = close


def _expected_error(class_name: str, cause: str, cure: object) -> OutriderError:
    """Rebuild an error that the daemon raised. Its cure is text, or advice with next steps."""
    error_class: type[OutriderError] = getattr(errors, class_name, OutriderError)
    if isinstance(cure, str):
        return error_class(cause, cure)
    from outrider.core.next_steps import decoded

    return error_class(cause, decoded(cure))


def request(method: str, params: Mapping[str, object]) -> bytes:
    """Encode a request as one line of JSON-RPC."""
    message = {"jsonrpc": "2.0", "id": 0, "method": method, "params": params}
    try:
        encoded = json.dumps(message, allow_nan=False, default=os.fspath).encode() + b"\n"
    except (TypeError, ValueError):
        raise UsageError(
            "An argument is not text, a finite number, or a list of those.", "Correct it."
        ) from None
    if len(encoded) > limits.REQUEST_BYTES:
        raise UsageError(
            f"The arguments come to more than {limits.REQUEST_BYTES // limits.MIB} MiB.", "Send less."
        )
    return encoded
