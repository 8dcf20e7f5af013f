"""Ends an agent whose daemon has died, and notes the work tree as the agent left it.

    python -m outrider.runtimes.acp.reaper ORDERS [GROUP]

Until then a shell waits in this program's place, on a pipe that only the daemon holds. The pipe's first line
is the run's caller, which holds secrets; the shell passes it on to this program's stdin.
"""

import asyncio
import json
import os
import subprocess
import sys
import time
from contextlib import suppress

import msgspec
from msgspec import Struct

from outrider.core.errors import OutriderError
from outrider.host import files
from outrider.host.git.stalled_commands import GitStalled, Patience
from outrider.host.paths import private_folder
from outrider.host.process import caller
from outrider.host.process.own_processes import module_command, own_environment
from outrider.host.process.terminate import end_marked
from outrider.host.snapshots import Snapshots

# The daemon writes three lines: the caller, the agent's process group, and an empty one once the agent has ended.
# An upgrade may have moved or deleted this program by then, in which case the shell ends the group itself.
_WAIT = """
IFS= read -r caller
read -r group && read -r released && exit
printf %s "$caller" | "$@" $group || { [ -n "$group" ] && kill -s KILL -- "-$group"; }
"""
_PATIENCE_S = 60


class ReaperSpec(Struct):
    mark: str
    folder: str
    repo: str
    snapshots: str
    opening: str | None

    @property
    def lock(self) -> str:
        return os.path.join(self.folder, "tether.lock")

    @property
    def record(self) -> str:
        return os.path.join(self.folder, "tether.json")


class Ending(Struct):
    ended: float | None = None
    closing: str | None = None
    git_stalled: str | None = None


class Reaper:
    def __init__(self, orders: ReaperSpec) -> None:
        """Blocks. Made before the agent is, so that the agent is never without one."""
        private_folder(orders.folder)
        lock = files.lock(orders.lock, wait=True)
        assert lock is not None
        command = module_command("outrider.runtimes.acp.reaper", msgspec.json.encode(orders).decode())
        try:
            self._shell = subprocess.Popen(
                ["/bin/sh", "-c", _WAIT, "outrider-tether", *command],
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                pass_fds=(lock,),
                env=own_environment(),
                start_new_session=True,
            )
        finally:
            os.close(lock)
        self._say(json.dumps(caller.current().fields()))

    def tie(self, group: int) -> None:
        self._say(str(group))

    def _say(self, line: str) -> None:
        assert self._shell.stdin
        with suppress(BrokenPipeError):
            self._shell.stdin.write(f"{line}\n".encode())

    def release(self) -> None:
        """Blocks."""
        self._shell.communicate(b"\n\n")


async def ending(orders: ReaperSpec) -> Ending:
    """For the next daemon: return once nothing of the agent is left."""
    deadline = time.monotonic() + _PATIENCE_S
    while files.is_locked(orders.lock) and time.monotonic() < deadline:
        await asyncio.sleep(0.05)
    await asyncio.to_thread(end_marked, orders.mark)
    return msgspec.json.decode(files.read_if_there(orders.record) or b"{}", type=Ending)


def main() -> None:
    orders = msgspec.json.decode(sys.argv[1], type=ReaperSpec)
    # The agent's group was ours a moment ago, and its number is not reused while any of it lives.
    end_marked(orders.mark, group=int(sys.argv[2]) if sys.argv[2:] else None)
    record = Ending(time.time())
    if orders.opening and os.path.isdir(orders.folder):
        # With no daemon, nobody could stop a git that stands still.
        patience = Patience()
        patience.shorten()
        patience.use()
        try:
            caller.act_for(caller.Caller(**json.load(sys.stdin)))
            record.closing = Snapshots(orders.repo, orders.snapshots).take(orders.opening)
        except GitStalled as error:
            record.git_stalled = str(error)
        except (OutriderError, OSError, ValueError):
            pass  # The next daemon tries again, and reports why not.
    with suppress(OutriderError):
        files.write_whole(orders.record, msgspec.json.encode(record))


if __name__ == "__main__":
    main()
