"""Whether a new file can be made at a path in a work tree."""

import os
import stat


def is_crafted(path: str) -> bool:
    """Only a crafted branch has such a path."""
    return any(part.lower() in ("", ".", "..", ".git") for part in path.split("/"))


def in_the_way(top: str, path: str, deleted: set[str]) -> str | None:
    """What stands where a new file must go, and is not itself about to be deleted."""
    if is_crafted(path):
        return ".git"
    parts = path.split("/")
    for depth in range(1, len(parts) + 1):
        here = "/".join(parts[:depth])
        full = os.path.join(top, here)
        if here in deleted or not os.path.lexists(full):
            return None
        if not stat.S_ISDIR(os.lstat(full).st_mode):
            # On a disk that ignores letter case, a file that is renamed in case only seems to be there twice.
            return None if here.casefold() in map(str.casefold, deleted) else here
    for folder, folders, files in os.walk(full):
        for name in (*files, *(name for name in folders if os.path.islink(f"{folder}/{name}"))):
            if (inside := os.path.relpath(f"{folder}/{name}", top)) not in deleted:
                return inside
    return None
