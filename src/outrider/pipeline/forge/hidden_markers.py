"""The hidden last line by which we know our own writing again. GitHub has no idempotency keys."""

import hashlib
import re

from outrider.pipeline.forge.types import AuthoredText

_BODY_CHARS = 65_536
_ANY = "<!-- outrider:[0-9a-f]{24} -->"
_CUT = "\n\n(Cut short to fit.)"


def marker(key: str) -> str:
    return f"<!-- outrider:{hashlib.sha256(key.encode(errors='replace')).hexdigest()[:24]} -->"


def marked(body: str, *keys: str) -> str:
    """`body`, cut to GitHub's size, with these markers and no other."""
    end = "\n\n" + "\n".join(map(marker, keys))
    body, room = re.sub(_ANY, " ", body).rstrip(), _BODY_CHARS - len(end)
    return (body if len(body) <= room else body[: room - len(_CUT)] + _CUT) + end


def bears(passage: AuthoredText, key: str) -> bool:
    """Anyone can copy a marker, so it counts only in our own writing."""
    return passage.ours and marker(key) in passage.body


def bears_any(passage: AuthoredText) -> bool:
    """Whether Outrider wrote it, with our token or with another writer's, rather than a person."""
    return (passage.ours or passage.trusted) and bool(re.search(f"(?m)^{_ANY}", passage.body))
