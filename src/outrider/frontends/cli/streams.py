"""The standard streams, set up so that a full or closed one is an expected failure.

Once `install` has run, every write goes through `_Output`, whether it comes from a command, argparse or Rich.
"""

from __future__ import annotations

import io
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

STDIN = 0
STDOUT = 1
STDERR = 2

# By file descriptor, the first error that a write to it met.
failures: dict[int, OSError] = {}

# Whether the command has read stdin, which may have held a task or a key.
has_read_input = False


class StdoutFailed(Exception):
    """Stdout cannot be written. It is no OSError, so that no handler takes it for a file's or a socket's."""


class _Output(io.FileIO):
    """Stdout or stderr. A failure on stdout ends the command; one on stderr is only remembered."""

    def write(self, data: Any, /) -> int:
        try:
            return self._write_when_ready(data)
        except OSError as error:
            failures.setdefault(self.fileno(), error)
            if self.fileno() == STDOUT:
                raise StdoutFailed from None
            return len(data)

    def _write_when_ready(self, data: Any) -> int:
        while True:
            try:
                return os.write(self.fileno(), data)
            except BlockingIOError:  # The caller gave us a pipe that does not block, and it is full.
                import select

                select.select([], [self], [])


def install() -> None:
    """Replace `sys.stdout` and `sys.stderr`, and stand in for any stream that the caller closed."""
    # Otherwise the next file or socket to be opened would get a closed stream's number, and our output.
    # The stand-in is read-only, so reading it gives nothing and writing to it fails.
    for stream in (sys.stdin, sys.stdout, sys.stderr):
        if stream is None:
            os.set_inheritable(os.open(os.devnull, os.O_RDONLY), True)
    if sys.stdin is None:
        sys.stdin = io.TextIOWrapper(io.BufferedReader(io.FileIO(STDIN, closefd=False)), "utf-8")
    sys.stdout = _watched(STDOUT, sys.stdout)
    sys.stderr = _watched(STDERR, sys.stderr)


def _watched(descriptor: int, original: Any) -> io.TextIOWrapper:
    buffer = io.BufferedWriter(_Output(descriptor, "w", closefd=False))
    if original is None:
        return io.TextIOWrapper(buffer, "utf-8", "backslashreplace", line_buffering=True)
    by_line = original.line_buffering or original.write_through
    return io.TextIOWrapper(buffer, original.encoding, "backslashreplace", line_buffering=by_line)


def finish() -> None:
    """Flush both streams. What stdout cannot take is dropped, or Python would try again as it exits."""
    try:
        sys.stdout.flush()
    except StdoutFailed:
        os.dup2(os.open(os.devnull, os.O_WRONLY), STDOUT)
    sys.stderr.flush()


def read_input(most_bytes: int) -> bytes:
    """Read stdin to its end, or up to that many bytes."""
    global has_read_input
    has_read_input = True
    return sys.stdin.buffer.read(most_bytes)


def read_hidden_input(prompt: str) -> str:
    """Read a line at the terminal without showing it."""
    from getpass import getpass

    global has_read_input
    has_read_input = True
    return getpass(prompt)
