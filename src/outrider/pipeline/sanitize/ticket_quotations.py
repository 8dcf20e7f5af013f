"""Finding a private ticket's own words in what would be made public."""

import re
from collections.abc import Iterable

REMOVED = "[from the private ticket]"

_WORD = re.compile(r"[^\W_]+")


class Quotations:
    """A quotation is `length` words in a row from one of the texts, in any case and with any punctuation."""

    def __init__(self, texts: Iterable[str], length: int) -> None:
        self._length = length
        self._phrases: set[tuple[str, ...]] = set()
        for text in texts:
            words = [word.casefold() for word in _WORD.findall(text)]
            self._phrases.update(tuple(words[at : at + length]) for at in range(len(words) - length + 1))

    def removed_from(self, text: str) -> str:
        pieces = []
        copied = 0
        for start, end in self._spans(text):
            pieces += [text[copied:start], REMOVED]
            copied = end
        return "".join([*pieces, text[copied:]])

    def occur_in(self, text: str) -> bool:
        return bool(self._spans(text))

    def _spans(self, text: str) -> list[tuple[int, int]]:
        """The start and the end of each quotation. Those that overlap are joined."""
        matches = list(_WORD.finditer(text)) if self._phrases else []
        words = [match[0].casefold() for match in matches]
        spans: list[tuple[int, int]] = []
        last_end = 0
        for at in range(len(words) - self._length + 1):
            if tuple(words[at : at + self._length]) in self._phrases:
                start = matches[at].start()
                end = matches[at + self._length - 1].end()
                if start < last_end:
                    start, _ = spans.pop()
                spans.append((start, end))
                last_end = end
        return spans
