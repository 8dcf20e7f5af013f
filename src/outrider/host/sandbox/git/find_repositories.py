"""Finds the repositories in a workspace."""

import os

from outrider.host.sandbox.git.view import View

# Large, and made by installers.
_DEPENDENCIES = frozenset(("node_modules", ".venv", "venv", ".tox", ".nox", "site-packages", "__pycache__"))
_LINKS_WITHOUT_SUBFOLDERS = 2


def git_entries(view: View, *, everywhere: bool = False, changed_since_ns: int = 0) -> list[str]:
    """Return the path of each `.git`, and of each bare repository, the outer ones first.

    Folders of dependencies are searched only with `everywhere`.
    With `changed_since_ns`, a `.git` file that is older than that may be left out.
    """
    found = []
    waiting = list(view.roots)
    closed = set(view.closed)
    for folder in waiting:
        if folder in closed:
            continue
        try:
            status = os.lstat(folder)
            # Most files are in folders without subfolders, and those need not be listed.
            if status.st_nlink != _LINKS_WITHOUT_SUBFOLDERS:
                waiting += _subfolders(folder, everywhere)
            elif status.st_ctime_ns < changed_since_ns:
                continue
        except OSError:
            pass  # A folder that cannot be listed can still hold a `.git`.
        if _exists(f"{folder}/.git"):
            found.append(f"{folder}/.git")
        if _is_git_folder(folder):
            found.append(folder)
    return found


def _subfolders(folder: str, everywhere: bool) -> list[str]:
    with os.scandir(folder) as entries:
        folders = [entry for entry in entries if entry.is_dir(follow_symlinks=False) and entry.name != ".git"]
    return [entry.path for entry in folders if everywhere or entry.name not in _DEPENDENCIES]


def _is_git_folder(folder: str) -> bool:
    if not _exists(f"{folder}/HEAD"):
        return False
    return _exists(f"{folder}/commondir") or (_exists(f"{folder}/objects") and _exists(f"{folder}/refs"))


def _exists(path: str) -> bool:
    """As `os.path.lexists`, in half the time."""
    return os.access(path, os.F_OK, follow_symlinks=False)
