"""Whether git has a file's very bytes, found without starting git."""

from __future__ import annotations

import mmap
import os

from outrider.core import limits
from outrider.guard.entry.agents_git import agents_git_folder
from outrider.guard.entry.blob_ids import blob_id, content_of
from outrider.host.git.pointers import named_in

MOST_BYTES = 32 * limits.MIB
_SHORTENS_NAMES = (4).to_bytes(4, "big")  # Version 4 of the index does.


def is_in_index(top: str, path: str) -> bool:
    """Whether the index has these bytes under this name. When in doubt, the answer is no."""
    try:
        content = os.readlink(os.fsencode(path)) if os.path.islink(path) else content_of(path, MOST_BYTES)
        if content is None:
            return False
        # The `.git` of a worktree or a submodule is a file that names its own folder.
        folder = agents_git_folder(top) or named_in(f"{top}/.git") or f"{top}/.git"
        with open(f"{folder}/index", "rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as index:
            return _has_entry(index, bytes.fromhex(blob_id(content)), os.fsencode(path[len(top) + 1 :]))
    except (OSError, ValueError):
        return False


def _has_entry(index: mmap.mmap, id: bytes, name: bytes) -> bool:
    """Search the index. An entry ends with its id, two bytes of flags that are the name's length, and the name."""
    head = id + len(name).to_bytes(2, "big")
    if index[4:8] != _SHORTENS_NAMES:
        return index.find(head + name + b"\0") >= 0
    at = index.find(head)
    while at >= 0:
        ending = at + len(head) + 1  # After a count, it has only what differs from the name before.
        if name.endswith(index[ending : index.find(b"\0", ending)]):
            return True
        at = index.find(head, ending)
    return False
