"""A last line that lets a later release tell a file that we wrote from one that the user has changed."""

import re
from hashlib import sha256

_STAMP = "<!-- Written by `{}`, which leaves this file alone once you change it: {} -->"


def stamped(body: str, command: str) -> str:
    return f"{body}\n{_STAMP.format(command, _digest(body))}\n"


def is_untouched(text: str) -> bool:
    """However an editor or git has since saved its spaces and line endings."""
    stamp = re.search(_STAMP.format("[^`]*", "([0-9a-f]+)"), text)
    return stamp is not None and stamp[1] == _digest(text.replace(stamp[0], ""))


def _digest(text: str) -> str:
    return sha256(" ".join(text.split()).encode()).hexdigest()[:12]
