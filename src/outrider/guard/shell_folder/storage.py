"""Stores each conversation's `ShellTracker` in a file, which the daemon and lone hooks share."""

from __future__ import annotations

import os
import time
from contextlib import contextmanager, suppress

from outrider.core.errors import StoreError
from outrider.guard.record import chain
from outrider.guard.shell.working_folder import UNKNOWN, Position
from outrider.guard.shell_folder.tracking import ShellTracker
from outrider.host import files
from outrider.host.paths import Home, private_folder

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

STORAGE_ERRORS = (OSError, StoreError)

_IDLE_S = 3600  # After so long, Cursor may have been restarted with no hook to say so.
_KEPT_S = 30 * 86400


class TrackerFile:
    """`start` is the folder in which the conversation's shell begins."""

    def __init__(self, home: Home, start: str, conversation: str) -> None:
        self._folder = os.path.join(home.state, "shells")
        self._start = start
        self._prefix = _digest(start)
        self._path = os.path.join(self._folder, f"{self._prefix}-{_digest(conversation)}")
        self._nameless = os.path.join(self._folder, f"{self._prefix}-{_digest('')}")

    @contextmanager
    def editing(self) -> Iterator[ShellTracker]:
        """Give the tracker to one process at a time, and store it afterwards. Raises one of STORAGE_ERRORS."""
        if not os.path.exists(self._path):
            self._remove_old_files()
        descriptor = files.lock(self._path, wait=True)
        assert descriptor is not None
        with open(descriptor, "r+b") as file:
            tracker = self._decoded(file.read())
            self._add_doubts(tracker, os.fstat(descriptor).st_mtime)
            yield tracker
            # No fsync: a shell does not outlast a power cut either.
            file.seek(0)
            file.write(tracker.encoded())
            file.truncate()

    def last_known(self) -> list[Position]:
        """Return where the shell may be, for when the file cannot be changed."""
        try:
            return self._positions_in(self._path)
        except OSError:
            return [Position(UNKNOWN)]

    def is_moving(self) -> bool:
        """As `ShellTracker.is_moving`."""
        with suppress(*STORAGE_ERRORS), self.editing() as tracker:
            return tracker.is_moving()
        return False

    def _decoded(self, data: bytes) -> ShellTracker:
        tracker = ShellTracker(self._start)
        try:
            return ShellTracker.decoded(data) if data else tracker
        except ValueError:
            tracker.positions = [Position(UNKNOWN)]
            return tracker

    def _add_doubts(self, tracker: ShellTracker, changed_at: float) -> None:
        """Add the other folders that the shell may be in.

        Cursor sometimes names no conversation. Such a call may be from any that is at work there.
        """
        if self._path == self._nameless:
            names = (name for name in os.listdir(self._folder) if name.startswith(self._prefix))
            paths = (os.path.join(self._folder, name) for name in names)
            others = [path for path in paths if path != self._path and _age_s(path) < _IDLE_S]
            tracker.doubt(position for path in others for position in self._positions_in(path))
        elif _age_s(self._nameless) < time.time() - changed_at:
            tracker.doubt(self._positions_in(self._nameless))
        elif time.time() - changed_at > _IDLE_S:
            tracker.doubt()

    def _positions_in(self, path: str) -> list[Position]:
        tracker = self._decoded(files.read_if_there(path) or b"")
        tracker.settle()
        return tracker.positions

    def _remove_old_files(self) -> None:
        for name in os.listdir(private_folder(self._folder)):
            path = os.path.join(self._folder, name)
            if _age_s(path) > _KEPT_S:
                files.remove(path)


def _age_s(path: str) -> float:
    with suppress(OSError):
        return time.time() - os.path.getmtime(path)
    return float("inf")


def _digest(text: str) -> str:
    return chain.digest(text.encode(errors="replace"))[:24]
