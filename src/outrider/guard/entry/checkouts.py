"""Finds the git checkout that holds a path, read from git's own files without starting git."""

from __future__ import annotations

import os

from outrider.host.git.pointers import named_in, real_folder


class Checkout:
    """`top` is its folder. `history` is the `.git` folder, which all the worktrees of a repository share."""

    def __init__(self, top: str, history: str) -> None:
        self.top = top
        self.history = history

    @property
    def repository(self) -> str:
        """The repository's main checkout, or its `history` if that lies elsewhere, as a bare one's does."""
        return self.history.removesuffix("/.git")


def checkout_of(path: str) -> Checkout | None:
    """Return the innermost checkout that is or holds `path`, which is absolute and has its symlinks followed."""
    top = path
    while not os.path.exists(os.path.join(top, ".git")):
        if top == os.path.dirname(top):
            return None
        top = os.path.dirname(top)
    marker = os.path.join(top, ".git")
    if os.path.isdir(marker):
        return Checkout(top, marker)
    own_folder = real_folder(marker)
    # A worktree counts only if the repository names it too. A copy of one, or a submodule, stands alone.
    if own_folder and named_in(f"{own_folder}/gitdir") == marker:
        return Checkout(top, named_in(f"{own_folder}/commondir") or marker)
    return Checkout(top, marker)


def repository_of(workspace: str) -> str:
    """Return one name for a repository and all its worktrees. A workspace outside git is named by itself."""
    checkout = checkout_of(os.path.realpath(workspace)) if workspace else None
    # A home folder that is kept in git does not make one project of all that is in it.
    if checkout is None or checkout.top == os.path.realpath(os.path.expanduser("~")):
        return workspace
    return checkout.repository
