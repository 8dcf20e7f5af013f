"""Each conversation's trail in a file, which the daemon and hooks alone share."""

from __future__ import annotations

import os
import time
from contextlib import contextmanager, suppress

from outrider.core.errors import StoreError
from outrider.guard.record import chain
from outrider.guard.shell.working_folder import UNKNOWN, Position
from outrider.guard.shell_folder.tracking import Trail
from outrider.host import files
from outrider.host.paths import Home, private_folder

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

TROUBLE = (OSError, StoreError)

_IDLE_S = 3600  # After so long, Cursor may have been restarted with no hook to say so.
_KEPT_S = 30 * 86400


class TrailFile:
    """`start` is the folder in which the conversation's shell begins."""

    def __init__(self, home: Home, start: str, conversation: str) -> None:
        self._folder = os.path.join(home.state, "shells")
        self._start = start
        self._prefix = _digest(start)
        self._path = os.path.join(self._folder, f"{self._prefix}-{_digest(conversation)}")
        self._nameless = os.path.join(self._folder, f"{self._prefix}-{_digest('')}")

    @contextmanager
    def changed(self) -> Iterator[Trail]:
        """The trail, which is stored again afterwards. One process has it at a time. Raises one of TROUBLE."""
        if not os.path.exists(self._path):
            self._make_room()
        descriptor = files.lock(self._path, wait=True)
        assert descriptor is not None
        with open(descriptor, "r+b") as file:
            trail = self._decoded(file.read())
            self._add_doubts(trail, os.fstat(descriptor).st_mtime)
            yield trail
            # No fsync: a shell does not outlast a power cut either.
            file.seek(0)
            file.write(trail.encoded())
            file.truncate()

    def last_known(self) -> list[Position]:
        """For when the file cannot be changed."""
        try:
            return self._positions_in(self._path)
        except OSError:
            return [Position(UNKNOWN)]

    def is_moving(self) -> bool:
        """As `Trail.is_moving`."""
        with suppress(*TROUBLE), self.changed() as trail:
            return trail.is_moving()
        return False

    def _decoded(self, data: bytes) -> Trail:
        trail = Trail(self._start)
        try:
            return Trail.decoded(data) if data else trail
        except ValueError:
            trail.positions = [Position(UNKNOWN)]
            return trail

    def _add_doubts(self, trail: Trail, changed_at: float) -> None:
        """Cursor sometimes names no conversation. Such a call may be from any that is at work there."""
        if self._path == self._nameless:
            names = (name for name in os.listdir(self._folder) if name.startswith(self._prefix))
            paths = (os.path.join(self._folder, name) for name in names)
            others = [path for path in paths if path != self._path and _age_s(path) < _IDLE_S]
            trail.doubt(position for path in others for position in self._positions_in(path))
        elif _age_s(self._nameless) < time.time() - changed_at:
            trail.doubt(self._positions_in(self._nameless))
        elif time.time() - changed_at > _IDLE_S:
            trail.doubt()

    def _positions_in(self, path: str) -> list[Position]:
        trail = self._decoded(files.read_if_there(path) or b"")
        trail.settle()
        return trail.positions

    def _make_room(self) -> None:
        for name in os.listdir(private_folder(self._folder)):
            if _age_s(path := os.path.join(self._folder, name)) > _KEPT_S:
                files.remove(path)


def _age_s(path: str) -> float:
    with suppress(OSError):
        return time.time() - os.path.getmtime(path)
    return float("inf")


def _digest(text: str) -> str:
    return chain.digest(text.encode(errors="replace"))[:24]
