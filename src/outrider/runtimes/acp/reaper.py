"""Ends an agent whose daemon has died, and notes the work tree as the agent left it.

    python -m outrider.runtimes.acp.reaper SPEC [GROUP]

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
from outrider.host.git.stalled_commands import StallLimit
from outrider.host.paths import private_folder
from outrider.host.process import caller
from outrider.host.process.own_processes import module_command, own_environment
from outrider.host.process.terminate import end_marked
from outrider.runtimes.agent_exit import AgentExit, read_exit
from outrider.runtimes.end_snapshot import take_end_snapshot

# The daemon writes three lines: the caller, the agent's process group, and an empty one once the agent has ended.
# An upgrade may have moved or deleted this program by then, in which case the shell ends the group itself.
_WAIT = """
IFS= read -r caller
read -r group && read -r released && exit
printf %s "$caller" | "$@" $group || { [ -n "$group" ] && kill -s KILL -- "-$group"; }
"""
_REAPER_TIMEOUT_S = 60
_POLL_S = 0.05


class ReaperSpec(Struct):
    """What a reaper needs to know of its run."""

    mark: str  # The run's id, which all its processes carry.
    folder: str  # The run's own folder.
    snapshot: dict[str, str] | None  # See agent_exit.snapshot_request.

    @property
    def lock_path(self) -> str:
        return os.path.join(self.folder, "tether.lock")

    @property
    def exit_path(self) -> str:
        return os.path.join(self.folder, "tether.json")


class Reaper:
    """The daemon's handle on the waiting shell."""

    def __init__(self, spec: ReaperSpec) -> None:
        """Start the shell. Blocks. This comes before the agent starts, so that the agent is never without a reaper."""
        private_folder(spec.folder)
        lock = files.lock(spec.lock_path, wait=True)
        assert lock is not None
        command = module_command("outrider.runtimes.acp.reaper", msgspec.json.encode(spec).decode())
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
        self._send(json.dumps(caller.current().fields()))

    def watch(self, group: int) -> None:
        """Name the agent's process group, which is to be ended if the daemon dies."""
        self._send(str(group))

    def _send(self, line: str) -> None:
        assert self._shell.stdin
        with suppress(BrokenPipeError):
            self._shell.stdin.write(f"{line}\n".encode())

    def release(self) -> None:
        """Let the shell exit with nothing to do. Blocks."""
        self._shell.communicate(b"\n\n")


async def wait_for_exit(spec: ReaperSpec) -> AgentExit:
    """Wait, in the next daemon, until nothing of the agent is left. Return what the reaper noted."""
    deadline = time.monotonic() + _REAPER_TIMEOUT_S
    while files.is_locked(spec.lock_path) and time.monotonic() < deadline:
        await asyncio.sleep(_POLL_S)
    await asyncio.to_thread(end_marked, spec.mark)
    return read_exit(spec.exit_path) or AgentExit()


def main() -> None:
    spec = msgspec.json.decode(sys.argv[1], type=ReaperSpec)
    # The agent's group was ours a moment ago, and its number is not reused while any of it lives.
    group = int(sys.argv[2]) if len(sys.argv) > 2 else None
    end_marked(spec.mark, group=group)
    agent_exit: dict[str, object] = {"ended": time.time()}
    if os.path.isdir(spec.folder):
        # With no daemon, nobody could stop a git that stands still.
        stall_limit = StallLimit()
        stall_limit.shorten()
        stall_limit.use()
        with suppress(ValueError):  # The daemon died while it was describing the caller.
            caller.act_for(caller.Caller(**json.load(sys.stdin)))
            agent_exit |= take_end_snapshot(spec.snapshot)
    with suppress(OutriderError):
        files.write_whole(spec.exit_path, msgspec.json.encode(agent_exit))


if __name__ == "__main__":
    main()
