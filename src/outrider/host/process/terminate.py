"""Ending all that a run started, and nothing else."""

import os
import time
from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress

import psutil

from outrider.host.process import run_marks
from outrider.host.process.own_processes import RUN_ID_VARIABLE

# It gets no TERM, which could take the program inside with it before that has saved. It ends with its program.
_BUBBLEWRAP = "bwrap"


def end_marked(mark: str, *, group: int | None = None, grace_s: float = 3) -> None:
    """TERM, then KILL, the processes that carry `mark`, their children, and the process group `group`.

    Pass `group` only while its leader is the caller's own unreaped child: then the number is not reused.
    """
    end_all_marked({mark}, set() if group is None else {group}, grace_s)


def end_all_marked(wanted: Collection[str], groups: Collection[int], grace_s: float) -> None:
    """As `end_marked` for several marks, at the cost of one."""
    deadline = time.monotonic() + grace_s
    asked: set[psutil.Process] = set()
    # A process in uninterruptible sleep outlasts even KILL.
    while (found := _find(wanted, groups, asked)) and time.monotonic() < deadline + 10:
        # Parents first. One that outlived its child by a moment would go on, as an agent does to its next call.
        for process in sorted(found, key=_start_order):
            with suppress(psutil.Error):
                if time.monotonic() >= deadline:
                    process.kill()
                elif process not in asked and process.name() != _BUBBLEWRAP:
                    process.terminate()
        asked |= found
        time.sleep(0.02)


def _start_order(process: psutil.Process) -> tuple[float, int]:
    with suppress(psutil.Error):
        return process.create_time(), process.pid
    return 0, process.pid


def has_mark(process: psutil.Process, *wanted: str) -> bool:
    """Its environment decides, or its stamp if that is hidden. Raises psutil.Error if it has gone."""
    try:
        return process.environ().get(RUN_ID_VARIABLE) in wanted
    except psutil.AccessDenied:
        return any(run_marks.is_stamped(process.pid, mark) for mark in wanted)


def marked(mark: str) -> set[psutil.Process]:
    """The living processes that carry `mark`, and their children."""
    return _find({mark}, (), set())


def _find(
    wanted: Collection[str], groups: Collection[int], known: set[psutil.Process]
) -> set[psutil.Process]:
    found = set()
    for pid in psutil.pids():
        with suppress(psutil.Error, OSError):
            process = psutil.Process(pid)
            ours = process in known or os.getpgid(pid) in groups or has_mark(process, *wanted)
            if ours and pid != os.getpid():
                found.add(process)
    living = set(filter(_alive, found))
    return living | set(filter(_alive, _descendants(living)))


def _descendants(parents: set[psutil.Process]) -> set[psutil.Process]:
    """In one pass over all processes, where psutil would make one for each parent."""
    children = defaultdict(list)
    for pid in psutil.pids() if parents else ():
        with suppress(psutil.Error):
            process = psutil.Process(pid)
            children[process.ppid()].append(process)
    found, pending = set(), list(parents)
    while pending:
        below = children.pop(pending.pop().pid, [])
        found.update(below)
        pending += below
    return found


def _alive(process: psutil.Process) -> bool:
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False


def has_exited(pid: int) -> bool:
    """Whether the caller's child has exited. It is not reaped, so its number stays taken."""
    try:
        return not _alive(psutil.Process(pid))
    except psutil.Error:
        return True
