"""The daemon's side of a keeper: start one, follow its output, stop it, and learn how it ended."""

import asyncio
import json
import os
import subprocess
import threading
from collections.abc import AsyncGenerator, Callable
from contextlib import ExitStack, suppress

from outrider.core.errors import NotInstalled
from outrider.host import files, package_files
from outrider.host.paths import cannot_write, private_folder
from outrider.host.process.own_processes import module_command, own_environment
from outrider.runtimes.agent_exit import AgentExit, read_exit
from outrider.runtimes.cli.spool import Spool

_CHUNK_BYTES = 256 * 1024
_TAIL_BYTES = 64 * 1024
# A FIFO's end is not reported everywhere, so the lock is checked this often in any case.
_POLL_S = 2


class KeeperClient:
    """The daemon's handle on the keeper of one spool folder, which an earlier daemon may have started."""

    def __init__(self, folder: str) -> None:
        self._spool = Spool(folder)
        self._erased = 0

    @property
    def alive(self) -> bool:
        return files.is_locked(self._spool.lock)

    @property
    def started(self) -> bool:
        return os.path.exists(self._spool.started) or os.path.exists(self._spool.exit)

    def start(self, prompt: str, request: dict[str, object]) -> None:
        """Start the keeper. Blocks. It inherits the lock, so there is no moment when it seems dead."""
        if not package_files.is_installed():
            raise NotInstalled(
                f"The daemon's installation, {package_files.ROOT}, has been deleted.",
                "Send it again when the live runs have ended, or after `outrider daemon stop`.",
            )
        spool = self._spool
        private_folder(spool.folder)
        files.write_whole(spool.prompt, prompt.encode())
        with ExitStack() as stack:
            try:
                lock = files.lock(spool.lock, wait=True)
                assert lock is not None
                stack.callback(os.close, lock)
                for path in (spool.stdout, spool.stderr):
                    os.close(files.private(path, os.O_CREAT | os.O_WRONLY))
                fifos = [_new_fifo(spool.wake, stack), _new_fifo(spool.stop, stack)]
                keeper = subprocess.Popen(
                    module_command("outrider.runtimes.cli.keeper", spool.folder, *map(str, fifos)),
                    stdin=subprocess.PIPE,
                    stdout=subprocess.DEVNULL,
                    pass_fds=(lock, *fifos),
                    env=own_environment(),
                    start_new_session=True,
                )
            except OSError as error:
                raise cannot_write(spool.folder, error) from None
        assert keeper.stdin
        with suppress(BrokenPipeError), keeper.stdin:
            keeper.stdin.write(json.dumps(request).encode())
        threading.Thread(target=keeper.wait, daemon=True).start()

    def stop(self) -> None:
        # With no keeper there is no reader, and the FIFO does not open.
        with suppress(OSError), open(os.open(self._spool.stop, os.O_WRONLY | os.O_NONBLOCK), "wb", 0) as fifo:
            fifo.write(b"s")

    async def output(self, offset: int, on_signal: Callable[[bytes], None]) -> AsyncGenerator[bytes, None]:
        """Yield stdout from `offset` until the keeper is gone. `on_signal` gets its latest signal of spool.py."""
        with (
            open(self._spool.stdout, "rb", 0) as stdout,
            open(os.open(self._spool.wake, os.O_RDONLY | os.O_NONBLOCK), "rb", 0) as wake,
        ):
            stdout.seek(offset)
            while True:
                if signals := wake.read(65536):
                    on_signal(signals[-1:])
                gone = not signals and not self.alive
                while chunk := stdout.read(_CHUNK_BYTES):
                    yield chunk
                    await asyncio.sleep(0)
                if gone:
                    return
                await _until_readable(wake.fileno(), _POLL_S)

    def erase(self, offset: int) -> None:
        """Overwrite stdout up to `offset` with empty lines. Blocks."""
        with suppress(OSError), open(self._spool.stdout, "r+b") as stdout:
            stdout.seek(self._erased)
            while self._erased < offset:
                self._erased += stdout.write(b"\n" * min(offset - self._erased, _CHUNK_BYTES))

    def exit(self) -> AgentExit | None:
        """Read how the agent ended. None means that the keeper died before it could write that."""
        return read_exit(self._spool.exit)

    def error_output(self) -> str:
        """Return the end of stderr, after the non-event lines of stdout, where a bad cli.json is reported."""
        lines = _tail(self._spool.stdout).split("\n")
        other_lines = [line for line in lines if line and not line.startswith('{"')]
        return "\n".join((*other_lines, _tail(self._spool.stderr)))


def _new_fifo(path: str, stack: ExitStack) -> int:
    """Make and open a FIFO, which `stack` closes."""
    files.remove(path)
    os.mkfifo(path, 0o600)
    fifo = os.open(path, os.O_RDWR | os.O_NONBLOCK)
    stack.callback(os.close, fifo)
    return fifo


def _tail(path: str) -> str:
    with open(path, "rb") as file:
        start = os.path.getsize(path) - _TAIL_BYTES
        if start > 0:
            file.seek(start)
            file.readline()
        return file.read().decode(errors="replace")


async def _until_readable(descriptor: int, timeout_s: float) -> None:
    """Watch the descriptor only for this wait. Were it watched while it lies unread, the loop would spin."""
    loop = asyncio.get_running_loop()
    woken = asyncio.Event()
    loop.add_reader(descriptor, woken.set)
    timer = loop.call_later(timeout_s, woken.set)
    try:
        await woken.wait()
    finally:
        timer.cancel()
        loop.remove_reader(descriptor)
