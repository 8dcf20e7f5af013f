"""Keeps a run's stream as the very bytes that are sent, so that serving it costs nothing per frame."""

import asyncio
import time
from typing import NamedTuple

from outrider.testing.service.frames import encode


class Notice(NamedTuple):
    """A frame for the connections that are open now. No replay repeats it."""

    offset: int
    frame: bytes


class Ids:
    """Ids of the form `<epoch ms>-<sequence>`, with gaps."""

    def __init__(self) -> None:
        self._ms = 0
        self._sequence = 0

    def next(self) -> str:
        now = time.time_ns() // 1_000_000
        if now > self._ms:
            self._ms = now
            self._sequence = 0
        else:
            self._sequence += 2
        return f"{self._ms}-{self._sequence}"


class History:
    """All that a run has sent so far."""

    def __init__(self, ids: Ids) -> None:
        self.data = bytearray()
        self.notices: list[Notice] = []
        # The offsets at which a recorded connection broke off, with its last frames. One reader meets each.
        self.breaks: dict[int, bytes] = {}
        self.result_offset: int | None = None
        self.changed = asyncio.Event()
        self._ids = ids

    def emit(self, *frames: tuple[str, object]) -> None:
        """Add frames, each an event name and its data, under one id."""
        id = self._ids.next()
        self.append(b"".join(encode(event, data, id) for event, data in frames))

    def append(self, data: bytes) -> None:
        self.data += data
        self.wake()

    def notify(self, event: str, data: object) -> None:
        self.notices.append(Notice(len(self.data), encode(event, data)))
        self.wake()

    def wake(self) -> None:
        """Wake the connections that wait for more."""
        self.changed.set()
        self.changed.clear()

    def after(self, id: str) -> int | None:
        """Return the offset past the last frame with this id, so that a twin is skipped along with its frame."""
        line = f"id: {id}\n".encode(errors="replace")
        start = self.data.rfind(b"\n" + line)
        if start < 0 and not self.data.startswith(line):
            return None
        end = self.data.find(b"\n\n", start + 1)
        return len(self.data) if end < 0 else end + 2
