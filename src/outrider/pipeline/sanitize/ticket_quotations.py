"""Finding a private ticket's own words in what would be made public."""

import re
from collections.abc import Iterable

REMOVED = "[from the private ticket]"

_WORD = re.compile(r"[^\W_]+")


class Quotations:
    """A quotation is `length` words in a row from one of the texts, in any case and with any punctuation."""

    def __init__(self, texts: Iterable[str], length: int) -> None:
        self._length = length
        self._runs: set[tuple[str, ...]] = set()
        for text in texts:
            words = [word.casefold() for word in _WORD.findall(text)]
            self._runs.update(tuple(words[at : at + length]) for at in range(len(words) - length + 1))

    def removed_from(self, text: str) -> str:
        pieces, copied = [], 0
        for start, end in self._spans(text):
            pieces += [text[copied:start], REMOVED]
            copied = end
        return "".join([*pieces, text[copied:]])

    def occur_in(self, text: str) -> bool:
        return bool(self._spans(text))

    def _spans(self, text: str) -> list[tuple[int, int]]:
        """Where the quotations are. Those that overlap are joined."""
        found = list(_WORD.finditer(text)) if self._runs else []
        words = [word[0].casefold() for word in found]
        spans: list[tuple[int, int]] = []
        for at in range(len(words) - self._length + 1):
            if tuple(words[at : at + self._length]) in self._runs:
                start, end = found[at].start(), found[at + self._length - 1].end()
                if spans and start < spans[-1][1]:
                    start = spans.pop()[0]
                spans.append((start, end))
        return spans
