"""Writes JSON lines on stdout, and dies in the middle of one if the test asks for that."""

import json
import os
import signal
import threading

from outrider.testing.agent.invocation import STDERR, STDOUT, write


class LineWriter:
    """`die_mid_line` is the number of the line to die in, counted from 1, or True for the turn's last line."""

    def __init__(self, die_mid_line: bool | int, *, mirror_stderr: bool = False) -> None:
        self._die_mid_line = die_mid_line
        self._mirror_stderr = mirror_stderr
        self._written = 0
        self._lock = threading.Lock()

    def write(self, message: object, *, is_last: bool) -> None:
        text = json.dumps(message, ensure_ascii=False, separators=(",", ":")) + "\n"
        line = text.encode(errors="backslashreplace")
        with self._lock:
            self._written += 1
            if self._dies_now(is_last):
                write(STDOUT, line[: len(line) // 2])
                os.kill(os.getpid(), signal.SIGKILL)
            write(STDOUT, line)
            if self._mirror_stderr:
                write(STDERR, line)

    def _dies_now(self, is_last: bool) -> bool:
        if self._die_mid_line is True:
            return is_last
        return self._die_mid_line == self._written
