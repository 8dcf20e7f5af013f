"""A command's output, however long: its two ends for the record, and the part that matters for the agent. No I/O."""

import re
from collections.abc import Callable

_HEAD_CHARS, _TAIL_CHARS = 64_000, 192_000
_EXCERPT_TAIL_CHARS, _NOTABLE_CHARS, _LINE_CHARS = 5000, 5000, 400
_LONGEST_LINE = 1 << 20
_ESCAPES = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|\r(?=\n)")
# A line that tells of a failure, with the two after it. Words that pass, such as `test_error PASSED`, do not count.
_NOTABLE = re.compile(
    r"\b(?:FAIL(?:ED|URES?)?|ERROR|FATAL|Traceback|panic(?:ked)?|not ok|[Ee]rror(?=[:\[ ]\S*[: ])|failed(?=:))\b"
    r"|(?:Error|Exception):|^E  |[✕✗●]",
    re.MULTILINE,
)


class Output:
    def __init__(self, redact: Callable[[str], str]) -> None:
        self._redact = redact
        self._partial = b""
        self._head = self._tail = ""
        self._size = 0
        self._notable: list[tuple[int, str]] = []  # Each with its place in the whole.
        self._room = _NOTABLE_CHARS

    def feed(self, chunk: bytes) -> None:
        """Pass nothing at the end. Text is taken in big pieces of whole lines, so that no secret is cut in two."""
        self._partial += chunk
        if chunk and len(self._partial) < _TAIL_CHARS:
            return
        whole = not chunk or len(self._partial) > _LONGEST_LINE
        end = len(self._partial) if whole else self._partial.rfind(b"\n") + 1
        piece, self._partial = self._partial[:end], self._partial[end:]
        text = self._redact(_ESCAPES.sub("", piece.decode(errors="replace")))
        self._notice(text)
        self._size += len(text)
        room = _HEAD_CHARS - len(self._head)
        self._head += text[:room]
        self._tail = (self._tail + text[room:])[-_TAIL_CHARS:]

    def kept(self) -> str:
        left_out = self._size - len(self._head) - len(self._tail)
        return (
            f"{self._head}\n[{left_out:,} characters left out]\n{self._tail}"
            if left_out
            else self._head + self._tail
        )

    def excerpt(self) -> str:
        """The end, where tools sum up, after the first failures that it does not hold."""
        tail = (self._head + self._tail)[-_EXCERPT_TAIL_CHARS:]
        if len(tail) == self._size:
            return tail
        earlier = [lines for place, lines in self._notable if place < self._size - len(tail)]
        return "\n[...]\n".join((*(earlier or [self._head[:_LINE_CHARS]]), tail))

    def _notice(self, text: str) -> None:
        at = 0
        while self._room > 0 and (match := _NOTABLE.search(text, at)):
            start = max(text.rfind("\n", 0, match.start()) + 1, match.start() - _LINE_CHARS // 2)
            at = match.end()
            for _ in range(3):
                at = text.find("\n", at) + 1 or len(text)
            lines = "\n".join(line[:_LINE_CHARS] for line in text[start:at].splitlines()[:3])
            self._notable.append((self._size + start, lines))
            self._room -= len(lines)
