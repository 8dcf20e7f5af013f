"""Lets the guard ask git what a sandboxed agent's git would answer, without obeying anything that the agent wrote."""

import hashlib
import os

from outrider.host.git.pointers import top_above
from outrider.host.sandbox.git import safe_copy, view


def location(view_folder: str, directory: str) -> dict[str, str]:
    """Return the variables that give a git in `directory` the agent's HEAD, index and refs.

    `view_folder` is the one that `prepare` was given.
    """
    shown = view.load(view_folder)
    if shown is None:
        return {}
    top = top_above(directory)
    try:
        return {"GIT_DIR": _git_folder(shown, view_folder, top), "GIT_WORK_TREE": top or directory}
    except OSError:
        return {"GIT_DIR": os.devnull}  # Git then has no answer.


def _git_folder(shown: view.View, view_folder: str, top: str) -> str:
    if not top:
        return os.devnull
    for repository in shown.repositories:
        if repository.top == top:
            return safe_copy.of_private(repository).folder
    if f"{top}/.git" in shown.protected:
        return f"{top}/.git"
    # The agent may have made it.
    name = hashlib.sha256(os.fsencode(top)).hexdigest()
    return safe_copy.update(f"{top}/.git", f"{view_folder}/other/{name}").folder
