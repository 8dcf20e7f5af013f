"""Whether git has a file's very bytes, found without starting git."""

from __future__ import annotations

import mmap
import os

from outrider.core import limits
from outrider.guard.entry.versions import blob_id, content_of
from outrider.host.files import read_if_there

MOST_BYTES = 32 * limits.MIB


def is_in_index(top: str, path: str) -> bool:
    """Every format of the index holds each file's id as its raw bytes. When in doubt, the answer is no."""
    folder = f"{top}/.git"
    try:
        content = os.readlink(os.fsencode(path)) if os.path.islink(path) else content_of(path, MOST_BYTES)
        if content is None:
            return False
        if os.path.isfile(folder):  # A worktree or a submodule, which names its own folder.
            named = os.fsdecode(read_if_there(folder) or b"").removeprefix("gitdir: ").rstrip("\r\n")
            folder = os.path.join(top, named)
        with open(f"{folder}/index", "rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as index:
            return index.find(bytes.fromhex(blob_id(content))) >= 0
    except (OSError, ValueError):
        return False
