"""A last line that lets a later release tell a file that we wrote from one that the user has changed."""

import re
from hashlib import sha256

_FOOTER = "<!-- Written by `{}`, which leaves this file alone once you change it: {} -->"


def stamped(body: str, command: str) -> str:
    """Return `body` with a footer that holds its checksum and names the `command` that wrote it."""
    return f"{body}\n{_FOOTER.format(command, _digest(body))}\n"


def is_untouched(text: str) -> bool:
    """Whether a text still matches its footer. Changes to spaces and line endings do not count."""
    footer = re.search(_FOOTER.format("[^`]*", "([0-9a-f]+)"), text)
    return footer is not None and footer[1] == _digest(text.replace(footer[0], ""))


def _digest(text: str) -> str:
    return sha256(" ".join(text.split()).encode()).hexdigest()[:12]
