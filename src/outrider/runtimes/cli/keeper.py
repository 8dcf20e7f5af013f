"""The small process that stays with one CLI run, so that the run outlives the daemon.

    python -m outrider.runtimes.cli.keeper SPOOL WAKE_FD STOP_FD

It inherits the spool's lock and both FIFOs, and reads its orders from stdin, since they hold secrets.
"""

from __future__ import annotations

import json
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
from outrider.host.git.stalled_commands import GitStalled, Patience
from outrider.host.process import caller
from outrider.host.process.spawn import spawn
from outrider.runtimes.cli.masking import Masker
from outrider.runtimes.cli.spool import DISK_FULL, GIT_STALLED, GOING, Spool

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import IO, Any

# The CLI may never exit after its result. It gets this long to save its chat.
_LINGER_S = 2.0
_HOLD_S = 1.5  # Then half a word is shown, though it could be the start of a secret.
_RESULT = re.compile(rb'"type": ?"result"')


class Copier(threading.Thread):
    """Copies a pipe to a spool file in whole lines, leaving out the secrets that it was told of."""

    def __init__(self, pipe: IO[bytes], path: str, keeper: Keeper) -> None:
        super().__init__(daemon=True)
        self._pipe = pipe.fileno()
        self._path = path
        self._keeper = keeper
        self.progress = 0
        self.stalled = False

    def run(self) -> None:
        file = private(self._path, os.O_WRONLY | os.O_APPEND)
        partial, masker = bytearray(), self._keeper.masker()
        while chunk := os.read(self._pipe, limits.MIB):
            end = chunk.rfind(b"\n") + 1
            if end or len(partial) > limits.EVENT_BYTES:
                self._write(file, masker.feed(bytes(partial) + chunk[:end]))
                partial.clear()
            partial += chunk[end:]
            if masker.held and not select.select([self._pipe], [], [], _HOLD_S)[0]:
                self._write(file, masker.release())
        self._write(file, masker.feed(bytes(partial)) + masker.release())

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
                time.sleep(0.5)
        self.progress += 1
        self._keeper.wake(GOING)
        if self._path == self._keeper.spool.stdout and _has_result(lines):
            self._keeper.tell(b"r")


class Keeper:
    def __init__(self, spool: Spool, wake: int, stop: int, orders: dict[str, Any]) -> None:
        self.spool = spool
        self._wake = wake
        self._stop = stop
        self._orders = orders
        self._news, self._tell = os.pipe()

    def masker(self) -> Masker:
        return Masker(self._orders["secrets"], self._orders["mask"])

    def wake(self, sign: bytes) -> None:
        with suppress(BlockingIOError):
            os.write(self._wake, sign)

    def tell(self, what: bytes) -> None:
        os.write(self._tell, what)

    def keep(self) -> None:
        signal.signal(signal.SIGTERM, lambda *_: self.tell(b"t"))
        signal.signal(signal.SIGCHLD, lambda *_: self.tell(b"c"))
        try:
            record = self._supervise()
        except OSError as error:
            record = {"error": f"Cannot start {self._orders['argv'][0]}: {error}"}
        record |= {"ended": time.time(), "closing": None}
        try:
            record["closing"] = self._snapshot(stopped=record.get("stopped", False))
        except GitStalled as error:
            record["git_stalled"] = str(error)
        except (OutriderError, OSError):
            pass  # The daemon tries again, and reports why not.
        while not self.spool.gone:
            try:
                write_whole(self.spool.exit, json.dumps(record).encode())
                return
            except StoreError:
                self.wake(DISK_FULL)
                time.sleep(0.5)

    def _supervise(self) -> dict[str, Any]:
        orders = self._orders
        self.spool.mark_started()
        with open(self.spool.prompt, "rb") as prompt:
            child = spawn(
                orders["argv"],
                orders["env"],
                cwd=orders["cwd"],
                stdin=prompt,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
            )
        remove(self.spool.prompt)
        assert child.stdout
        assert child.stderr
        copiers = [
            Copier(child.stdout, self.spool.stdout, self),
            Copier(child.stderr, self.spool.stderr, self),
        ]
        for copier in copiers:
            copier.start()
        # Loaded while the agent starts, not before.
        import outrider.host.snapshots  # noqa: F401
        from outrider.host.process.terminate import end_marked, has_exited

        stopped, deadline = False, None
        while not stopped and not has_exited(child.pid) and (deadline is None or time.monotonic() < deadline):
            stopped, news = self._hear(1 if deadline is None else 0.1)
            if b"r" in news and deadline is None:
                deadline = time.monotonic() + _LINGER_S
        stopped = stopped and not has_exited(child.pid)
        end_marked(orders["mark"], group=child.pid)
        for copier in copiers:
            # A process that escaped may hold the pipe open, so do not wait for its end for ever.
            seen, deadline = -1, time.monotonic() + 5
            while copier.is_alive() and (
                (copier.stalled and not self.spool.gone)
                or (seen != copier.progress and time.monotonic() < deadline)
            ):
                seen = copier.progress
                copier.join(1)
        return {"code": child.wait(), "stopped": stopped}

    def _snapshot(self, *, stopped: bool) -> str | None:
        from outrider.host.snapshots import Snapshots

        if not (order := self._orders["snapshot"]):
            return None
        patience = Patience()
        patience.use()
        threading.Thread(target=self._mind_git, args=(patience, stopped), daemon=True).start()
        return Snapshots(order["top"], order["folder"]).take(order["opening"])

    def _mind_git(self, patience: Patience, stopped: bool) -> None:
        """Until a stop comes, tell the daemon whether git stands still. From then on, git may not do so for long."""
        while not stopped:
            stopped, _ = self._hear(0.5)
            self.wake(GIT_STALLED if patience.stalled else GOING)
        patience.shorten()

    def _hear(self, wait_s: float) -> tuple[bool, bytes]:
        """Whether the run is to stop, and what else has been told."""
        ready = select.select([self._stop, self._news], [], [], wait_s)[0]
        news = os.read(self._news, 4096) if self._news in ready else b""
        return self._stop in ready or b"t" in news or self.spool.gone, news


def _has_result(lines: bytes) -> bool:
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
        orders = json.load(sys.stdin.buffer)
    except ValueError:
        return  # The daemon died before it gave them. Nothing has started.
    caller.act_for(caller.Caller(**orders["caller"]))
    # The daemon's numbers can be too high for `select`.
    Keeper(Spool(folder), int(wake), os.dup(int(stop)), orders).keep()


if __name__ == "__main__":
    main()
    os._exit(0)
