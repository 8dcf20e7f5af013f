"""The agent's process and its three pipes."""

import asyncio
import os
import subprocess
import time
from contextlib import suppress

import psutil

from outrider.core.errors import NotInstalled
from outrider.host.process.own_processes import RUN_ID_VARIABLE
from outrider.host.process.spawn import spawn
from outrider.host.process.terminate import end_marked, has_exited, has_mark
from outrider.runtimes.acp.agent_command import Command
from outrider.runtimes.acp.reaper import Reaper, ReaperSpec

_CHUNK_BYTES = 256 * 1024
_STDERR_BYTES = 64 * 1024
_LOOK_S = 0.25
# To save its conversation once its input is closed. No agent says when it has, and Cursor never leaves.
_LINGER_S = 0.3


class _Tail(asyncio.Protocol):
    data = b""

    def data_received(self, data: bytes) -> None:
        self.data = (self.data + data)[-_STDERR_BYTES:]


class Child:
    def __init__(self, orders: ReaperSpec) -> None:
        self.exit_code: int | None = None  # Set only if it left by itself.
        self.muted = False
        self._orders = orders
        self._older: set[int] = set()
        self._stdout = asyncio.StreamReader(_CHUNK_BYTES)
        self._stderr = _Tail()
        self._pipes: list[asyncio.ReadTransport] = []
        self._running: tuple[subprocess.Popen[bytes], Reaper] | None = None

    async def start(self, command: Command, cwd: str) -> asyncio.WriteTransport:
        """Its stdin."""
        loop = asyncio.get_running_loop()
        process = await asyncio.to_thread(self._spawn, command, cwd)
        stdout, _ = await loop.connect_read_pipe(
            lambda: asyncio.StreamReaderProtocol(self._stdout), process.stdout
        )
        stderr, _ = await loop.connect_read_pipe(lambda: self._stderr, process.stderr)
        self._pipes = [stdout, stderr]
        stdin, _ = await loop.connect_write_pipe(asyncio.Protocol, process.stdin)
        return stdin

    async def read(self) -> bytes:
        """More of stdout, or nothing once the agent is gone, even if a child of its own holds the pipe."""
        while True:
            gone = self._running is None
            try:
                async with asyncio.timeout(_LOOK_S):
                    return await self._stdout.read(_CHUNK_BYTES)
            except TimeoutError:
                if gone:
                    return b""
                if self._running and has_exited(self._running[0].pid):
                    # What it wrote last may still be in the pipe.
                    await asyncio.sleep(_LOOK_S)
                    self._pipes[0].close()

    @property
    def complaints(self) -> str:
        return self._stderr.data.decode(errors="replace")

    def begin_turn(self) -> None:
        """What is running by now is no work of the turn: the agent itself, its launcher, its MCP servers."""
        self._older = set(psutil.pids())

    def has_work_running(self) -> bool:
        """Whether a process that it started during the turn is still there."""
        assert self._running
        agent = self._running[0].pid
        for pid in set(psutil.pids()) - self._older:
            with suppress(psutil.Error, OSError):
                process = psutil.Process(pid)
                if os.getpgid(pid) == agent or has_mark(process, self._orders.mark):
                    return True
                if any(parent.pid == agent for parent in process.parents()):
                    return True
        return False

    def mute(self) -> None:
        """End `read` after what has arrived. The pipe stays open, so that a late write does the agent no harm."""
        self.muted = True
        self._pipes[0].set_protocol(asyncio.Protocol())
        self._stdout.feed_eof()

    async def end(self) -> None:
        """Return once it and all that it started are gone."""
        if not self._running:
            return
        process, tether = self._running
        deadline = time.monotonic() + _LINGER_S
        while not (left := has_exited(process.pid)) and time.monotonic() < deadline:
            await asyncio.sleep(0.01)
        code = await asyncio.to_thread(self._kill, process, tether)
        self._running, self.exit_code = None, code if left else None

    def close(self) -> None:
        for pipe in self._pipes:
            pipe.close()

    def _spawn(self, command: Command, cwd: str) -> subprocess.Popen[bytes]:
        tether = Reaper(self._orders)
        env = command.env | {RUN_ID_VARIABLE: self._orders.mark, "PWD": cwd}
        try:
            process = spawn(
                command.argv,
                env,
                cwd=cwd,
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
            )
        except OSError as error:
            tether.release()
            cause = f"Cannot start {command.argv[0]}: {error.strerror}."
            raise NotInstalled(cause, "Check that it runs in a terminal.") from None
        tether.tie(process.pid)
        self._running = process, tether
        return process

    def _kill(self, process: subprocess.Popen[bytes], tether: Reaper) -> int:
        end_marked(self._orders.mark, group=process.pid)
        tether.release()
        return process.wait()
