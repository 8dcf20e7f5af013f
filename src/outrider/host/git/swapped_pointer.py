"""macOS has no mounts, so there a sandboxed worktree's `.git` file points to a private git folder for a while.

Our own gits must not follow it. The real folder is named in a file beside the private one.
"""

import os
import sys

from outrider.host.files import read_if_there

IS_NEEDED = sys.platform == "darwin"
PRIVATE_NAME = "inside.git"
REAL_NAME = "real"

_MOST_BYTES = 8192


def named_in(pointer: str) -> str:
    """Return the path in a `.git` or `commondir` file, made absolute. It is empty if that is no such file."""
    if not os.path.isfile(pointer):
        return ""
    text = os.fsdecode(read_if_there(pointer, _MOST_BYTES) or b"").partition("\0")[0]
    named = text.removeprefix("gitdir: ").rstrip("\r\n")
    return os.path.realpath(os.path.join(os.path.dirname(pointer), named))


def top_above(folder: str) -> str:
    """Return the nearest folder that has a `.git`, from `folder` upwards, or nothing."""
    top = os.path.realpath(folder)
    while not os.path.lexists(os.path.join(top, ".git")):
        if top == os.path.dirname(top):
            return ""
        top = os.path.dirname(top)
    return top


def real_location(folder: str) -> dict[str, str]:
    """Return the variables that lead a git in `folder` to the real repository, if its pointer is swapped."""
    top = top_above(folder) if IS_NEEDED else ""
    if not top:
        return {}
    holder, name = os.path.split(named_in(f"{top}/.git"))
    if name != PRIVATE_NAME:
        return {}
    return {"GIT_DIR": named_in(f"{holder}/{REAL_NAME}"), "GIT_WORK_TREE": top}
