"""Finds and clears what sandboxes leave behind: package caches, and empty folders in a workspace. It blocks."""

import os
from collections.abc import Iterable

from outrider.host.paths import Home
from outrider.host.sandbox import slots
from outrider.host.sandbox.build import empty_workspace, shared_folder
from outrider.host.sandbox.policy import OFF, Policy


def unused_caches(home: Home, repos_in_use: Iterable[str]) -> list[str]:
    """List the folders of caches that belong to none of these repositories, and in which no sandbox runs."""
    parent = os.path.dirname(shared_folder(home, ""))
    if not os.path.isdir(parent):
        return []
    in_use = {caches_of(home, repo) for repo in (*repos_in_use, empty_workspace(home))}
    folders = (os.path.join(parent, name) for name in os.listdir(parent))
    return [folder for folder in folders if folder not in in_use and not slots.busy_in(folder)]


def caches_of(home: Home, repo: str) -> str:
    return shared_folder(home, os.path.realpath(repo))


def remove_placeholders(caches: str) -> None:
    """Take out of their workspaces the empty folders that a killed sandbox of that repository has left."""
    if os.path.isdir(caches):
        slots.Slot(Policy(OFF, shared=os.path.realpath(caches))).release()
