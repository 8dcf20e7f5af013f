"""The searchable text of a store, in files that can always be made again from it. All of it blocks.

A search compares plain text, a file at a time, and stops once it has enough. So only the files that it reaches are
made, and erasing a text costs one small file. An inverted index took several times as long to build, and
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

_LEAD_CHARS, _SNIPPET_CHARS = 50, 160
_STRIDES = (4096, 16)


class IndexedText(Struct, array_like=True, gc=False):
    source: str  # Its session or conversation,
    origin: str  # and its run or entry.
    seq: int
    ts: float
    kind: str
    text: str


class _Part(Struct, array_like=True, gc=False):
    folded: bytes  # Each passage's text, with a NUL between them.
    passages: Raw


# How to read each part of a file, oldest first, by a name that changes whenever its passages do.
Parts = Mapping[str, Callable[[], Iterable[IndexedText]]]

_encode = msgspec.msgpack.Encoder().encode
_decode_file = msgspec.msgpack.Decoder(dict[str, _Part]).decode
_decode_passages = msgspec.msgpack.Decoder(list[IndexedText]).decode


def fold(text: str) -> str:
    if not text.isascii():
        text = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", text).casefold())
        # Turkish pairs its dotted and dotless i otherwise.
        text = text.replace("i\u0307", "i").replace("\u0131", "i")
    return text.lower().replace("\0", " ")


def words_of(text: str) -> list[str]:
    if len(text) > limits.SEARCH_CHARS:
        raise UsageError(f"The search is longer than {limits.SEARCH_CHARS:,} characters.", "Use fewer words.")
    words = list(dict.fromkeys(fold(text).split()))
    if not words:
        raise UsageError("There is nothing to search for.", "Give a word, or part of one.")
    return words


def snippet(text: str, words: Sequence[str]) -> str:
    """The stretch around the longest of `words`, on one line."""
    # Folding can change the length, so the place is found again by strides.
    at, left = 0, fold(text).find(max(words, key=len))
    for stride in _STRIDES:
        while at < len(text) and (passed := len(fold(text[at : at + stride]))) <= left:
            at, left = at + stride, left - passed
    at += min(left, _STRIDES[-1])
    start = max(at - _LEAD_CHARS, 0)
    end = start + _SNIPPET_CHARS
    return "…" * (start > 0) + " ".join(text[start:end].split()) + "…" * (end < len(text))


class TextIndex:
    """A folder of numbered files, for one user at a time."""

    def __init__(self, folder: str) -> None:
        self._folder = folder

    def find(self, number: int, parts: Parts, words: Sequence[str]) -> Iterator[IndexedText]:
        """The passages of that file that hold all of `words`, newest first."""
        needles = [word.encode() for word in words]
        for part in reversed(self._current(number, parts).values()):
            if not all(needle in part.folded for needle in needles):
                continue
            texts = part.folded.split(b"\0")
            places: Sequence[int] = range(len(texts))
            for needle in needles:
                places = [place for place in places if needle in texts[place]]
            if places:
                passages = _decode_passages(part.passages)
                yield from (passages[place] for place in reversed(places))

    def numbers(self) -> set[int]:
        with suppress(FileNotFoundError):
            return {int(name) for name in os.listdir(self._folder) if name.isdecimal()}
        return set()

    def erase(self, numbers: Collection[int]) -> None:
        # The index was once a database.
        names = [*(f"/{number}" for number in numbers), ".db", ".db-wal", ".db-shm"]
        try:
            for name in names:
                files.remove(self._folder + name)
        except OSError as error:
            raise cannot_write(self._folder, error) from None

    def _current(self, number: int, parts: Parts) -> dict[str, _Part]:
        path, kept = f"{self._folder}/{number}", {}
        with suppress(OSError, ValueError):
            kept = _decode_file(_checked(files.read_if_there(path) or b""))
        if list(kept) == list(parts):
            return kept
        current = {name: kept.get(name) or _part(list(read())) for name, read in parts.items()}
        data = _encode(current)
        private_folder(self._folder)
        # In place, so that a kill leaves no copy for `erase` to miss. On a full disk a search is only slower.
        with suppress(OSError), open(path, "wb", opener=files.private) as file:
            file.writelines((_checksum(data), data))
        return current


def _part(passages: list[IndexedText]) -> _Part:
    return _Part("\0".join([fold(each.text) for each in passages]).encode(), Raw(_encode(passages)))


def _checksum(data: bytes | memoryview) -> bytes:
    return zlib.crc32(data).to_bytes(4)


def _checked(file: bytes) -> memoryview:
    data = memoryview(file)[4:]
    if file[:4] != _checksum(data):
        raise ValueError("cut short or damaged")
    return data
