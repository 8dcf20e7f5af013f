"""The processes of the gits that we start: marking them, measuring them and ending them.

Each of these searches all of the machine's processes, so many gits are dealt with in one search.
"""

import os
import threading
import time
from collections.abc import Collection
from contextlib import suppress

from outrider.host.process.own_processes import RUN_ID_VARIABLE

GRACE_S = 1.0  # For git to remove its lock files.
_GATHERING_S = 0.02

_mark_prefix = "git-"


class Activity:
    """`work` changes when a git works, and `wakings` whenever it wakes."""

    def __init__(self) -> None:
        self.work: list[object] = []
        self.wakings: list[object] = []


class _Batch:
    def __init__(self) -> None:
        self.marks: set[str] = set()
        self.groups: set[int] = set()
        self.done = threading.Event()


_batch: _Batch | None = None
_lock = threading.Lock()


def new_mark() -> str:
    return _mark_prefix + os.urandom(8).hex()


def own_gits_as(owner: str) -> None:
    """Mark this process's gits, so that whoever takes its place under the same name can `end_orphans`."""
    global _mark_prefix
    _mark_prefix = f"git-{owner}-"


def end_soon(mark: str, group: int | None) -> threading.Event:
    """Begin to end a git and all that it started. The event is set once they have gone."""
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
    """End the gits that our killed predecessor left, but no helper that one started to outlive it."""
    import psutil

    for process in psutil.process_iter(["name"]):
        with suppress(psutil.Error, OSError):
            if process.info["name"] != "git" or process.ppid() == os.getpid():
                continue
            mark = process.environ().get(RUN_ID_VARIABLE, "")
            # The gits that it starts in turn have its mark too, but lead no session.
            is_first = os.getsid(process.pid) == process.pid and process.cmdline()[1:2] == ["-C"]
            if is_first and mark.startswith(_mark_prefix):
                end_soon(mark, None)


def activities(pids: Collection[int]) -> dict[int, Activity]:
    """Of each of these processes, together with the gits that it has started, as for a submodule."""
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

    time.sleep(_GATHERING_S)
    with _lock:
        _batch = None
    try:
        end_all_marked(batch.marks, batch.groups, GRACE_S)
    finally:
        batch.done.set()
