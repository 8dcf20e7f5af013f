"""The raw frames of a run in debug mode: redacted, in memory only, and handed out once."""

import re
from collections import deque
from collections.abc import Sequence

from outrider.core.redaction import REDACTED
from outrider.sessions.run.event_redactor import EventRedactor

_MOST_FRAMES = 50_000
_FRAME_CHARS = 8192
_ABOUT_A_CALL = re.compile(rb"(?i)tool.?call")
_WITHHELD = "[withheld: a frame of a call, beside one that has a private file's content]"
_TEXT_FIELD = re.compile(r'("text":\s*")(?:[^"\\]|\\.)*+')


class DebugFrames:
    """The frames that no reader has taken yet."""

    def __init__(self) -> None:
        self._ready: deque[str] = deque(maxlen=_MOST_FRAMES)
        self._held: deque[str] = deque(maxlen=_MOST_FRAMES)  # Their text may be the start of a secret.
        self._times_masked = 0

    def add(
        self, frames: Sequence[bytes | int], event_redactor: EventRedactor, *, has_private_files: bool = False
    ) -> None:
        """Add a batch, whose items `event_redactor` has already seen.

        A number is the size of a frame that was too large to keep, and is skipped.
        """
        for frame in frames:
            if not isinstance(frame, bytes):
                continue
            if has_private_files and _ABOUT_A_CALL.search(frame):
                self._held.append(_WITHHELD)
            else:
                redacted = event_redactor.redactor.text(frame.decode(errors="replace"))
                self._held.append(redacted[:_FRAME_CHARS])
        may_be_inside_secret = bool(event_redactor.tail.text)
        if not may_be_inside_secret:
            self._release_held(had_secret=event_redactor.times_masked != self._times_masked)
            self._times_masked = event_redactor.times_masked

    def take(self) -> list[str]:
        frames = list(self._ready)
        self._ready.clear()
        return frames

    def __bool__(self) -> bool:
        """Whether any frame is ready to be taken."""
        return bool(self._ready)

    def _release_held(self, *, had_secret: bool) -> None:
        for frame in self._held:
            if had_secret:
                # No single frame shows a secret that was split over several, so all of their texts go.
                frame = _TEXT_FIELD.sub(rf"\1{REDACTED}", frame)
            self._ready.append(frame)
        self._held.clear()
