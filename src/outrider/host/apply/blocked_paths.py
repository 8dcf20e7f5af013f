"""Checks whether a new file can be made at a path in a work tree."""

import os
import stat


def is_unsafe_path(path: str) -> bool:
    """Whether a path could lead out of the work tree or into `.git`. Only a crafted branch has such a path."""
    return any(part.lower() in ("", ".", "..", ".git") for part in path.split("/"))


def find_obstacle(top: str, path: str, deleted: set[str]) -> str | None:
    """Return the path that stands where a new file must go, unless it is about to be deleted too."""
    if is_unsafe_path(path):
        return ".git"
    parts = path.split("/")
    for depth in range(1, len(parts) + 1):
        prefix = "/".join(parts[:depth])
        full_path = os.path.join(top, prefix)
        if prefix in deleted or not os.path.lexists(full_path):
            return None
        if not stat.S_ISDIR(os.lstat(full_path).st_mode):
            # On a disk that ignores letter case, a file that is renamed in case only seems to be there twice.
            return None if prefix.casefold() in map(str.casefold, deleted) else prefix
    for folder, folders, files in os.walk(full_path):
        links = [name for name in folders if os.path.islink(f"{folder}/{name}")]
        for name in (*files, *links):
            inside = os.path.relpath(f"{folder}/{name}", top)
            if inside not in deleted:
                return inside
    return None
