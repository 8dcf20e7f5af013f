"""An ACP agent's process, with its three pipes and its reaper."""

import asyncio
import os
import subprocess
import time
from contextlib import suppress
from typing import NamedTuple

import psutil

from outrider.core.errors import NoSandbox, NotInstalled
from outrider.host.process.own_processes import RUN_ID_VARIABLE
from outrider.host.process.terminate import end_marked, has_exited, has_mark
from outrider.host.sandbox.launch import Launch, Launched
from outrider.runtimes.acp.agent_command import AgentCommand
from outrider.runtimes.acp.reaper import Reaper, ReaperSpec

_CHUNK_BYTES = 256 * 1024
_STDERR_BYTES = 64 * 1024
_POLL_S = 0.25
# An agent's time to save its conversation once its input is closed. None says when it has, and Cursor never leaves.
_LINGER_S = 0.3


class _Tail(asyncio.Protocol):
    """Keeps the last bytes that a pipe has delivered."""

    data = b""

    def data_received(self, data: bytes) -> None:
        self.data = (self.data + data)[-_STDERR_BYTES:]


class _Running(NamedTuple):
    launched: Launched
    reaper: Reaper

    @property
    def process(self) -> subprocess.Popen[bytes]:
        return self.launched.process


class AgentProcess:
    """The process of one agent, from its start until it and all that it started are gone."""

    def __init__(self, reaper_spec: ReaperSpec) -> None:
        self.exit_code: int | None = None  # Set only if the agent exited by itself.
        self.muted = False
        self._reaper_spec = reaper_spec
        self._pids_before_turn: set[int] = set()
        self._stdout = asyncio.StreamReader(_CHUNK_BYTES)
        self._stderr = _Tail()
        self._pipes: list[asyncio.ReadTransport] = []  # Stdout and stderr.
        self._running: _Running | None = None

    async def start(self, command: AgentCommand, cwd: str, sandbox: Launch | None) -> asyncio.WriteTransport:
        """Start the agent, and return its stdin."""
        loop = asyncio.get_running_loop()
        process = await asyncio.to_thread(self._spawn, command, cwd, sandbox)
        stdout, _ = await loop.connect_read_pipe(
            lambda: asyncio.StreamReaderProtocol(self._stdout), process.stdout
        )
        stderr, _ = await loop.connect_read_pipe(lambda: self._stderr, process.stderr)
        self._pipes = [stdout, stderr]
        stdin, _ = await loop.connect_write_pipe(asyncio.Protocol, process.stdin)
        return stdin

    async def read(self) -> bytes:
        """Return more of stdout, or nothing once the agent is gone, even if a child of its own holds the pipe."""
        while True:
            gone = self._running is None
            try:
                async with asyncio.timeout(_POLL_S):
                    return await self._stdout.read(_CHUNK_BYTES)
            except TimeoutError:
                if gone:
                    return b""
                if self._running and has_exited(self._running.process.pid):
                    # What it wrote last may still be in the pipe.
                    await asyncio.sleep(_POLL_S)
                    self._stdout_pipe.close()

    @property
    def _stdout_pipe(self) -> asyncio.ReadTransport:
        return self._pipes[0]

    @property
    def stderr(self) -> str:
        return self._stderr.data.decode(errors="replace")

    def begin_turn(self) -> None:
        """Note the processes that are no work of the turn: the agent itself, its launcher, its MCP servers."""
        self._pids_before_turn = set(psutil.pids())

    def has_work_running(self) -> bool:
        """Whether a process that the agent started during the turn is still there."""
        assert self._running
        agent = self._running.process.pid
        for pid in set(psutil.pids()) - self._pids_before_turn:
            with suppress(psutil.Error, OSError):
                process = psutil.Process(pid)
                if os.getpgid(pid) == agent or has_mark(process, self._reaper_spec.mark):
                    return True
                if any(parent.pid == agent for parent in process.parents()):
                    return True
        return False

    def mute(self) -> None:
        """End `read` after what has arrived. The pipe stays open, so that a late write does the agent no harm."""
        self.muted = True
        self._stdout_pipe.set_protocol(asyncio.Protocol())
        self._stdout.feed_eof()

    async def end(self) -> None:
        """Give the agent a moment to exit, and return once it and all that it started are gone."""
        if not self._running:
            return
        process = self._running.process
        deadline = time.monotonic() + _LINGER_S
        exited = has_exited(process.pid)
        while not exited and time.monotonic() < deadline:
            await asyncio.sleep(0.01)
            exited = has_exited(process.pid)
        code = await asyncio.to_thread(self._kill, self._running)
        self._running = None
        self.exit_code = code if exited else None

    def close(self) -> None:
        for pipe in self._pipes:
            pipe.close()

    def _spawn(self, command: AgentCommand, cwd: str, sandbox: Launch | None) -> subprocess.Popen[bytes]:
        reaper = Reaper(self._reaper_spec)
        env = command.env | {RUN_ID_VARIABLE: self._reaper_spec.mark, "PWD": cwd}
        try:
            launched = Launched(
                sandbox,
                command.argv,
                env,
                cwd=cwd,
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
            )
        except OSError as error:
            reaper.release()
            cause = f"Cannot start {command.argv[0]}: {error.strerror}."
            raise NotInstalled(cause, "Check that it runs in a terminal.") from None
        except NoSandbox:
            reaper.release()
            raise
        reaper.watch(launched.process.pid)
        self._running = _Running(launched, reaper)
        return launched.process

    def _kill(self, running: _Running) -> int:
        end_marked(self._reaper_spec.mark, group=running.process.pid)
        running.reaper.release()
        code = running.launched.wait()
        running.launched.close()
        return code
