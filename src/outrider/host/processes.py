"""Ending all that a run started, and nothing else."""

import os
import time
from contextlib import suppress

import psutil

from outrider.host import marks
from outrider.host.interpreter import MARK


def end_marked(mark: str, *, group: int | None = None, grace_s: float = 3) -> None:
    """TERM, then KILL, the processes that carry `mark`, their children, and the process group `group`.

    Pass `group` only while its leader is the caller's own unreaped child: then the number is not reused.
    """
    deadline = time.monotonic() + grace_s
    asked: set[psutil.Process] = set()
    # A process in uninterruptible sleep outlasts even KILL.
    while (found := _find(mark, group, asked)) and time.monotonic() < deadline + 10:
        for process in found:
            with suppress(psutil.Error):
                if time.monotonic() >= deadline:
                    process.kill()
                elif process not in asked:
                    process.terminate()
        asked |= found
        time.sleep(0.02)


def has_mark(process: psutil.Process, mark: str) -> bool:
    """Its environment decides, or its stamp if that is hidden. Raises psutil.Error if it has gone."""
    try:
        return process.environ().get(MARK) == mark
    except psutil.AccessDenied:
        return marks.is_stamped(process.pid, mark)


def marked(mark: str) -> set[psutil.Process]:
    """The living processes that carry `mark`, and their children."""
    return _find(mark, None, set())


def _find(mark: str, group: int | None, known: set[psutil.Process]) -> set[psutil.Process]:
    found = set()
    for pid in psutil.pids():
        with suppress(psutil.Error, OSError):
            process = psutil.Process(pid)
            ours = process in known or os.getpgid(pid) == group or has_mark(process, mark)
            if ours and pid != os.getpid():
                found.add(process)
    for process in list(found):
        with suppress(psutil.Error):
            if process.status() != psutil.STATUS_ZOMBIE:
                found.update(process.children(recursive=True))
    return {process for process in found if _alive(process)}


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
