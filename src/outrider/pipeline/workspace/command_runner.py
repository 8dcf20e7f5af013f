"""Runs a workspace's set-up, checks or teardown, below a process that has never held a token.

`started` starts this module, which forks and exits before any command runs. So the pipeline's process, which
has the tokens, is no ancestor of the commands.
"""

import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import msgspec
from msgspec import Struct

from outrider.core.errors import OutriderError
from outrider.core.output_excerpts import CommandOutput
from outrider.host.git.command import Git
from outrider.host.process.own_processes import module_command, own_environment

_MOST_NAMES = 500  # On one command line.


class Batch(Struct):
    """Commands to run one after another, until one fails."""

    folder: str
    commands: list[str]
    env: dict[str, str]
    limit_s: float  # For each command.
    # The commit under test, if the commands are checks. Checks go on after a failure, and stop once one of them
    # has changed that commit's files.
    checked_commit: str = ""
    sandbox: dict[str, Any] | None = None  # A `Launch`.


class BatchResult(Struct):
    code: int | None  # None if it met the time limit.
    output: str  # The part that tells of a failure.
    patch_by_check: bytes = b""  # What a check changed in tracked files, as a patch.
    refused_hosts: list[str] = []  # By the sandbox's proxy, up to the end of this command.
    blocked: str = ""  # What the sandbox probably kept from it, and the cure.


def run(batch: Batch) -> list[BatchResult]:
    """One result for each command that was started."""
    with started() as run_once:
        return run_once(batch)


@contextmanager
def started() -> Iterator[Callable[[Batch], list[BatchResult]]]:
    """Gives a `run` for one batch. Its process loads while the caller gets the workspace ready."""
    process = subprocess.Popen(
        module_command(__name__),
        env=_bare_environment(),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        start_new_session=True,
    )

    def run_once(batch: Batch) -> list[BatchResult]:
        reply, _ = process.communicate(msgspec.json.encode(batch))
        if not reply:
            raise OutriderError(
                "The process that ran the project's commands ended with no result.", "Resume the work."
            )
        return msgspec.json.decode(reply, type=list[BatchResult])

    with process:
        yield run_once


def _bare_environment() -> dict[str, str]:
    return {
        name: value
        for name, value in own_environment().items()
        if name in ("PATH", "PYTHONPATH", "LANG", "HOME", "LD_LIBRARY_PATH")
    }


def _run_commands(batch: Batch) -> list[BatchResult]:
    from outrider.host.process.shell_command import run_blocking
    from outrider.host.sandbox.launch import Launch

    sandbox = Launch.from_json(batch.sandbox) if batch.sandbox else None
    if sandbox:
        sandbox.on_hold = _tell_of_hold
    results = []
    mark = f"trial-{os.urandom(6).hex()}"
    began_ns = _now_on_disk(batch.folder) if batch.checked_commit else 0
    for command in batch.commands:
        output = CommandOutput(redact=str)
        code = run_blocking(command, batch.folder, batch.env, mark, batch.limit_s, output.feed, sandbox)
        ending = f"Ended at its time limit of {batch.limit_s:g} s." if code is None else f"Exit code {code}."
        result = BatchResult(code, f"{output.excerpt()}\n({ending})")
        if sandbox:
            result.refused_hosts = list(sandbox.policy.refused_hosts)
        results.append(result)
        if batch.checked_commit:
            result.patch_by_check = _edits(batch, began_ns)
        if result.patch_by_check or (code != 0 and not batch.checked_commit):
            break
    return results


def _tell_of_hold(hold_id: str, host: str) -> None:
    """This process has the pipeline's stderr."""
    from outrider.host.sandbox.explain import held_host

    with suppress(OSError):  # Nobody reads it any more.
        print(f"  note: {held_host(hold_id, host)}", file=sys.stderr, flush=True)


def _now_on_disk(folder: str) -> int:
    """The time by the clock of this file system, which may be coarser than ours."""
    os.utime(folder)
    return os.stat(folder).st_ctime_ns


def _edits(batch: Batch, since_ns: int) -> bytes:
    """How the files that were touched since then differ from the commit that is checked.

    Left to itself, git would read again every file that was checked out in the last second.
    """
    git = Git(batch.folder, variables=batch.env | {"GIT_LITERAL_PATHSPECS": "1"})
    names = git.run("ls-tree", "-r", "-z", "--name-only", batch.checked_commit).split(b"\0")[:-1]
    touched = _touched_since(since_ns, batch.folder, names)
    if not touched:
        return b""
    only = touched if len(touched) <= _MOST_NAMES else []
    return git.run(
        "diff-index", "--patch", "--binary", "--ignore-submodules", batch.checked_commit, "--", *only
    )


def _touched_since(since_ns: int, folder: str, names: list[bytes]) -> list[str]:
    top = os.open(folder, os.O_RDONLY)  # Paths from here are quicker to look up than full ones.
    touched = []
    for name in names:
        try:
            is_touched = os.lstat(name, dir_fd=top).st_ctime_ns >= since_ns
        except OSError:
            is_touched = True
        if is_touched:
            touched.append(os.fsdecode(name))
    os.close(top)
    return touched


def _detach_from_parent() -> None:
    """Go on in a child process, once this one has ended."""
    read_end, write_end = os.pipe()
    if os.fork():
        os._exit(0)
    os.close(write_end)
    os.read(read_end, 1)


def _main() -> None:
    # This is slow to load. The pipeline's own process does not need it, and this one has time until its batch comes.
    import outrider.host.process.shell_command  # noqa: F401

    given = sys.stdin.buffer.read()
    if not given:
        return  # The caller failed, or was killed, before it had a batch.
    batch = msgspec.json.decode(given, type=Batch)
    _detach_from_parent()
    sys.stdout.buffer.write(msgspec.json.encode(_run_commands(batch)))
    sys.stdout.buffer.flush()
    os._exit(0)  # The caller waits for the output to end, and Python is slow to shut down.


if __name__ == "__main__":
    _main()
