"""Deleting the refs by which 0.2.0 held baselines, since `git push --mirror` would publish those."""

from __future__ import annotations

import contextlib
import os

from outrider.core.errors import PairError, RepositoryError
from outrider.pair.channel import CHANNELS, ROLES, Channel

_REFS = "refs/outrider/pair/"


def needs_upgrade(channel: Channel) -> bool:
    """Whether Outrider has taken a baseline for it, and has no copy of that in the channel."""
    taken = any(os.path.exists(channel.file(f"outrider/{role}.baseline")) for role in ROLES)
    return taken and not os.path.exists(channel.file("outrider/objects"))


def upgrade(project: str) -> None:
    """Copy the baselines of the project's channels into those channels, and delete all the old refs."""
    from outrider.pair.baselines import WorkTree, stored_baseline

    folder = os.path.join(project, CHANNELS)
    names = os.listdir(folder) if os.path.isdir(folder) else []
    channels = [Channel(f"{folder}/{name}") for name in names]
    with contextlib.suppress(PairError, RepositoryError):  # Messages still flow where git cannot be used.
        repository = WorkTree(project)
        if deletions := repository.git.run("for-each-ref", "--format=delete %(refname)", _REFS):
            repository.git.run("update-ref", "--stdin", stdin=deletions)
        for channel in filter(needs_upgrade, channels):
            objects = repository.objects(channel)
            for role in ROLES:
                tree = stored_baseline(channel, role)
                if tree.isalnum():
                    objects.keep(tree)
