"""Finds the processes that tests have started, however detached, and fails a test that leaves one behind.

Each process inherits a mark that no other run of the suite has. On Linux the mark is a number in RLIMIT_RSS, which
the kernel does not enforce: it survives `env -i` and `setsid`, and one system call reads it. Elsewhere the mark is a
variable, whose name begins with LC_ because Outrider's own processes keep those.
"""

import os
import resource
import secrets
import signal
import sys
import time
from contextlib import contextmanager, suppress

import psutil
import pytest

from tests.support import is_alive

GRACE_S = 20  # For a process that is already ending, on a busy machine.

_VARIABLE = "LC_OUTRIDER_TESTS"
_HARD_LIMIT = resource.getrlimit(resource.RLIMIT_RSS)[1]
_USES_LIMIT = sys.platform == "linux" and _HARD_LIMIT == resource.RLIM_INFINITY
_LOWEST_MARK = 2**61  # Far above any real amount of memory.


def started_processes():
    """Return the ids of the living processes that the current test has started, directly or not."""
    mark = _own_mark()
    return [pid for pid in psutil.pids() if _mark_of(pid) == mark and pid != os.getpid() and is_alive(pid)]


def command_line(pid):
    """Return the arguments of a process as one text, which is empty if the process has gone."""
    try:
        return " ".join(psutil.Process(pid).cmdline())
    except psutil.Error:
        return ""


@contextmanager
def no_leftovers(clean_up=lambda: None, grace_s=GRACE_S):
    """Mark each process that starts in this block. Kill and name those that outlive it by `grace_s`.

    `clean_up` runs at the block's end, and again for as long as a process is left.
    """
    outer_mark = _own_mark()
    _set_own_mark(_LOWEST_MARK + secrets.randbits(60))
    try:
        yield
        _wait_for_exits(clean_up, grace_s)
    finally:
        killed = _kill_started_processes()
        _set_own_mark(outer_mark)
    if killed:
        pytest.fail(
            "\n".join(["These processes were left running, and are now killed:", *killed]), pytrace=False
        )


def _wait_for_exits(clean_up, grace_s):
    deadline = time.monotonic() + grace_s
    clean_up()
    # Twice, since one search misses a process that forks and exits in the middle of it.
    while (started_processes() or started_processes()) and time.monotonic() < deadline:
        time.sleep(0.02)
        clean_up()


def _kill_started_processes():
    """Kill them, and return the id and the command line of each."""
    killed = {}
    while pids := [pid for pid in started_processes() if pid not in killed]:
        for pid in pids:
            killed[pid] = f"{pid} {command_line(pid)}"
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
    return list(killed.values())


def _mark_of(pid):
    with suppress(OSError, psutil.Error):
        if _USES_LIMIT:
            return resource.prlimit(pid, resource.RLIMIT_RSS)[0]
        return int(psutil.Process(pid).environ().get(_VARIABLE, 0))
    return None


def _own_mark():
    if _USES_LIMIT:
        return _mark_of(os.getpid())
    return int(os.environ.get(_VARIABLE, 0))


def _set_own_mark(mark):
    if _USES_LIMIT:
        resource.setrlimit(resource.RLIMIT_RSS, (mark, _HARD_LIMIT))
    else:
        os.environ[_VARIABLE] = str(mark)
