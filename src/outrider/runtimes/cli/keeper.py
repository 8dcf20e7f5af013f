"""The small process that stays with one CLI run, so that the run outlives the daemon.

    python -m outrider.runtimes.cli.keeper SPOOL WAKE_FD STOP_FD

It inherits the spool's lock and both FIFOs, and reads what to start from stdin, since that holds secrets.
"""

from __future__ import annotations

import json
import math
import os
import re
import select
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress

from outrider.core import limits
from outrider.core.errors import OutriderError, StoreError
from outrider.host.files import private, remove, write_whole
from outrider.host.git.stalled_commands import StallLimit
from outrider.host.process import caller
from outrider.host.sandbox.launch import Launch, Launched
from outrider.runtimes.cli.masking import Masker
from outrider.runtimes.cli.spool import DISK_FULL, GIT_STALLED, PROGRESSING, Spool

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import IO, Any

# The CLI may never exit after its result. It gets this long to save its chat.
_LINGER_S = 2.0
# Text that could be the start of a secret is held back. After this long with no more output, it is shown.
_HOLD_S = 1.5
_DISK_RETRY_S = 0.5
_DRAIN_TIMEOUT_S = 5
_RESULT = re.compile(rb'"type": ?"result"')

# What signal handlers and the copying threads report to the keeper's main thread.
_SAW_RESULT = b"r"
_TERMINATED = b"t"
_CHILD_EXITED = b"c"


class Copier(threading.Thread):
    """Copies a pipe to a spool file in whole lines, with the caller's secrets masked."""

    def __init__(self, pipe: IO[bytes], path: str, keeper: Keeper) -> None:
        super().__init__(daemon=True)
        self._pipe = pipe.fileno()
        self._path = path
        self._keeper = keeper
        self.writes = 0
        self.stalled = False  # The disk is full.

    def run(self) -> None:
        file = private(self._path, os.O_WRONLY | os.O_APPEND)
        partial = bytearray()
        masker = self._keeper.masker()
        while chunk := os.read(self._pipe, limits.MIB):
            end = chunk.rfind(b"\n") + 1
            if end or len(partial) > limits.EVENT_BYTES:
                self._write(file, masker.feed(bytes(partial) + chunk[:end]))
                partial.clear()
            partial += chunk[end:]
            if masker.held and not select.select([self._pipe], [], [], _HOLD_S)[0]:
                self._write(file, masker.release())
        self._write(file, masker.feed(bytes(partial)) + masker.release())

    def drain(self) -> None:
        """Wait for the rest of the output, but not for ever: a process that escaped may hold the pipe open."""
        deadline = time.monotonic() + _DRAIN_TIMEOUT_S
        writes_seen = -1
        while self.is_alive():
            waits_for_disk = self.stalled and not self._keeper.spool.gone
            is_writing = writes_seen != self.writes and time.monotonic() < deadline
            if not (waits_for_disk or is_writing):
                return
            writes_seen = self.writes
            self.join(1)

    def _write(self, file: int, lines: bytes) -> None:
        rest = memoryview(lines)
        while rest and not (self.stalled and self._keeper.spool.gone):
            try:
                rest = rest[os.write(file, rest) :]
                self.stalled = False
            except OSError:
                # A full disk: the agent blocks on its pipe until there is room, and nothing is lost.
                self.stalled = True
                self._keeper.wake(DISK_FULL)
                time.sleep(_DISK_RETRY_S)
        self.writes += 1
        self._keeper.wake(PROGRESSING)
        if self._path == self._keeper.spool.stdout and _has_result(lines):
            self._keeper.report(_SAW_RESULT)


