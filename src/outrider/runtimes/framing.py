"""Cuts a byte stream into records, in linear time and bounded memory, wherever its chunks end."""

import asyncio
from typing import Protocol

from outrider.core import limits
from outrider.core.events import Item, Lifecycle, note


class Parser(Protocol):
    @property
    def waiting(self) -> int: ...

    def feed(self, chunk: bytes) -> list[Item]: ...


async def parse(parser: Parser, chunk: bytes) -> list[Item]:
    """Feed `parser`: in a thread if the chunk may complete a large record, which would hold up the loop."""
    if parser.waiting > limits.MIB and b"\n" in chunk:
        return await asyncio.to_thread(parser.feed, chunk)
    return parser.feed(chunk)


def oversized(size: int) -> Lifecycle:
    return note(
        f"An event of {size:,} bytes was left out: the limit is {limits.EVENT_BYTES // limits.MIB} MiB."
    )


class Framer:
    def __init__(self, separator: bytes, limit: int = limits.EVENT_BYTES) -> None:
        self._separator = separator
        self._limit = limit
        self._partial = bytearray()
        self._dropped = 0

    def feed(self, chunk: bytes) -> list[bytes | int]:
        """The records that `chunk` completes. One that is over the limit comes as its size."""
        partial, overlap = self._partial, len(self._separator) - 1
        if overlap and partial:
            chunk = bytes(partial[-overlap:]) + chunk
            del partial[-overlap:]
        *whole, rest = chunk.split(self._separator)
        records: list[bytes | int] = list(whole)
        if len(chunk) > self._limit:
            records = [len(record) if len(record) > self._limit else record for record in whole]
        if whole and (partial or self._dropped):
            size = self._dropped + len(partial) + len(whole[0])
            records[0] = size if size > self._limit else bytes(partial) + whole[0]
            partial.clear()
            self._dropped = 0
        partial += rest
        if (excess := len(partial) - overlap) > self._limit:
            self._dropped += excess
            del partial[:excess]
        return records

    @property
    def waiting(self) -> int:
        """The bytes read that no record holds yet."""
        return len(self._partial) + self._dropped
