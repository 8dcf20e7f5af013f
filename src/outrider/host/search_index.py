"""Searches a store's text, through index files that can always be made again from the store. All of it blocks.

A search compares plain text, a file at a time, and stops once it has enough. So only the files that it reaches are
made, and erasing a text costs one small file. An inverted index would take several times as long to build, and
could not forget a text without being written anew.
"""

import os
import unicodedata
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress

import msgspec
from msgspec import Raw, Struct

from outrider.core import limits
from outrider.core.errors import UsageError
from outrider.host import files
from outrider.host.paths import cannot_write, private_folder

_LEAD_CHARS = 50  # How much of a snippet comes before the match.
_SNIPPET_CHARS = 160
_CHECKSUM_BYTES = 4
_STRIDES = (4096, 16)


class IndexedText(Struct, array_like=True, gc=False):
    """One piece of searchable text, and where it comes from."""

    source: str  # Its session or conversation.
    origin: str  # Its run or entry.
    seq: int
    ts: float
    kind: str
    text: str


class _Part(Struct, array_like=True, gc=False):
    """A group of texts in an index file, which is built and replaced as a whole."""

    folded: bytes  # The folded texts, with a NUL between them.
    passages: Raw  # The list of IndexedText, which is decoded only if something matches.


# A function that reads each part of a file, oldest first. A part's name must change whenever its texts do.
Parts = Mapping[str, Callable[[], Iterable[IndexedText]]]

_encode = msgspec.msgpack.Encoder().encode
_decode_file = msgspec.msgpack.Decoder(dict[str, _Part]).decode
_decode_passages = msgspec.msgpack.Decoder(list[IndexedText]).decode


def fold(text: str) -> str:
    """Normalise text so that a search ignores letter case and Unicode's different forms of one character."""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", text).casefold())
        # Turkish has a dotted and a dotless i, whose cases pair differently. All of them count as i.
        text = text.replace("i\u0307", "i").replace("\u0131", "i")
    return text.lower().replace("\0", " ")


def words_of(text: str) -> list[str]:
    """Split a search into its distinct folded words. Raises UsageError if it is empty or too long."""
    if len(text) > limits.SEARCH_CHARS:
        raise UsageError(f"The search is longer than {limits.SEARCH_CHARS:,} characters.", "Use fewer words.")
    words = list(dict.fromkeys(fold(text).split()))
    if not words:
        raise UsageError("There is nothing to search for.", "Give a word, or part of one.")
    return words


def snippet(text: str, words: Sequence[str]) -> str:
    """Return the text around the longest of `words`, on one line."""
    folded_position = fold(text).find(max(words, key=len))
    start = max(_position_before_folding(text, folded_position) - _LEAD_CHARS, 0)
    end = start + _SNIPPET_CHARS
    before = "…" if start > 0 else ""
    after = "…" if end < len(text) else ""
    return before + " ".join(text[start:end].split()) + after


def _position_before_folding(text: str, folded_position: int) -> int:
    """Find roughly where a position in `fold(text)` is in `text`, in long strides and then short ones.

    The two can differ, because folding can change a text's length.
    """
    position = 0
    remaining = folded_position
    for stride in _STRIDES:
        while position < len(text):
            folded_length = len(fold(text[position : position + stride]))
            if folded_length > remaining:
                break
            position += stride
            remaining -= folded_length
    return position + min(remaining, _STRIDES[-1])


class TextIndex:
    """A folder of numbered index files. Only one thread may use it at a time."""

    def __init__(self, folder: str) -> None:
        self._folder = folder

    def find(self, number: int, parts: Parts, words: Sequence[str]) -> Iterator[IndexedText]:
        """Yield the texts of the file `number` that hold all of `words`, newest first."""
        needles = [word.encode() for word in words]
        for part in reversed(self._load_up_to_date(number, parts).values()):
            if not all(needle in part.folded for needle in needles):
                continue
            texts = part.folded.split(b"\0")
            matches: Sequence[int] = range(len(texts))
            for needle in needles:
                matches = [index for index in matches if needle in texts[index]]
            if matches:
                passages = _decode_passages(part.passages)
                yield from (passages[index] for index in reversed(matches))

    def numbers(self) -> set[int]:
        with suppress(FileNotFoundError):
            return {int(name) for name in os.listdir(self._folder) if name.isdecimal()}
        return set()

    def erase(self, numbers: Collection[int]) -> None:
        # An older version's index was a database beside the folder, and may hold the same text.
        names = [*(f"/{number}" for number in numbers), ".db", ".db-wal", ".db-shm"]
        try:
            for name in names:
                files.remove(self._folder + name)
        except OSError as error:
            raise cannot_write(self._folder, error) from None

    def _load_up_to_date(self, number: int, parts: Parts) -> dict[str, _Part]:
        """Load a file, after bringing it up to date with `parts`."""
        path = f"{self._folder}/{number}"
        stored = {}
        with suppress(OSError, ValueError):
            stored = _decode_file(_verify_checksum(files.read_if_there(path) or b""))
        if list(stored) == list(parts):
            return stored
        current = {name: stored.get(name) or _build_part(list(read())) for name, read in parts.items()}
        data = _encode(current)
        private_folder(self._folder)
        # Written in place, so that a kill leaves no copy for `erase` to miss. On a full disk a search is only slower.
        with suppress(OSError), open(path, "wb", opener=files.private) as file:
            file.writelines((_checksum(data), data))
        return current


def _build_part(passages: list[IndexedText]) -> _Part:
    folded = "\0".join([fold(passage.text) for passage in passages])
    return _Part(folded.encode(), Raw(_encode(passages)))


def _checksum(data: bytes | memoryview) -> bytes:
    return zlib.crc32(data).to_bytes(_CHECKSUM_BYTES)


def _verify_checksum(file: bytes) -> memoryview:
    data = memoryview(file)[_CHECKSUM_BYTES:]
    if file[:_CHECKSUM_BYTES] != _checksum(data):
        raise ValueError("cut short or damaged")
    return data