class Keeper:
    """Starts the agent, spools its output, ends it when asked, and writes down how it ended."""

    def __init__(self, spool: Spool, wake_fifo: int, stop_fifo: int, request: dict[str, Any]) -> None:
        """`request` is what `CliExecution._start` sent."""
        self.spool = spool
        self._wake_fifo = wake_fifo
        self._stop_fifo = stop_fifo
        self._request = request
        self._reports_in, self._reports_out = os.pipe()

    def masker(self) -> Masker:
        return Masker(self._request["secrets"], self._request["mask"])

    def wake(self, wake_signal: bytes) -> None:
        """Send the daemon one of the signals in spool.py."""
        with suppress(BlockingIOError):
            os.write(self._wake_fifo, wake_signal)

    def report(self, what: bytes) -> None:
        """Wake the main thread, from another thread or a signal handler."""
        os.write(self._reports_out, what)

    def run(self) -> None:
        signal.signal(signal.SIGTERM, lambda *_: self.report(_TERMINATED))
        signal.signal(signal.SIGCHLD, lambda *_: self.report(_CHILD_EXITED))
        try:
            agent_exit = self._supervise(self._start_agent())
        except (OSError, OutriderError) as error:
            agent_exit = {"error": f"Cannot start {self._request['argv'][0]}: {str(error).rstrip('.')}"}
        agent_exit |= {"ended": time.time(), "closing": None}
        agent_exit |= self._take_end_snapshot(stopped=agent_exit.get("stopped", False))
        while not self.spool.gone:
            try:
                write_whole(self.spool.exit, json.dumps(agent_exit).encode())
                return
            except StoreError:
                self.wake(DISK_FULL)
                time.sleep(_DISK_RETRY_S)

    def _start_agent(self) -> Launched:
        sandbox = self._request.get("sandbox")
        self.spool.mark_started()
        with open(self.spool.prompt, "rb") as prompt:
            agent = Launched(
                Launch.from_json(sandbox) if sandbox else None,
                self._request["argv"],
                self._request["env"],
                cwd=self._request["cwd"],
                stdin=prompt,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
            )
        remove(self.spool.prompt)
        return agent

    def _supervise(self, launched: Launched) -> dict[str, Any]:
        """Spool the agent's output until it and all that it started are gone. Return fields of `AgentExit`."""
        agent = launched.process
        assert agent.stdout
        assert agent.stderr
        copiers = [
            Copier(agent.stdout, self.spool.stdout, self),
            Copier(agent.stderr, self.spool.stderr, self),
        ]
        for copier in copiers:
            copier.start()
        # Loaded any earlier, these would delay the agent. Any later, an upgrade may have replaced them.
        import outrider.runtimes.end_snapshot  # noqa: F401
        from outrider.host.process.terminate import end_marked, has_exited

        must_stop = False
        deadline = math.inf
        while not must_stop and not has_exited(agent.pid) and time.monotonic() < deadline:
            is_lingering = deadline != math.inf
            must_stop, reports = self._wait(0.1 if is_lingering else 1)
            if _SAW_RESULT in reports and not is_lingering:
                deadline = time.monotonic() + _LINGER_S
        stopped = must_stop and not has_exited(agent.pid)
        end_marked(self._request["mark"], group=agent.pid)
        for copier in copiers:
            copier.drain()
        code = launched.wait()
        launched.close()
        return {"code": code, "stopped": stopped}

    def _take_end_snapshot(self, *, stopped: bool) -> dict[str, str]:
        from outrider.runtimes.end_snapshot import take_end_snapshot

        stall_limit = StallLimit()
        stall_limit.use()
        threading.Thread(target=self._watch_git, args=(stall_limit, stopped), daemon=True).start()
        return take_end_snapshot(self._request["snapshot"])

    def _watch_git(self, stall_limit: StallLimit, stopped: bool) -> None:
        """Until a stop comes, tell the daemon whether git stands still. From then on, git may not do so for long."""
        while not stopped:
            stopped, _ = self._wait(0.5)
            self.wake(GIT_STALLED if stall_limit.stalled else PROGRESSING)
        stall_limit.shorten()

    def _wait(self, timeout_s: float) -> tuple[bool, bytes]:
        """Wait for a stop or a report. Return whether the run must stop, and what was reported."""
        ready, _, _ = select.select([self._stop_fifo, self._reports_in], [], [], timeout_s)
        reports = os.read(self._reports_in, 4096) if self._reports_in in ready else b""
        must_stop = self._stop_fifo in ready or _TERMINATED in reports or self.spool.gone
        return must_stop, reports


def _has_result(lines: bytes) -> bool:
    """Whether one of the lines is the CLI's final `result` event."""
    if b'"result"' not in lines:
        return False
    for line in filter(_RESULT.search, lines.split(b"\n")):
        with suppress(ValueError, AttributeError, RecursionError):
            if json.loads(line).get("type") == "result":
                return True
    return False


def main() -> None:
    folder, wake, stop = sys.argv[1:]
    try:
        request = json.load(sys.stdin.buffer)
    except ValueError:
        return  # The daemon died before it sent the request. Nothing has started.
    caller.act_for(caller.Caller(**request["caller"]))
    # An inherited descriptor's number can be too high for `select`, and `dup` gives a low one.
    Keeper(Spool(folder), int(wake), os.dup(int(stop)), request).run()


if __name__ == "__main__":
    main()
    os._exit(0)
