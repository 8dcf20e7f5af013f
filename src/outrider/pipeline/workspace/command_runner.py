"""Runs a workspace's set-up, checks or teardown, below a process that has never held a token.

`run` starts this module, which leaves its parent before it runs anything.
"""

import os
import subprocess
import sys

import msgspec
from msgspec import Struct

from outrider.core.errors import OutriderError
from outrider.host.process.own_processes import module_command, own_environment

_MOST_NAMES = 500  # On one command line.


class Order(Struct):
    folder: str
    commands: list[str]
    env: dict[str, str]
    limit_s: float  # For each command.
    # For checks, the commit that they are of. They go on after a failure, and stop once one has changed its files.
    checked: str = ""


class Ran(Struct):
    code: int | None  # None if it met the time limit.
    output: str  # The part that tells of a failure.
    rewrote: bytes = b""  # What a check changed in tracked files, as a patch.


def run(order: Order) -> list[Ran]:
    """One result for each command that was started."""
    done = subprocess.run(
        module_command(__name__),
        env=_bare_environment(),
        input=msgspec.json.encode(order),
        stdout=subprocess.PIPE,
        start_new_session=True,
    )
    if not done.stdout:
        raise OutriderError(
            "The process that ran the project's commands ended with no result.", "Resume the work."
        )
    return msgspec.json.decode(done.stdout, type=list[Ran])


def _bare_environment() -> dict[str, str]:
    return {
        name: value
        for name, value in own_environment().items()
        if name in ("PATH", "PYTHONPATH", "LANG", "HOME", "LD_LIBRARY_PATH")
    }


async def _carry_out(order: Order) -> list[Ran]:
    # The pipeline's own process loads this module too, and needs none of these.
    from outrider.core.output_excerpts import Output
    from outrider.host.process.shell_command import run_command

    results, mark = [], f"trial-{os.urandom(6).hex()}"
    began_ns = _now_on_disk(order.folder) if order.checked else 0
    for command in order.commands:
        output = Output(redact=str)
        code = await run_command(command, order.folder, order.env, mark, order.limit_s, output.feed)
        ending = f"Ended at its time limit of {order.limit_s:g} s." if code is None else f"Exit code {code}."
        results.append(ran := Ran(code, f"{output.excerpt()}\n({ending})"))
        if order.checked:
            ran.rewrote = _edits(order, began_ns)
        if ran.rewrote or (code != 0 and not order.checked):
            break
    return results


def _now_on_disk(folder: str) -> int:
    """The time by the clock of this file system, which may be coarser than ours."""
    os.utime(folder)
    return os.stat(folder).st_ctime_ns


def _edits(order: Order, since_ns: int) -> bytes:
    """How the files that were touched since then differ from the commit that is checked.

    Left to itself, git would read again every file that was checked out in the last second.
    """
    from outrider.host.git import Git

    def is_touched(name: str) -> bool:
        try:
            return os.lstat(f"{order.folder}/{name}").st_ctime_ns >= since_ns
        except OSError:
            return True

    git = Git(order.folder, variables=order.env | {"GIT_LITERAL_PATHSPECS": "1"})
    names = os.fsdecode(git.run("ls-tree", "-r", "-z", "--name-only", order.checked)).split("\0")[:-1]
    if not (touched := list(filter(is_touched, names))):
        return b""
    only = touched if len(touched) <= _MOST_NAMES else []
    return git.run("diff-index", "--patch", "--binary", "--ignore-submodules", order.checked, "--", *only)


if __name__ == "__main__":
    import asyncio

    given = msgspec.json.decode(sys.stdin.buffer.read(), type=Order)
    gone, held = os.pipe()
    if os.fork():
        os._exit(0)
    os.close(held)
    os.read(gone, 1)
    sys.stdout.buffer.write(msgspec.json.encode(asyncio.run(_carry_out(given))))
