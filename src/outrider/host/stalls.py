"""Ending a git that nobody waits for any more, or that stands still while its run is being stopped.

Git runs the user's filters and remote helpers, and any of them can hang. A large repository is slow too, but there
git keeps working. So a stall is told by git's own counters, and never by how long it has run.
"""

import os
import subprocess
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar

from outrider.core.errors import OutriderError
from outrider.host.interpreter import MARK

_NOTICED_S = 2.0  # After this long, a git is said to stand still.
_LIMIT_S = 5.0  # After this long, it is ended if its run is being stopped.
_LOOK_S = 0.25
_GRACE_S = 1.0  # For git to remove its lock files.


class GitEnded(OutriderError):
    """We ended git before it had answered. It is no RepositoryError, since it says nothing of the repository."""


class GitStalled(GitEnded):
    """Git stood still, and its run could wait no longer."""


class Patience:
    """How long the gits of one run may stand still: for ever, until `shorten` is called."""

    def __init__(self) -> None:
        self.limit_s: float | None = None
        self.stalled_elsewhere = False

    def shorten(self, limit_s: float = _LIMIT_S) -> None:
        self.limit_s = min(limit_s, self.limit_s or limit_s)

    def use(self) -> None:
        """It holds for the rest of this task, and for the tasks and threads that it starts."""
        _patience.set(self)

    @property
    def stalled(self) -> bool:
        """Whether one of its gits is standing still just now."""
        ours = (git for git in tuple(_running) if git.patience is self)
        return self.stalled_elsewhere or any(git.still_s >= _NOTICED_S for git in ours)


class Job:
    """The gits of one piece of work, which can be ended together."""

    def __init__(self) -> None:
        self.cancelled = False

    def use(self) -> None:
        _job.set(self)

    def cancel(self) -> None:
        """Begin to end those that run, and refuse to start more."""
        self.cancelled = True
        for git in tuple(_running):
            if git.job is self:
                git.end(_cancelled())


class _Running:
    def __init__(self, child: "subprocess.Popen[bytes]", mark: str, what: str) -> None:
        self.job = _job.get()
        self.patience = _patience.get()
        self.error: GitEnded | None = None
        self.ending = threading.Thread(target=self.end_processes, daemon=True)
        self._child = child
        self._mark = mark
        self._what = what
        self._work: list[object] = []
        self._wakings: list[object] = []
        self._workless_s = self._asleep_s = 0.0
        self._born = time.monotonic()

    @property
    def still_s(self) -> float:
        """A filter that prints a little for ever keeps waking git. But so does a slow disk, so that counts half."""
        return max(min(self._asleep_s, self._workless_s), self._workless_s / 2)

    def look(self) -> None:
        if self.patience is None or self.error or time.monotonic() - self._born < _LOOK_S:
            return
        limit_s = self.patience.limit_s
        work, wakings = _counters(self._child.pid, with_children=limit_s is not None)
        # Looks are counted, not the clock: while a laptop sleeps, git has no chance to move.
        self._workless_s = self._workless_s + _LOOK_S if work == self._work else 0
        self._asleep_s = self._asleep_s + _LOOK_S if wakings == self._wakings else 0
        self._work, self._wakings = work, wakings
        if limit_s is not None and self.still_s >= limit_s:
            cure = "Look for a filter or a remote that hangs: try `git status` there."
            self.end(GitStalled(f"{self._what} stood still, and was ended.", cure))

    def end(self, error: GitEnded) -> None:
        with _lock:
            if self.error is None and self in _running:
                self.error = error
                self.ending.start()

    def end_processes(self) -> None:
        from outrider.host.processes import end_marked

        unreaped = self._child.returncode is None
        end_marked(self._mark, group=self._child.pid if unreaped else None, grace_s=_GRACE_S)


_job: ContextVar[Job | None] = ContextVar("job", default=None)
_patience: ContextVar[Patience | None] = ContextVar("patience", default=None)
_running: set[_Running] = set()
_lock = threading.Lock()
_watching = False
_mark_prefix = "git-"


def new_mark() -> str:
    return _mark_prefix + os.urandom(8).hex()


def own_gits_as(owner: str) -> None:
    """Mark this process's gits, so that whoever takes its place under the same name can `end_orphans`."""
    global _mark_prefix
    _mark_prefix = f"git-{owner}-"


def end_orphans() -> None:
    """End the gits that our killed predecessor left, but no helper that one started to outlive it. Blocks."""
    import psutil

    from outrider.host.processes import end_marked

    for process in psutil.process_iter(["name"]):
        with suppress(psutil.Error, OSError):
            if process.info["name"] != "git" or process.ppid() == os.getpid():
                continue
            mark = process.environ().get(MARK, "")
            # The gits that it starts in turn have its mark too, but lead no session.
            is_first = os.getsid(process.pid) == process.pid and process.cmdline()[1:2] == ["-C"]
            if is_first and mark.startswith(_mark_prefix):
                threading.Thread(target=end_marked, args=(mark,), daemon=True).start()


def report(*, stalled: bool) -> None:
    """Say whether a git that another process runs for the current run is standing still."""
    if patience := _patience.get():
        patience.stalled_elsewhere = stalled


def raise_if_cancelled() -> None:
    """For a long loop in `in_thread` that runs no git."""
    job = _job.get()
    if job and job.cancelled:
        raise _cancelled()


@contextmanager
def tidying() -> Iterator[None]:
    """Within this, git runs even if the work has been cancelled."""
    token = _job.set(None)
    try:
        yield
    finally:
        _job.reset(token)


@contextmanager
def watched(child: "subprocess.Popen[bytes]", mark: str, what: str) -> Iterator[None]:
    """Held while a git runs, which has `mark` in its environment. If it had to be ended, this raises GitEnded.

    A git that has not been waited for by the end of the block is ended too, but quietly.
    """
    global _watching
    git = _Running(child, mark, what)
    with _lock:
        _running.add(git)
        if git.patience and not _watching:
            _watching = True
            threading.Thread(target=_watch, name="stalls", daemon=True).start()
    if git.job and git.job.cancelled:
        git.end(_cancelled())
    try:
        yield
    finally:
        with _lock:
            _running.remove(git)
        if git.error:
            git.ending.join()
            raise git.error
        if child.returncode is None:
            git.end_processes()


def end_all() -> None:
    """For a process that is about to exit: leave no git behind. Blocks."""
    gits = tuple(_running)
    for git in gits:
        git.end(_cancelled())
    for git in gits:
        if git.error:
            git.ending.join(2 * _GRACE_S)


def _watch() -> None:
    global _watching
    while True:
        time.sleep(_LOOK_S)
        with _lock:
            gits = tuple(_running)
            if not gits:
                _watching = False
                return
        for git in gits:
            git.look()


def _counters(pid: int, *, with_children: bool) -> tuple[list[object], list[object]]:
    """What changes when git works, and what changes whenever it wakes. Its children count if they are gits too."""
    import psutil

    work: list[object] = []
    wakings: list[object] = []
    with suppress(psutil.Error):
        git = psutil.Process(pid)
        for process in (git, *(git.children(recursive=True) if with_children else ())):
            with suppress(psutil.Error), process.oneshot():
                if process is git or process.name() == "git":
                    wakings.append(process.num_ctx_switches())
                    work.append(process.cpu_times())
                    if hasattr(process, "io_counters"):  # macOS has none.
                        work.append(process.io_counters().write_count)
    return work, wakings


def _cancelled() -> GitEnded:
    return GitEnded("git was ended, since its work was called off.")
