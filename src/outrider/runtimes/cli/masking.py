"""Takes known secrets out of the CLI's output before it is spooled. No I/O.

The daemon that reads the spool may be a later one, which never saw the caller's environment.
"""

from __future__ import annotations

import json
import re

_FIELD = rb'"text": ?"([^"\\\n]*+(?:\\.[^"\\\n]*+)*+)"'
_ANY_TEXT = re.compile(_FIELD)  # Quicker to find, and enough for a first look.
_TEXT = re.compile(rb'\n\{"type": ?"(?:assistant|thinking)"[^\n]{0,200}?' + _FIELD)
# JSON has neither of these bytes bare, so they can stand in for a secret.
_SECRET_START = b"\x01"
_SECRET_REST = b"\0"


class Masker:
    """Masks secrets line by line. One can span deltas, so lines whose text could start one are held back."""

    def __init__(self, secrets: list[str], mask: str) -> None:
        self._secrets = [json.dumps(secret, ensure_ascii=False)[1:-1].encode() for secret in secrets]
        self._secrets.sort(key=len, reverse=True)
        self._mask = mask.encode()
        self.held = b""

    def feed(self, lines: bytes) -> bytes:
        """Take whole lines, and return those that are safe to write now."""
        if not self._secrets:
            return lines
        data = b"\n" + self.held + lines
        said = b"".join(_ANY_TEXT.findall(data))
        for secret in self._secrets:
            if secret in said:
                data = self._mask_across_lines(data, secret)
                said = b"".join(_ANY_TEXT.findall(data))
            data = data.replace(secret, self._mask)
        suspect_bytes = max(_secret_prefix_length(said, secret) for secret in self._secrets)
        cut = _start_of_last(data, suspect_bytes)
        self.held = data[cut:]
        return data[1:cut]

    def release(self) -> bytes:
        """Return the lines that were held back, and hold them no longer."""
        held = self.held
        self.held = b""
        return held

    def _mask_across_lines(self, data: bytes, secret: bytes) -> bytes:
        """Mask a secret that is spread over several lines' texts. The mask goes where the secret begins."""
        texts = list(_TEXT.finditer(data))
        joined = b"".join(text[1] for text in texts)
        # The placeholder has the secret's length, so `marked` can be cut at the same offsets as `joined`.
        marked = joined.replace(secret, _SECRET_START.ljust(len(secret), _SECRET_REST))
        pieces: list[bytes] = []
        data_offset = 0
        marked_offset = 0
        for text in texts:
            piece = marked[marked_offset : marked_offset + len(text[1])]
            marked_offset += len(piece)
            pieces.append(data[data_offset : text.start(1)])
            pieces.append(piece.replace(_SECRET_REST, b"").replace(_SECRET_START, self._mask))
            data_offset = text.end(1)
        pieces.append(data[data_offset:])
        return b"".join(pieces)


def _secret_prefix_length(said: bytes, secret: bytes) -> int:
    """Return how much of the end of `said` is the start of `secret`."""
    start = said.find(secret[:1], max(len(said) - len(secret) + 1, 0))
    while start >= 0 and not secret.startswith(said[start:]):
        start = said.find(secret[:1], start + 1)
    return 0 if start < 0 else len(said) - start


def _start_of_last(data: bytes, size: int) -> int:
    """Find where the last lines begin that hold `size` bytes of text. Any other kind of line ends a text."""
    cut = len(data)
    while size > 0:
        line_start = max(data.rfind(b"\n", 0, cut - 1), 0)
        text = _TEXT.match(data, line_start, cut)
        if text is None:
            break
        cut = text.start() + 1
        size -= len(text[1])
    return cut
