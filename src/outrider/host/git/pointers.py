"""Reads the `.git` files that point to a git folder, without starting git.

macOS has no mounts, so there a sandboxed worktree's pointer is swapped for one to a private git folder.
Our own gits must not follow it. The real folder is named in a file beside the private one.
"""

import os
import sys

from outrider.core import limits

MUST_SWAP = sys.platform == "darwin"
PRIVATE_NAME = "inside.git"
REAL_NAME = "real"


def named_in(pointer: str) -> str:
    """Return the path in one of git's one-line files, such as `.git`, made absolute; or nothing."""
    if not os.path.isfile(pointer):
        return ""
    try:
        with open(pointer, "rb") as file:
            line = os.fsdecode(file.readline(limits.PATH_CHARS))
        named = line.removeprefix("gitdir: ").rstrip("\r\n")
        return os.path.realpath(os.path.join(os.path.dirname(pointer), named))
    except (OSError, ValueError):
        return ""


def top_above(folder: str) -> str:
    """Return the nearest folder that has a `.git`, from `folder` upwards, or nothing."""
    top = os.path.realpath(folder)
    while not os.path.lexists(os.path.join(top, ".git")):
        if top == os.path.dirname(top):
            return ""
        top = os.path.dirname(top)
    return top


def real_folder(pointer: str) -> str:
    """As `named_in`, but for a swapped `.git` file it is the folder that the file named before."""
    named = named_in(pointer)
    holder, name = os.path.split(named)
    return named_in(f"{holder}/{REAL_NAME}") if MUST_SWAP and name == PRIVATE_NAME else named


def real_location(folder: str) -> dict[str, str]:
    """Return the variables that lead a git in `folder` to the real repository, if its pointer is swapped."""
    top = top_above(folder) if MUST_SWAP else ""
    if not top:
        return {}
    real = real_folder(f"{top}/.git")
    return {} if real == named_in(f"{top}/.git") else {"GIT_DIR": real, "GIT_WORK_TREE": top}
