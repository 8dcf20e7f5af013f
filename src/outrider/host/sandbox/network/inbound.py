"""Connects to a port of a sandbox's own loopback, from outside."""

import os
import socket
import threading

from outrider.host.sandbox.network.relay import Stream

_TIMEOUT_S = 5


class InnerLoopback:
    """A socket stays in the network in which it was made, so entry.py makes each one inside and hands it out."""

    def __init__(self, channel: socket.socket) -> None:
        self._channel = channel
        self._lock = threading.Lock()
        channel.settimeout(_TIMEOUT_S)

    def dial(self, port: int) -> Stream:
        """Raises OSError."""
        with self._lock:
            self._channel.send(b"?")
            _, descriptors, _, _ = socket.recv_fds(self._channel, 1, 1)
        if not descriptors:
            raise ConnectionRefusedError
        os.set_inheritable(descriptors[0], False)
        connection = socket.socket(socket.AF_INET, socket.SOCK_STREAM, 0, descriptors[0])
        try:
            connection.settimeout(_TIMEOUT_S)
            connection.connect(("127.0.0.1", port))
        except OSError:
            connection.close()
            raise
        return Stream(connection)
