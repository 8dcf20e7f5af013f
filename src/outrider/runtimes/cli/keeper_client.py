"""The daemon's side of a keeper: start one, follow its output, stop it, and learn how it ended."""

import asyncio
import json
import os
import subprocess
import threading
from collections.abc import AsyncGenerator, Callable
from contextlib import ExitStack, suppress

import msgspec

from outrider.core.errors import NotInstalled
from outrider.host import files, package_files
from outrider.host.paths import cannot_write, private_folder
from outrider.host.process.own_processes import module_command, own_environment
from outrider.runtimes.cli.spool import Spool

_CHUNK_BYTES = 256 * 1024
_STDERR_BYTES = 64 * 1024
# A FIFO's end is not reported everywhere, so the lock is looked at this often in any case.
_LOOK_S = 2


class Exit(msgspec.Struct):
    ended: float
    closing: str | None
    code: int | None = None
    stopped: bool = False
    error: str | None = None
    git_stalled: str | None = None


class KeeperClient:
    def __init__(self, folder: str) -> None:
        self._spool = Spool(folder)
        self._erased = 0

    @property
    def alive(self) -> bool:
        return files.is_locked(self._spool.lock)

    @property
    def started(self) -> bool:
        return os.path.exists(self._spool.started) or os.path.exists(self._spool.exit)

    def start(self, prompt: str, orders: dict[str, object]) -> None:
        """Blocks. The keeper is born holding the lock, so there is no moment when it seems dead."""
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
                fifos = []
                for path in (spool.wake, spool.stop):
                    files.remove(path)
                    os.mkfifo(path, 0o600)
                    fifos.append(os.open(path, os.O_RDWR | os.O_NONBLOCK))
                    stack.callback(os.close, fifos[-1])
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
            keeper.stdin.write(json.dumps(orders).encode())
        threading.Thread(target=keeper.wait, daemon=True).start()

    def stop(self) -> None:
        # With no keeper there is no reader, and the FIFO does not open.
        with suppress(OSError), open(os.open(self._spool.stop, os.O_WRONLY | os.O_NONBLOCK), "wb", 0) as fifo:
            fifo.write(b"s")

    async def output(self, offset: int, heed: Callable[[bytes], None]) -> AsyncGenerator[bytes, None]:
        """Stdout from `offset` until the keeper is gone. `heed` hears its latest sign; see spool.py."""
        loop = asyncio.get_running_loop()
        woken = asyncio.Event()
        with (
            open(self._spool.stdout, "rb", 0) as stdout,
            open(os.open(self._spool.wake, os.O_RDONLY | os.O_NONBLOCK), "rb", 0) as wake,
        ):
            stdout.seek(offset)
            loop.add_reader(wake, woken.set)
            try:
                while True:
                    woken.clear()
                    if signs := wake.read(65536):
                        heed(signs[-1:])
                    gone = not signs and not self.alive
                    while chunk := stdout.read(_CHUNK_BYTES):
                        yield chunk
                        await asyncio.sleep(0)
                    if gone:
                        return
                    timer = loop.call_later(_LOOK_S, woken.set)
                    await woken.wait()
                    timer.cancel()
            finally:
                loop.remove_reader(wake)

    def erase(self, offset: int) -> None:
        """Blocks. Overwrite stdout up to `offset` with empty lines."""
        with suppress(OSError), open(self._spool.stdout, "r+b") as stdout:
            stdout.seek(self._erased)
            while self._erased < offset:
                self._erased += stdout.write(b"\n" * min(offset - self._erased, _CHUNK_BYTES))

    def exit(self) -> Exit | None:
        record = files.read_if_there(self._spool.exit)
        return msgspec.json.decode(record, type=Exit) if record else None

    def complaints(self) -> str:
        """The end of stderr, after what stdout had that was no event: a bad cli.json is reported there."""
        lines = _tail(self._spool.stdout).split("\n")
        stray = [line for line in lines if line and not line.startswith('{"')]
        return "\n".join((*stray, _tail(self._spool.stderr)))


def _tail(path: str) -> str:
    with open(path, "rb") as file:
        if (start := os.path.getsize(path) - _STDERR_BYTES) > 0:
            file.seek(start)
            file.readline()
        return file.read().decode(errors="replace")
