"""Lets the guard ask git what a sandboxed agent's git would answer, without obeying anything that the agent wrote."""

from __future__ import annotations

import os
from contextvars import ContextVar

TYPE_CHECKING = False
if TYPE_CHECKING:
    from outrider.host.git.command import Git

_folder: ContextVar[str] = ContextVar("sandbox_git_folder", default="")


def answer_for(folder: str) -> None:
    """Say whose calls this task or thread judges from now on: those of the sandbox with that folder, if any."""
    _folder.set(folder)


def agents_git(directory: str, settings: tuple[str, ...] = ()) -> Git:
    """Return a git for `directory` that has the agent's HEAD, index and refs."""
    from outrider.host.git.command import Git

    return Git(directory, variables=_location(directory), settings=settings)


def agents_git_folder(top: str) -> str | None:
    """Return a git folder that has the agent's index for that checkout, or None if the agent has no sandbox."""
    return _location(top).get("GIT_DIR")


def _location(directory: str) -> dict[str, str]:
    folder = _folder.get()
    if not folder:
        return {}
    from outrider.host.sandbox.git import safe_copy

    return safe_copy.location_for(folder, os.path.realpath(directory))
