"""The PATH on which Outrider looks for the programs that it runs itself, such as git.

A sandboxed agent can write its project's `.venv/bin`. A `git` that it put there would run outside the sandbox.
"""

import os
from functools import lru_cache

# Homebrew is a git checkout, and so are tools in hidden folders, such as ~/.pyenv.
_PACKAGE_MANAGERS = ("/opt/homebrew", "/usr/local")


def with_projects_last(env: dict[str, str]) -> dict[str, str]:
    """Move the folders of projects to the end of PATH, where they serve only for programs that no other has."""
    if "PATH" not in env:
        return env
    return env | {"PATH": _reordered(env["PATH"], env.get("HOME", "").rstrip("/"))}


def without_projects(search_path: str, user_home: str) -> str:
    folders = search_path.split(os.pathsep)
    return os.pathsep.join(folder for folder in folders if not _is_a_projects(folder, user_home.rstrip("/")))


@lru_cache(maxsize=32)
def _reordered(search_path: str, user_home: str) -> str:
    folders = search_path.split(os.pathsep)
    return os.pathsep.join(sorted(folders, key=lambda folder: _is_a_projects(folder, user_home)))


def _is_a_projects(folder: str, user_home: str) -> bool:
    if not os.path.isabs(folder) or "/node_modules/" in folder:
        return True
    if os.path.exists(os.path.join(folder, os.pardir, "pyvenv.cfg")):
        return True
    above = os.path.normpath(folder)
    while above not in (os.path.dirname(above), user_home, *_PACKAGE_MANAGERS):
        if os.path.exists(os.path.join(above, ".git")) and not os.path.basename(above).startswith("."):
            return True
        above = os.path.dirname(above)
    return False
