"""The raw frames of a run in debug mode: redacted, in memory only, and handed out once."""

import re
from collections import deque
from collections.abc import Sequence

from outrider.core.redaction import REDACTED
from outrider.sessions.run.event_redactor import EventRedactor

_KEPT = 50_000
_FRAME_CHARS = 8192
_ABOUT_A_CALL = re.compile(rb"(?i)tool.?call")
_WITHHELD = "[withheld: a frame of a call, beside one that has a private file's content]"
_TEXT = re.compile(r'("text":\s*")(?:[^"\\]|\\.)*+')


class Frames:
    def __init__(self) -> None:
        self._ready: deque[str] = deque(maxlen=_KEPT)
        self._held: deque[str] = deque(maxlen=_KEPT)
        self._masked = 0

    def add(
        self, frames: Sequence[bytes | int], scrubber: EventRedactor, *, has_private_files: bool = False
    ) -> None:
        """`scrubber` has seen what these frames hold."""
        for frame in frames:
            if isinstance(frame, bytes) and has_private_files and _ABOUT_A_CALL.search(frame):
                self._held.append(_WITHHELD)
            elif isinstance(frame, bytes):
                self._held.append(scrubber.redactor.text(frame.decode(errors="replace"))[:_FRAME_CHARS])
        if scrubber.tail.text:
            return
        # No single frame shows a secret that was split over several, so all of their texts go.
        tainted, self._masked = scrubber.masked != self._masked, scrubber.masked
        self._ready.extend(_TEXT.sub(rf"\1{REDACTED}", frame) if tainted else frame for frame in self._held)
        self._held.clear()

    def take(self) -> list[str]:
        frames = list(self._ready)
        self._ready.clear()
        return frames

    def __bool__(self) -> bool:
        return bool(self._ready)
