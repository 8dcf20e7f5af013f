"""Takes away the refs by which 0.2.0 held baselines. `git push --mirror` would publish what they lead to."""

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
    from outrider.pair.baselines import Repository, stored_baseline

    folder = os.path.join(project, CHANNELS)
    channels = [Channel(f"{folder}/{name}") for name in os.listdir(folder)] if os.path.isdir(folder) else []
    with contextlib.suppress(PairError, RepositoryError):  # Messages still flow where git cannot be used.
        repository = Repository(project)
        if refs := repository.git.run("for-each-ref", "--format=delete %(refname)", _REFS):
            repository.git.run("update-ref", "--stdin", stdin=refs)
        for channel in filter(needs_upgrade, channels):
            objects = repository.objects(channel)
            for tree in filter(str.isalnum, (stored_baseline(channel, role) for role in ROLES)):
                objects.keep(tree)
