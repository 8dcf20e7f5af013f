"""Connects a command in a sandbox to the streams of this process.

The command never holds the user's terminal, in which it could type for the user's shell to run. It gets a
terminal of its own, and keys, output and the window's size are copied between the two.
"""

import os
import select
import signal
import termios
import tty
from collections import deque
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import Any, Self

_STDIN = 0
_STDOUT = 1
_STDERR = 2
_CHUNK_BYTES = 1 << 16
_KEPT_BYTES = 1 << 16
_OUTPUT_FLAGS = 1  # Their place among a terminal's attributes.


class Relay:
    """`streams` are the command's stdin, stdout and stderr. `terminal` is the number of one that is a terminal.

    `last_output` is the end of what it wrote to its terminal or to stderr. `stdout` is where its stdout goes.
    """

    def __init__(self, stdout: int = _STDOUT) -> None:
        self.streams = [_STDIN, stdout, _STDERR]
        self.terminal = next((number for number in range(3) if os.isatty(self.streams[number])), None)
        self.last_output = b""
        self._cleanup = ExitStack()
        self._commands_ends = self._cleanup.enter_context(ExitStack())
        self._outputs: dict[int, int] = {}  # Where what is read from each descriptor goes.
        self._own_terminal: int | None = None
        self._keys_to: int | None = None
        self._typed = b""
        self._users_attributes: list[Any] | None = (
            None  # Of the user's terminal, once we have taken its keys.
        )
        self._pid = 0
        self._jobs: deque[Callable[[], None]] = deque()
        self._woken, self._wake = os.pipe()
        self._close_later(self._woken, self._wake)
        os.set_blocking(self._wake, False)

    def __enter__(self) -> Self:
        if self.terminal is not None:
            self._open_terminal(self.streams[self.terminal])
        if not os.isatty(_STDERR):
            self._open_pipe()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    @property
    def has_keyboard(self) -> bool:
        return self._users_attributes is not None

    def is_running(self) -> bool:
        return not _has_exited(self._pid)

    def interject(self, job: Callable[[], None]) -> None:
        """Have `job` run between copies, with the user's terminal as it was. Any thread may call this.

        Meanwhile the command gets no key, and cannot write over what the job shows.
        """
        self._jobs.append(job)
        with suppress(BlockingIOError):
            os.write(self._wake, b"!")

    def copy_until_exit(self, pid: int) -> None:
        """Copy until the child `pid` has exited. It is left for the caller to reap."""
        self._commands_ends.close()
        woken = self._woken
        signal.signal(signal.SIGCHLD, lambda *_: None)
        before = signal.set_wakeup_fd(self._wake, warn_on_full_buffer=False)
        self._cleanup.callback(signal.set_wakeup_fd, before)
        self._pid = pid
        while self.is_running():
            keys = [_STDIN] if self._keys_to is not None and not self._typed else []
            pending = [self._keys_to] if self._keys_to is not None and self._typed else []
            readable, writable, _ = select.select([woken, *keys, *self._outputs], pending, [])
            for descriptor in readable:
                if descriptor == woken:
                    os.read(woken, _CHUNK_BYTES)
                elif descriptor == _STDIN:
                    self._read_keys()
                else:
                    self._copy_output(descriptor)
            for descriptor in writable:
                with suppress(OSError):
                    self._typed = self._typed[os.write(descriptor, self._typed) :]
            while self._jobs:
                self._run_job(self._jobs.popleft())
        while ready := select.select(list(self._outputs), [], [], 0)[0]:
            self._copy_output(ready[0])

    def _run_job(self, job: Callable[[], None]) -> None:
        if self._users_attributes is None:
            job()
            return
        raw = termios.tcgetattr(_STDIN)
        _restore(self._users_attributes)
        try:
            job()
        finally:
            _restore(raw)

    def _open_terminal(self, users: int) -> None:
        ours, commands = os.openpty()
        self._close_later(ours)
        self._own_terminal = ours
        self._commands_ends.callback(os.close, commands)
        os.set_blocking(ours, False)
        attributes = termios.tcgetattr(users)
        termios.tcsetattr(commands, termios.TCSANOW, attributes)

        def copy_size(*_: object) -> None:
            with suppress(termios.error):
                termios.tcsetwinsize(ours, termios.tcgetwinsize(users))

        copy_size()
        signal.signal(signal.SIGWINCH, copy_size)
        screens = [stream for stream in self.streams[1:] if os.isatty(stream)]
        self._outputs[ours] = screens[0] if screens else users
        if os.isatty(_STDIN) and _is_in_foreground(_STDIN):
            self._take_keyboard(is_only_writer=os.isatty(_STDOUT))
            self._keys_to = ours
        self.streams = [commands if os.isatty(stream) else stream for stream in self.streams]

    def _take_keyboard(self, *, is_only_writer: bool) -> None:
        """Pass each key on as it is, Ctrl-C too. A later command of a pipeline still needs its line ends."""
        before = termios.tcgetattr(_STDIN)
        self._users_attributes = before
        self._cleanup.callback(_restore, before)
        tty.setraw(_STDIN, termios.TCSADRAIN)
        if not is_only_writer:
            raw = termios.tcgetattr(_STDIN)
            raw[_OUTPUT_FLAGS] = before[_OUTPUT_FLAGS]
            termios.tcsetattr(_STDIN, termios.TCSADRAIN, raw)

    def _open_pipe(self) -> None:
        """If stdout goes to the same place, it takes the same pipe, so that the two stay in order."""
        ours, commands = os.pipe()
        self._commands_ends.callback(os.close, commands)
        self._outputs[ours] = _STDERR
        if os.path.sameopenfile(self.streams[_STDOUT], _STDERR):
            self.streams[_STDOUT] = commands
        self.streams[_STDERR] = commands

    def _read_keys(self) -> None:
        with suppress(OSError):
            self._typed = os.read(_STDIN, _CHUNK_BYTES)
        if not self._typed:
            self._keys_to = None

    def _copy_output(self, source: int) -> None:
        try:
            chunk = os.read(source, _CHUNK_BYTES)
            _write_all(self._outputs[source], chunk)
        except BlockingIOError:
            return
        except OSError:
            chunk = b""
        self.last_output = (self.last_output + chunk)[-_KEPT_BYTES:]
        if not chunk:
            del self._outputs[source]
            if source != self._own_terminal:
                os.close(source)  # If our reader has left, the command learns it as from any pipe.

    def _close_later(self, *descriptors: int) -> None:
        for descriptor in descriptors:
            self._cleanup.callback(os.close, descriptor)


def _has_exited(pid: int) -> bool:
    if hasattr(os, "waitid"):
        return os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT) is not None
    from outrider.host.process.terminate import has_exited  # Before 3.13, Python has no waitid on macOS.

    return has_exited(pid)


def _is_in_foreground(terminal: int) -> bool:
    try:
        return os.tcgetpgrp(terminal) == os.getpgrp()
    except OSError:
        return True  # It is not our controlling terminal, so no shell shares it.


def _restore(attributes: list[Any]) -> None:
    # Unread input is dropped: it could be the terminal's answer to something that the command printed.
    with suppress(termios.error):
        termios.tcsetattr(_STDIN, termios.TCSAFLUSH, attributes)


def _write_all(descriptor: int, data: bytes) -> None:
    while data:
        select.select([], [descriptor], [])
        with suppress(BlockingIOError):
            data = data[os.write(descriptor, data) :]
