"""Shortens a command's output, however long: to its two ends for storing, and to what matters for the agent."""

import re
from collections.abc import Callable
from typing import NamedTuple

# What is stored.
_HEAD_CHARS = 64_000
_TAIL_CHARS = 192_000
# What the agent is shown.
_EXCERPT_TAIL_CHARS = 5000
_EXCERPT_FAILURE_CHARS = 5000
_LINES_PER_FAILURE = 3
_LINE_CHARS = 400
# A longer line is taken in pieces.
_LONGEST_LINE_BYTES = 1024 * 1024
_ESCAPES = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|\r(?=\n)")
# A sign of a failure. A line such as `test_error PASSED` has none.
_FAILURE = re.compile(
    r"\b(?:FAIL(?:ED|URES?)?|ERROR|FATAL|Traceback|panic(?:ked)?|not ok|[Ee]rror(?=[:\[ ]\S*[: ])|failed(?=:))\b"
    r"|(?:Error|Exception):|^E  |[✕✗●]",
    re.MULTILINE,
)


class _Failure(NamedTuple):
    """A few lines that report a failure, and where they begin in the whole output."""

    offset: int
    lines: str


class CommandOutput:
    """Takes in a command's output as it comes, in bounded memory."""

    def __init__(self, redact: Callable[[str], str]) -> None:
        self._redact = redact
        self._unread = b""
        self._head = ""
        self._tail = ""
        self._total_chars = 0
        self._failures: list[_Failure] = []
        self._failure_chars = 0

    def feed(self, chunk: bytes) -> None:
        """Add a chunk. An empty one marks the end of the output."""
        self._unread += chunk
        is_last = not chunk
        if not is_last and len(self._unread) < _TAIL_CHARS:
            return
        # Text is taken in big pieces of whole lines, so that no secret is cut in two.
        takes_all = is_last or len(self._unread) > _LONGEST_LINE_BYTES
        end = len(self._unread) if takes_all else self._unread.rfind(b"\n") + 1
        text = self._unread[:end].decode(errors="replace")
        self._unread = self._unread[end:]
        self._add_text(self._redact(_ESCAPES.sub("", text)))

    def head_and_tail(self) -> str:
        """Return the start and the end of the output, with a note of how much is left out between them."""
        left_out = self._total_chars - len(self._head) - len(self._tail)
        if not left_out:
            return self._head + self._tail
        return f"{self._head}\n[{left_out:,} characters left out]\n{self._tail}"

    def excerpt(self) -> str:
        """Return the first failures, and then the end of the output, where tools sum up."""
        tail = (self._head + self._tail)[-_EXCERPT_TAIL_CHARS:]
        tail_offset = self._total_chars - len(tail)
        if tail_offset == 0:
            return tail
        earlier = [failure.lines for failure in self._failures if failure.offset < tail_offset]
        if not earlier:
            earlier = [self._head[:_LINE_CHARS]]
        return "\n[...]\n".join([*earlier, tail])

    def _add_text(self, text: str) -> None:
        self._find_failures(text)
        self._total_chars += len(text)
        room = _HEAD_CHARS - len(self._head)
        self._head += text[:room]
        self._tail = (self._tail + text[room:])[-_TAIL_CHARS:]

    def _find_failures(self, text: str) -> None:
        end = 0
        while self._failure_chars < _EXCERPT_FAILURE_CHARS:
            sign = _FAILURE.search(text, end)
            if not sign:
                return
            line_start = text.rfind("\n", 0, sign.start()) + 1
            # In a long line, the sign must be within the part that is shown.
            start = max(line_start, sign.start() - _LINE_CHARS // 2)
            end = sign.end()
            for _ in range(_LINES_PER_FAILURE):
                newline = text.find("\n", end)
                end = newline + 1 if newline >= 0 else len(text)
            lines = text[start:end].splitlines()[:_LINES_PER_FAILURE]
            shown = "\n".join(line[:_LINE_CHARS] for line in lines)
            self._failures.append(_Failure(self._total_chars + start, shown))
            self._failure_chars += len(shown)
