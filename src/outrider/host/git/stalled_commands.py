"""Ending a git that nobody waits for any more, or that stands still while its run is being stopped.

Git runs the user's filters and remote helpers, and any of them can hang. A large repository is slow too, but there
git keeps working. So a stall is told by git's own counters, and never by how long it has run.
"""

import subprocess
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from outrider.core.errors import OutriderError
from outrider.host.git import processes
from outrider.host.git.processes import Activity

_NOTICED_S = 2.0  # After this long, a git is said to stand still.
LIMIT_S = 5.0  # After this long, it is ended if its run is being stopped.
_LOOK_S = 0.25
_EXITING_S = 3.0


class GitEnded(OutriderError):
    """We ended git before it had answered. It is no RepositoryError, since it says nothing of the repository."""


class GitStalled(GitEnded):
    """Git stood still, and its run could wait no longer."""


class Patience:
    """How long the gits of one run or request may stand still: for ever, until `shorten` is called."""

    def __init__(self) -> None:
        self.limit_s: float | None = None
        self.stalled_elsewhere = False

    def shorten(self, limit_s: float = LIMIT_S) -> None:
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
        self.gone = threading.Event()
        self.pid = child.pid
        self._child = child
        self._mark = mark
        self._what = what
        self._last = Activity()
        self._workless_s = self._asleep_s = 0.0

    @property
    def still_s(self) -> float:
        """A filter that prints a little for ever keeps waking git. But so does a slow disk, so that counts half."""
        return max(min(self._asleep_s, self._workless_s), self._workless_s / 2)

    def look(self, now: Activity) -> None:
        # Looks are counted, not the clock: while a laptop sleeps, git has no chance to move.
        self._workless_s = self._workless_s + _LOOK_S if now.work == self._last.work else 0
        self._asleep_s = self._asleep_s + _LOOK_S if now.wakings == self._last.wakings else 0
        self._last = now
        limit_s = self.patience.limit_s if self.patience else None
        if limit_s is not None and self.still_s >= limit_s:
            cure = "Look for a filter or a remote that hangs: try `git status` in your repository."
            self.end(GitStalled(f"{self._what} stood still, and was ended.", cure))

    def end(self, error: GitEnded) -> None:
        with _lock:
            if self.error is None and self in _running:
                self.gone = self.end_processes()
                self.error = error

    def end_processes(self) -> threading.Event:
        unreaped = self._child.returncode is None
        return processes.end_soon(self._mark, self.pid if unreaped else None)


_job: ContextVar[Job | None] = ContextVar("job", default=None)
_patience: ContextVar[Patience | None] = ContextVar("patience", default=None)
_running: set[_Running] = set()
_lock = threading.Lock()
_watching = False


def current_patience() -> Patience:
    """That of the run or the request in hand."""
    return _patience.get() or Patience()


def report(*, stalled: bool) -> None:
    """Say whether a git that another process runs for the current run is standing still."""
    current_patience().stalled_elsewhere = stalled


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
            git.gone.wait()
            raise git.error
        if child.returncode is None:
            git.end_processes().wait()


def end_all() -> None:
    """For a process that is about to exit: leave no git behind. Blocks."""
    gits = tuple(_running)
    for git in gits:
        git.end(_cancelled())
    deadline = time.monotonic() + _EXITING_S
    for git in gits:
        if git.error:
            git.gone.wait(max(deadline - time.monotonic(), 0))


def _watch() -> None:
    global _watching
    earlier: set[_Running] = set()
    while True:
        time.sleep(_LOOK_S)
        with _lock:
            gits = set(_running)
            if not gits:
                _watching = False
                return
        # Nearly every git has ended before a second look, and is not worth measuring.
        if lasting := [git for git in gits & earlier if git.patience and not git.error]:
            activities = processes.activities([git.pid for git in lasting])
            for git in lasting:
                git.look(activities[git.pid])
        earlier = gits


def _cancelled() -> GitEnded:
    return GitEnded("git was ended, since its work was called off.")
