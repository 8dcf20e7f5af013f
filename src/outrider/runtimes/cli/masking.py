"""Takes known secrets out of the CLI's output before it is spooled. No I/O.

The daemon that reads the spool may be a later one, which never saw the caller's environment.
"""

from __future__ import annotations

import json
import re

_FIELD = rb'"text": ?"([^"\\\n]*+(?:\\.[^"\\\n]*+)*+)"'
_ANY_TEXT = re.compile(_FIELD)  # Quicker to find, and enough for a first look.
_TEXT = re.compile(rb'\n\{"type": ?"(?:assistant|thinking)"[^\n]{0,200}?' + _FIELD)


class Masker:
    """A secret can span deltas, so lines whose text could be the start of one are held back."""

    def __init__(self, secrets: list[str], mask: str) -> None:
        self._secrets = [json.dumps(secret, ensure_ascii=False)[1:-1].encode() for secret in secrets]
        self._secrets.sort(key=len, reverse=True)
        self._mask = mask.encode()
        self.held = b""

    def feed(self, lines: bytes) -> bytes:
        if not self._secrets:
            return lines
        data = b"\n" + self.held + lines
        said = b"".join(_ANY_TEXT.findall(data))
        for secret in self._secrets:
            if secret in said:
                data = self._across_lines(data, secret)
                said = b"".join(_ANY_TEXT.findall(data))
            data = data.replace(secret, self._mask)
        cut = _start_of_last(data, max(_begun(said, secret) for secret in self._secrets))
        self.held = data[cut:]
        return data[1:cut]

    def release(self) -> bytes:
        held, self.held = self.held, b""
        return held

    def _across_lines(self, data: bytes, secret: bytes) -> bytes:
        """The mask goes where the secret begins. JSON has no bare NUL or \\x01, so they can stand in."""
        texts = list(_TEXT.finditer(data))
        marked = b"".join(text[1] for text in texts).replace(secret, b"\x01".ljust(len(secret), b"\0"))
        pieces: list[bytes] = []
        done = at = 0
        for text in texts:
            piece = marked[at : at + len(text[1])]
            at += len(piece)
            pieces += data[done : text.start(1)], piece.replace(b"\0", b"").replace(b"\x01", self._mask)
            done = text.end(1)
        return b"".join((*pieces, data[done:]))


def _begun(said: bytes, secret: bytes) -> int:
    """How much of the end of `said` is the start of `secret`."""
    at = said.find(secret[:1], max(len(said) - len(secret) + 1, 0))
    while at >= 0 and not secret.startswith(said[at:]):
        at = said.find(secret[:1], at + 1)
    return 0 if at < 0 else len(said) - at


def _start_of_last(data: bytes, size: int) -> int:
    """Where the last lines begin that hold `size` bytes of text. Any other kind of line ends a text."""
    cut = len(data)
    while size > 0 and (text := _TEXT.match(data, max(data.rfind(b"\n", 0, cut - 1), 0), cut)):
        cut, size = text.start() + 1, size - len(text[1])
    return cut
