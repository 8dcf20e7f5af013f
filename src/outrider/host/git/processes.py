"""Marks, measures and ends the git processes that we start.

Measuring or ending one means searching all of the machine's processes, so one search serves many git commands.
"""

import os
import threading
import time
from collections.abc import Collection
from contextlib import suppress

from outrider.host.process.own_processes import RUN_ID_VARIABLE

GRACE_S = 1.0  # For git to remove its lock files.
_BATCH_WAIT_S = 0.02  # How long a batch waits for more commands to end.

_mark_prefix = "git-"


class Activity:
    """A git command's counters. `work` changes when it computes or writes, and `wakings` whenever it wakes."""

    def __init__(self) -> None:
        self.work: list[object] = []
        self.wakings: list[object] = []


class _Batch:
    """The git commands that will be ended in one search."""

    def __init__(self) -> None:
        self.marks: set[str] = set()
        self.groups: set[int] = set()
        self.done = threading.Event()


_batch: _Batch | None = None
_lock = threading.Lock()


def new_mark() -> str:
    """Return a new value for `RUN_ID_VARIABLE`, by which one git command and its children can be found."""
    return _mark_prefix + os.urandom(8).hex()


def own_gits_as(owner: str) -> None:
    """Put `owner` in the marks of this process's git commands, so that its successor can `end_orphans`."""
    global _mark_prefix
    _mark_prefix = f"git-{owner}-"


def end_soon(mark: str, group: int | None) -> threading.Event:
    """Begin to end a git command and all that it started. The event is set once they have gone."""
    global _batch
    with _lock:
        if _batch is None:
            _batch = _Batch()
            threading.Thread(target=_end_batch, args=(_batch,), daemon=True).start()
        _batch.marks.add(mark)
        if group is not None:
            _batch.groups.add(group)
        return _batch.done


def end_orphans() -> None:
    """End the git commands that a killed predecessor left, but no helper that was started to outlive them."""
    import psutil

    for process in psutil.process_iter(["name"]):
        with suppress(psutil.Error, OSError):
            if process.info["name"] != "git" or process.ppid() == os.getpid():
                continue
            mark = process.environ().get(RUN_ID_VARIABLE, "")
            # The git processes that a command starts in turn have its mark too, but lead no session.
            is_started_by_us = os.getsid(process.pid) == process.pid and process.cmdline()[1:2] == ["-C"]
            if is_started_by_us and mark.startswith(_mark_prefix):
                end_soon(mark, None)


def activities(pids: Collection[int]) -> dict[int, Activity]:
    """Measure each of these git commands, together with the git processes that it started, as for a submodule."""
    import psutil

    found = {pid: Activity() for pid in pids}
    for pid in psutil.pids():
        with suppress(psutil.Error, OSError):
            activity = found.get(os.getsid(pid))
            if activity is None:
                continue
            process = psutil.Process(pid)
            with process.oneshot():
                if pid in found or process.name() == "git":
                    activity.wakings.append(process.num_ctx_switches())
                    activity.work.append(process.cpu_times())
                    if hasattr(process, "io_counters"):  # macOS has none.
                        activity.work.append(process.io_counters().write_count)
    return found


def _end_batch(batch: _Batch) -> None:
    global _batch
    from outrider.host.process.terminate import end_all_marked

    time.sleep(_BATCH_WAIT_S)
    with _lock:
        _batch = None
    try:
        end_all_marked(batch.marks, batch.groups, GRACE_S)
    finally:
        batch.done.set()
