"""Ends a git command that nobody waits for any more, or that has stalled while its run is being stopped.

Git runs the user's filters and remote helpers, and any of them can hang. A large repository is slow too, but there
git keeps working. So a stall is recognised by git's own counters, and never by how long it has run.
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

_REPORTED_AFTER_S = 2.0  # After this long without progress, a command is reported as stalled.
LIMIT_S = 5.0  # After this long without progress, it is ended if its run is being stopped.
_POLL_S = 0.25
_EXIT_TIMEOUT_S = 3.0


class GitEnded(OutriderError):
    """We ended git before it had answered. It is no RepositoryError, since it says nothing of the repository."""


class GitStalled(GitEnded):
    """Git made no progress, and its run could wait no longer."""


class StallLimit:
    """How long the git commands of one run or request may stall. There is no limit until `shorten` is called."""

    def __init__(self) -> None:
        self.limit_s: float | None = None
        self.stalled_elsewhere = False

    def shorten(self, limit_s: float = LIMIT_S) -> None:
        self.limit_s = min(limit_s, self.limit_s or limit_s)

    def use(self) -> None:
        """Apply this limit to the rest of the current asyncio task, and to the tasks and threads that it starts."""
        _stall_limit.set(self)

    @property
    def stalled(self) -> bool:
        """Whether one of the commands under this limit is stalled just now."""
        ours = (git for git in tuple(_running) if git.stall_limit is self)
        return self.stalled_elsewhere or any(git.stalled_s >= _REPORTED_AFTER_S for git in ours)


class CancelScope:
    """The git commands of one piece of work, which can be cancelled together."""

    def __init__(self) -> None:
        self.cancelled = False

    def use(self) -> None:
        """Put in this scope every git command that the current thread starts from now on."""
        _cancel_scope.set(self)

    def cancel(self) -> None:
        """Begin to end the commands that are running, and refuse to start more."""
        self.cancelled = True
        for git in tuple(_running):
            if git.scope is self:
                git.end(_cancelled_error())


class _RunningCommand:
    """A git command that is running, with how long it has made no progress."""

    def __init__(self, child: "subprocess.Popen[bytes]", mark: str, description: str) -> None:
        self.scope = _cancel_scope.get()
        self.stall_limit = _stall_limit.get()
        self.error: GitEnded | None = None
        self.gone = threading.Event()
        self.pid = child.pid
        self._child = child
        self._mark = mark
        self._description = description
        self._last_activity = Activity()
        self._without_work_s = 0.0
        self._asleep_s = 0.0

    @property
    def stalled_s(self) -> float:
        """How long the command has stalled.

        A filter that prints a little for ever keeps waking git. So does a slow disk, so such time counts half.
        """
        return max(min(self._asleep_s, self._without_work_s), self._without_work_s / 2)

    def update(self, activity: Activity) -> None:
        """Take in the command's latest counters, and end it if it has stalled for longer than its limit."""
        # Polls are counted, and not the clock's time: while a laptop sleeps, git has no chance to move.
        self._without_work_s = (
            self._without_work_s + _POLL_S if activity.work == self._last_activity.work else 0
        )
        self._asleep_s = self._asleep_s + _POLL_S if activity.wakings == self._last_activity.wakings else 0
        self._last_activity = activity
        limit_s = self.stall_limit.limit_s if self.stall_limit else None
        if limit_s is not None and self.stalled_s >= limit_s:
            cure = "Look for a filter or a remote that hangs: try `git status` in your repository."
            self.end(GitStalled(f"{self._description} stood still, and was ended.", cure))

    def end(self, error: GitEnded) -> None:
        with _lock:
            if self.error is None and self in _running:
                self.gone = self.end_processes()
                self.error = error

    def end_processes(self) -> threading.Event:
        unreaped = self._child.returncode is None
        return processes.end_soon(self._mark, self.pid if unreaped else None)


_cancel_scope: ContextVar[CancelScope | None] = ContextVar("cancel_scope", default=None)
_stall_limit: ContextVar[StallLimit | None] = ContextVar("stall_limit", default=None)
_running: set[_RunningCommand] = set()
_lock = threading.Lock()
_watching = False


def current_stall_limit() -> StallLimit:
    """Return the limit of the current run or request."""
    return _stall_limit.get() or StallLimit()


def report(*, stalled: bool) -> None:
    """Note whether a git command that another process runs for the current run is stalled."""
    current_stall_limit().stalled_elsewhere = stalled


def raise_if_cancelled() -> None:
    """Raise GitEnded if the current work was cancelled. A long loop in `in_thread` should call this."""
    scope = _cancel_scope.get()
    if scope and scope.cancelled:
        raise _cancelled_error()


@contextmanager
def ignoring_cancellation() -> Iterator[None]:
    """Let git run inside the block even if the work has been cancelled, so that it can clean up."""
    token = _cancel_scope.set(None)
    try:
        yield
    finally:
        _cancel_scope.reset(token)


@contextmanager
def watched(child: "subprocess.Popen[bytes]", mark: str, description: str) -> Iterator[None]:
    """Watch a running git command, which has `mark` in its environment. Raises GitEnded if it had to be ended.

    A command that has not been waited for by the end of the block is ended too, with no error.
    """
    global _watching
    git = _RunningCommand(child, mark, description)
    with _lock:
        _running.add(git)
        if git.stall_limit and not _watching:
            _watching = True
            threading.Thread(target=_watch, name="stalls", daemon=True).start()
    if git.scope and git.scope.cancelled:
        git.end(_cancelled_error())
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
    """End every git command, for a process that is about to exit. Blocks."""
    commands = tuple(_running)
    for git in commands:
        git.end(_cancelled_error())
    deadline = time.monotonic() + _EXIT_TIMEOUT_S
    for git in commands:
        if git.error:
            git.gone.wait(max(deadline - time.monotonic(), 0))


def _watch() -> None:
    """Poll the running commands until there are none. This runs in a thread of its own."""
    global _watching
    earlier: set[_RunningCommand] = set()
    while True:
        time.sleep(_POLL_S)
        with _lock:
            commands = set(_running)
            if not commands:
                _watching = False
                return
        # Nearly every command ends before a second poll, and is not worth measuring.
        lasting = [git for git in commands & earlier if git.stall_limit and not git.error]
        if lasting:
            activities = processes.activities([git.pid for git in lasting])
            for git in lasting:
                git.update(activities[git.pid])
        earlier = commands


def _cancelled_error() -> GitEnded:
    return GitEnded("git was ended, since its work was called off.")
