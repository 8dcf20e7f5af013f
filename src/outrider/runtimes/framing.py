"""Cuts a byte stream into frames, in linear time and bounded memory, wherever its chunks end."""

import asyncio
from typing import Protocol

from outrider.core import limits
from outrider.core.events import Item, Lifecycle, note


class Parser(Protocol):
    """A parser of an agent's stream, as `parse` needs it."""

    @property
    def waiting(self) -> int:
        """How many bytes it holds of an incomplete frame."""

    def feed(self, chunk: bytes) -> list[Item]: ...


async def parse(parser: Parser, chunk: bytes) -> list[Item]:
    """Feed `parser`, in a thread if the chunk may complete a frame so large that it would hold up the loop."""
    if parser.waiting > limits.MIB and b"\n" in chunk:
        return await asyncio.to_thread(parser.feed, chunk)
    return parser.feed(chunk)


def oversized(size: int) -> Lifecycle:
    """Make the note that stands in for a frame that is over the size limit."""
    return note(
        f"An event of {size:,} bytes was left out: the limit is {limits.EVENT_BYTES // limits.MIB} MiB."
    )


class Framer:
    """Splits chunks at a separator, and keeps an incomplete last frame for the next chunk."""

    def __init__(self, separator: bytes, limit: int = limits.EVENT_BYTES) -> None:
        self._separator = separator
        self._limit = limit
        self._partial = bytearray()
        self._dropped = 0  # The bytes of an oversized frame that were not kept.

    def feed(self, chunk: bytes) -> list[bytes | int]:
        """Return the frames that `chunk` completes. One that is over the limit comes as its size."""
        partial = self._partial
        overlap = len(self._separator) - 1  # A separator can span two chunks.
        if overlap and partial:
            chunk = bytes(partial[-overlap:]) + chunk
            del partial[-overlap:]
        *whole, rest = chunk.split(self._separator)
        frames: list[bytes | int] = list(whole)
        if len(chunk) > self._limit:
            frames = [len(frame) if len(frame) > self._limit else frame for frame in whole]
        if whole and (partial or self._dropped):
            size = self._dropped + len(partial) + len(whole[0])
            frames[0] = size if size > self._limit else bytes(partial) + whole[0]
            partial.clear()
            self._dropped = 0
        partial += rest
        excess = len(partial) - overlap
        if excess > self._limit:
            self._dropped += excess
            del partial[:excess]
        return frames

    @property
    def waiting(self) -> int:
        """How many bytes have been read that no frame holds yet."""
        return len(self._partial) + self._dropped
