"""Running one of the user's shell commands to its end, and leaving nothing of it behind."""

import os
import select
import subprocess
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import closing

from outrider.core.errors import OutriderError
from outrider.host.process.own_processes import RUN_ID_VARIABLE
from outrider.host.process.terminate import end_marked, has_exited
from outrider.host.sandbox.launch import Launch, Launched

_NOT_STARTED = 127  # The shell's exit code for a command that it cannot find.
_CHUNK_BYTES = 256 * 1024
_POLL_MS = 50
_MOST_FINAL_READS = 64


async def run_command(
    command: str,
    cwd: str,
    env: Mapping[str, str],
    mark: str,
    timeout_s: float,
    feed: Callable[[bytes], None],
    sandbox: Launch | None = None,
) -> int | None:
    """Run a command and return its exit code, or None if it ran out of time. Cancelling ends the command first."""
    # These are slow to load, and a process that only calls `run_blocking` needs neither.
    import asyncio

    from outrider.host.git.threads import with_current_context

    stop = threading.Event()
    loop = asyncio.get_running_loop()
    result: asyncio.Future[int | None] = loop.create_future()

    def work() -> None:
        code = run_blocking(command, cwd, env, mark, timeout_s, feed, sandbox, stop)
        loop.call_soon_threadsafe(result.set_result, code)

    # A thread of its own, since a few long commands would fill the loop's pool.
    threading.Thread(target=with_current_context(work), daemon=True).start()
    try:
        return await asyncio.shield(result)
    finally:
        stop.set()
        await asyncio.wait([result])


def run_blocking(
    command: str,
    cwd: str,
    env: Mapping[str, str],
    mark: str,
    timeout_s: float,
    feed: Callable[[bytes], None],
    sandbox: Launch | None = None,
    stop: threading.Event | None = None,
) -> int | None:
    """Do the same as `run_command`, in this thread.

    `feed` gets the output, and then an empty chunk. Setting `stop` ends the command.
    """
    variables = {**env, RUN_ID_VARIABLE: mark, "PWD": cwd}
    try:
        code = _run(command, cwd, variables, timeout_s, feed, sandbox, stop or threading.Event())
    except (OSError, ValueError, OutriderError) as error:
        feed(f"It could not be started: {error}\n".encode())
        code = _NOT_STARTED
    feed(b"")
    return code


def _run(
    command: str,
    cwd: str,
    env: dict[str, str],
    timeout_s: float,
    feed: Callable[[bytes], None],
    sandbox: Launch | None,
    stop: threading.Event,
) -> int | None:
    deadline = time.monotonic() + (timeout_s or float("inf"))
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    launched = Launched(sandbox, ["/bin/sh", "-c", command], env, cwd=cwd, **pipes)
    with closing(launched), launched.process as child:
        assert child.stdout
        output = child.stdout.fileno()
        poller = select.poll()
        poller.register(output, select.POLLIN)

        def read(wait_ms: int) -> bool:
            """Pass on one chunk of output, and say whether there was one."""
            if not poller.poll(wait_ms):
                return False
            chunk = os.read(output, _CHUNK_BYTES)
            if chunk:
                feed(chunk)
            else:
                time.sleep(0.005)  # It closed its output, and is about to exit.
            return bool(chunk)

        # Wait for the exit, and not for the pipe to close: a server that it left running would hold that open.
        exited = has_exited(child.pid)
        while not exited and not stop.is_set() and time.monotonic() < deadline:
            read(_POLL_MS)
            exited = has_exited(child.pid)
        end_marked(env[RUN_ID_VARIABLE], group=child.pid)
        for _ in range(_MOST_FINAL_READS):
            if not read(0):
                break
    return child.returncode if exited else None
