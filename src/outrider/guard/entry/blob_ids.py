"""Versions of a file, named as git names them."""

from __future__ import annotations

import os
import stat

from outrider.guard.entry import disk

try:
    from _sha1 import sha1  # type: ignore[import-not-found]  # hashlib would add a twentieth to a hook's time.
except ImportError:
    from hashlib import sha1

ABSENT = "absent"
_MOST_BYTES = 8 << 20


class Loss:
    """A version of a file that a call would discard. `ids_in_git` are the versions of it that git has."""

    def __init__(self, path: str, ids: set[str], ids_in_git: set[str]) -> None:
        self.path = path
        self.ids = ids
        self.ids_in_git = ids_in_git


def ids_of(content: bytes) -> set[str]:
    """Return git's id for the content as it is, and with plain line ends, since git and editors convert those."""
    forms = {content, content.replace(b"\r\n", b"\n")} if b"\r" in content else [content]
    return set(map(blob_id, forms))


def blob_id(content: bytes) -> str:
    return str(sha1(b"blob %d\0%b" % (len(content), content), usedforsecurity=False).hexdigest())


def content_of(path: str, most_bytes: int = _MOST_BYTES) -> bytes | None:
    """Return what a plain file holds. None for a larger one, for anything else, and for one that cannot be read."""
    try:
        path = disk.locate(path)
        found = os.stat(path)
        # Opening a named pipe would hang.
        if not stat.S_ISREG(found.st_mode) or found.st_size > most_bytes:
            return None
        with open(path, "rb") as file:
            return file.read(most_bytes)
    except (OSError, ValueError):
        return None


def ids_on_disk(path: str) -> set[str]:
    """Return the ids of the version at `path`. The set is empty if that cannot be known."""
    try:
        located = disk.locate(path, follow_link=False)
        is_link = stat.S_ISLNK(os.lstat(located).st_mode)
        content = os.fsencode(os.readlink(located)) if is_link else content_of(path)
    except FileNotFoundError:
        return {ABSENT}
    except (OSError, ValueError):
        return set()
    return set() if content is None else ids_of(content)
