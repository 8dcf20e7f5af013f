"""Moves bytes between a program inside and a server outside."""

from __future__ import annotations

import socket
import threading
from contextlib import suppress

from outrider.core import limits
from outrider.host.sandbox.network import messages

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

_BLOCK_BYTES = 256 * 1024
_FIRST_FINAL_STATUS = 200
_EMPTY_LINES = (b"\r\n", b"\n")


class Stream:
    """One TCP connection. One thread may read it while another writes."""

    def __init__(self, connection: socket.socket) -> None:
        self.socket = connection
        self._reader = connection.makefile("rb")
        connection.settimeout(None)
        with suppress(OSError):  # macOS refuses this once the peer has left.
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def send(self, data: bytes) -> None:
        self.socket.sendall(data)

    def read_head(self) -> bytes:
        """Read up to an empty line, or until the head is over its limit. Returns nothing if it is cut short."""
        head = bytearray()
        while len(head) <= limits.PROXY_HEAD_BYTES:
            line = self._read_line()
            if not line:
                return b""
            head += line
            if line in _EMPTY_LINES:
                break
        return bytes(head)

    def copy_rest(self, to: Stream) -> None:
        while block := self._reader.read1(_BLOCK_BYTES):
            to.send(block)
        to.socket.shutdown(socket.SHUT_WR)

    def copy_exactly(self, count: int, to: Stream) -> None:
        while count:
            block = self._reader.read1(min(count, _BLOCK_BYTES))
            if not block:
                raise ConnectionAbortedError
            to.send(block)
            count -= len(block)

    def copy_chunks(self, to: Stream) -> None:
        """Copy a chunked body, less its trailers. Raises ValueError."""
        while size := messages.chunk_size(self._read_line()):
            to.send(b"%x\r\n" % size)
            self.copy_exactly(size, to)
            if self._read_line() != b"\r\n":
                raise ValueError("A chunk is longer than it says.")
            to.send(b"\r\n")
        to.send(b"0\r\n\r\n")

    def discard_rest(self) -> None:
        while self._reader.read1(_BLOCK_BYTES):
            pass

    def interrupt(self) -> None:
        """End the connection, and wake the threads that use it."""
        with suppress(OSError):
            self.socket.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self._reader.close()
        self.socket.close()

    def _read_line(self) -> bytes:
        return self._reader.readline(limits.PROXY_HEAD_BYTES + 1)


def tunnel(client: Stream, server: Stream) -> None:
    """Copy both ways, unread, until both sides have finished."""
    _both_ways(client, server, lambda: client.copy_rest(server), lambda: server.copy_rest(client))


def exchange(client: Stream, server: Stream, body_bytes: int | None) -> None:
    """Copy the body of one request, and its response. Whatever else the client sends goes nowhere."""

    def send_body() -> None:
        # A server may answer, and stop reading, before it has the whole body.
        with suppress(BrokenPipeError, ConnectionResetError):
            if body_bytes is None:
                client.copy_chunks(server)
            else:
                client.copy_exactly(body_bytes, server)
        client.discard_rest()
        server.socket.shutdown(socket.SHUT_WR)

    _both_ways(client, server, send_body, lambda: _copy_response(server, client))


def _copy_response(server: Stream, client: Stream) -> None:
    head = server.read_head()
    try:
        while messages.status_of(head) < _FIRST_FINAL_STATUS:
            client.send(head)
            head = server.read_head()
    except messages.Refusal as refusal:
        client.send(refusal.response())
        return
    client.send(messages.as_last_response(head))
    server.copy_rest(client)


def _both_ways(client: Stream, server: Stream, up: Callable[[], None], down: Callable[[], None]) -> None:
    def copy(direction: Callable[[], None]) -> None:
        try:
            direction()
        except (OSError, ValueError):
            client.interrupt()
            server.interrupt()

    upward = threading.Thread(target=copy, args=(up,), daemon=True)
    upward.start()
    copy(down)
    upward.join()
