"""The hidden last line by which we know our own writing again, since forges have no idempotency keys."""

import hashlib
import re

from outrider.pipeline.forge.types import AuthoredText

_BODY_CHARS = 65_536  # GitHub's limit.
_ANY_MARKER = "<!-- outrider:[0-9a-f]{24} -->"
_CUT_SHORT = "\n\n(Cut short to fit.)"


def marker(key: str) -> str:
    digest = hashlib.sha256(key.encode(errors="replace")).hexdigest()
    return f"<!-- outrider:{digest[:24]} -->"


def with_markers(body: str, *keys: str) -> str:
    """`body`, cut to the size that a forge takes, with the markers of these keys and no other."""
    markers = "\n\n" + "\n".join(map(marker, keys))
    body = re.sub(_ANY_MARKER, " ", body).rstrip()
    room = _BODY_CHARS - len(markers)
    if len(body) > room:
        body = body[: room - len(_CUT_SHORT)] + _CUT_SHORT
    return body + markers


def has_marker(text: AuthoredText, key: str) -> bool:
    """Whether we wrote this with this key. Anyone can copy a marker, so it counts only in our own writing."""
    return text.ours and marker(key) in text.body


def is_by_outrider(text: AuthoredText) -> bool:
    """Whether Outrider wrote it, with our token or with another writer's, rather than a person."""
    return (text.ours or text.trusted) and bool(re.search(f"(?m)^{_ANY_MARKER}", text.body))
