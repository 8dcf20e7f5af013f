"""One role's inbox: appending to it, and consuming it without losing or repeating a message."""

from __future__ import annotations

import os

from outrider.core.limits import MESSAGE_BYTES
from outrider.host.files import read_if_there
from outrider.pair.channel import Channel, open_no_symlink, other_role, overwrite, read_counter, timestamp
from outrider.pair.messages import PairMessage, decode, encode

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from typing import BinaryIO

_TIME_CHARS = 40  # Of a message's `ts`, in a bookmark.
_FIRST_TAIL_BYTES = 4096


class _Bookmark:
    """The last message that was consumed, and the offsets of its line.

    The protocol has only an offset. With this too, an inbox that was cut short or replaced is noticed.
    """

    def __init__(self, start: int, end: int, seq: int, quoted_time: str) -> None:
        self.start = start
        self.end = end
        self._seq = seq
        self._quoted_time = quoted_time

    @classmethod
    def at(cls, start: int, end: int, message: PairMessage) -> _Bookmark:
        return cls(start, end, message.seq, ascii(message.ts[:_TIME_CHARS]))

    @classmethod
    def parse(cls, stored: bytes) -> _Bookmark | None:
        fields = stored.split(None, 3)
        if len(fields) != 4 or not all(field.isdigit() for field in fields[:3]):
            return None
        start, end, seq, quoted_time = fields
        return cls(int(start), int(end), int(seq), quoted_time.decode(errors="replace").strip())

    def __str__(self) -> str:
        return f"{self.start} {self.end} {self._seq} {self._quoted_time}"

    def is_at(self, message: PairMessage) -> bool:
        return message.seq == self._seq and ascii(message.ts[:_TIME_CHARS]) == self._quoted_time

    def is_before(self, message: PairMessage) -> bool:
        return message.seq > self._seq or ascii(message.ts) > self._quoted_time


class Inbox:
    """The messages to `role`, one a line, with the protocol's files for their count and the reader's offset."""

    def __init__(self, channel: Channel, role: str) -> None:
        self._channel = channel
        self._role = role
        self.path = channel.file(f"to-{role}.jsonl")
        self._counter_file = channel.file(f"to-{role}.seq")
        self._offset_file = channel.file(f"{role}.offset")
        self._bookmark_name = f"{role}.mark"

    def append(
        self, kind: str, text: str | None = None, patch: str | None = None, ref: float | None = None
    ) -> PairMessage:
        """Send a message from the other role."""
        with self._channel.locked(f"to-{self._role}"), open(self.path, "a+b", opener=open_no_symlink) as file:
            self._channel.require_open()
            tail = _tail(file)
            # The protocol keeps the count in its own file, but that may have been lost.
            seq = 1 + max(read_counter(self._counter_file) or 0, _last_seq(tail))
            heading = {"seq": seq, "ts": timestamp(), "from": other_role(self._role), "type": kind}
            message = encode({**heading, "text": text, "patch": patch, "ref": ref})
            overwrite(self._counter_file, str(seq))
            line = message.line.encode() + b"\n"
            if tail and not tail.endswith(b"\n"):  # A killed sender left its line unfinished.
                line = b"\n" + line
            file.write(line)
        return message

    def consume(self, deliver: Callable[[PairMessage | None], None]) -> bool:
        """Pass on each unread message, or None for damage, and mark a line read once `deliver` has returned.

        The result is false, and nothing is passed on, if another listener is consuming.
        """
        with self._channel.locked(self._role, wait=False) as has_lock:
            if not has_lock:
                return False
            for start, end, messages in self._unread_lines():
                for message in messages:
                    deliver(message)
                if messages and messages[-1]:
                    bookmark = _Bookmark.at(start, end, messages[-1])
                    overwrite(self._channel.own_file(self._bookmark_name), str(bookmark))
                overwrite(self._offset_file, str(end))
            return True

    def messages(self, *kinds: str) -> Iterator[PairMessage]:
        """Every message of these types, read or not."""
        for _, line in self._lines(0):
            if any(f'"{kind}"'.encode() in line for kind in kinds):  # Other lines need no decoding.
                yield from (message for message in decode(line) if message and message.type in kinds)

    def last_seq(self) -> int:
        with open(self.path, "rb", opener=open_no_symlink) as file:
            return _last_seq(_tail(file))

    def total(self) -> int:
        """How many lines the inbox has, less the blank ones."""
        return sum(1 for _, line in self._lines(0) if line.strip())

    def unread(self) -> Iterator[PairMessage]:
        """The messages that wait. They stay unread."""
        for _, _, messages in self._unread_lines():
            yield from filter(None, messages)

    def size(self) -> int:
        return os.path.getsize(self.path) if os.path.exists(self.path) else 0

    def _unread_lines(self) -> Iterator[tuple[int, int, list[PairMessage | None]]]:
        """The start, the end and the messages of each line that was not consumed."""
        offset, lost_bookmark = self._reading_position()
        for start, line in self._lines(offset):
            messages = decode(line)
            if lost_bookmark:
                messages = [message for message in messages if message and lost_bookmark.is_before(message)]
            yield start, start + len(line), messages

    def _reading_position(self) -> tuple[int, _Bookmark | None]:
        """The offset from which to read on.

        If the inbox no longer has the bookmarked message, the offset is 0, and the bookmark is given with
        it, so that older messages can be skipped.
        """
        offset = read_counter(self._offset_file)
        if offset == 0:
            return 0, None
        stored = read_if_there(self._channel.file(f"outrider/{self._bookmark_name}"))
        bookmark = _Bookmark.parse(stored or b"")
        if bookmark and not self._has_bookmarked_message(bookmark):
            return 0, bookmark
        size = self.size()
        if bookmark and (offset is None or offset > size):
            offset = bookmark.end
        if offset and offset <= size:
            return self._line_start(offset), None
        return 0, None

    def _has_bookmarked_message(self, bookmark: _Bookmark) -> bool:
        _, line = next(self._lines(bookmark.start), (0, b""))
        return any(message and bookmark.is_at(message) for message in decode(line))

    def _line_start(self, offset: int) -> int:
        """The start of the line that holds this offset.

        cursor-pair's offset overshoots into the next line once it has read a byte that is not UTF-8.
        """
        with open(self.path, "rb", opener=open_no_symlink) as file:
            if os.pread(file.fileno(), 1, offset - 1) == b"\n":
                return offset
        line_ends = (start + len(line) for start, line in self._lines(0))
        return max((end for end in line_ends if end <= offset), default=0)

    def _lines(self, start: int) -> Iterator[tuple[int, bytes]]:
        """Each finished line from the offset `start` on, after its own offset."""
        if self.size() <= start:
            return
        with open(self.path, "rb", opener=open_no_symlink) as file:
            file.seek(start)
            for line in file:
                if not line.endswith(b"\n"):
                    return
                yield start, line
                start += len(line)


def _tail(file: BinaryIO) -> bytes:
    """The end of the file, with its last line whole."""
    size = file.seek(0, os.SEEK_END)
    length = _FIRST_TAIL_BYTES
    while True:
        tail = os.pread(file.fileno(), length, max(0, size - length))
        if length >= min(size, MESSAGE_BYTES) or tail.count(b"\n") > 1:
            return tail
        length *= 8


def _last_seq(tail: bytes) -> int:
    """The number of the last message that can be read, or 0."""
    for line in reversed(tail.split(b"\n")):
        if seq := max((message.seq for message in decode(line) if message), default=0):
            return seq
    return 0
