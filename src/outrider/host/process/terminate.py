"""Ends every process that a run started, and no other."""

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


def end_all_marked(marks: Collection[str], groups: Collection[int], grace_s: float) -> None:
    """Do the same as `end_marked` for several marks, with the searches of one."""
    deadline = time.monotonic() + grace_s
    signalled: set[psutil.Process] = set()
    # A process in uninterruptible sleep outlasts even KILL.
    give_up_at = deadline + 10
    while True:
        found = _find(marks, groups, signalled)
        if not found or time.monotonic() >= give_up_at:
            break
        # Parents first. One that outlived its child by a moment would go on, as an agent does to its next call.
        for process in sorted(found, key=_start_order):
            with suppress(psutil.Error):
                if time.monotonic() >= deadline:
                    process.kill()
                elif process not in signalled and process.name() != _BUBBLEWRAP:
                    process.terminate()
        signalled |= found
        time.sleep(0.02)


def signal_tree(pid: int, number: int) -> None:
    """Send a signal to a child and all below it, as a terminal does to a job. bubblewrap is passed over."""
    with suppress(psutil.Error):
        top = {psutil.Process(pid)}
        for process in sorted(top | _descendants(top), key=_start_order):
            with suppress(psutil.Error):
                if process.name() != _BUBBLEWRAP:
                    process.send_signal(number)


def _start_order(process: psutil.Process) -> tuple[float, int]:
    with suppress(psutil.Error):
        return process.create_time(), process.pid
    return 0, process.pid


def has_mark(process: psutil.Process, *marks: str) -> bool:
    """Whether a process has one of these marks in its environment or, if that is hidden, in its stamp.

    Raises psutil.Error if the process has gone.
    """
    try:
        return process.environ().get(RUN_ID_VARIABLE) in marks
    except psutil.AccessDenied:
        return any(run_marks.is_stamped(process.pid, mark) for mark in marks)


def marked(mark: str) -> set[psutil.Process]:
    """Return the living processes that carry `mark`, and their children."""
    return _find({mark}, (), set())


def _find(marks: Collection[str], groups: Collection[int], known: set[psutil.Process]) -> set[psutil.Process]:
    found = set()
    for pid in psutil.pids():
        with suppress(psutil.Error, OSError):
            process = psutil.Process(pid)
            ours = process in known or os.getpgid(pid) in groups or has_mark(process, *marks)
            if ours and pid != os.getpid():
                found.add(process)
    living = set(filter(_is_alive, found))
    return living | set(filter(_is_alive, _descendants(living)))


def _descendants(parents: set[psutil.Process]) -> set[psutil.Process]:
    """Find all descendants in one pass over the processes, where psutil would make a pass for each parent."""
    children = defaultdict(list)
    for pid in psutil.pids() if parents else ():
        with suppress(psutil.Error):
            process = psutil.Process(pid)
            children[process.ppid()].append(process)
    found = set()
    pending = list(parents)
    while pending:
        below = children.pop(pending.pop().pid, [])
        found.update(below)
        pending += below
    return found


def _is_alive(process: psutil.Process) -> bool:
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False


def has_exited(pid: int) -> bool:
    """Whether the caller's child has exited. It is not reaped, so its number stays taken."""
    try:
        return not _is_alive(psutil.Process(pid))
    except psutil.Error:
        return True
