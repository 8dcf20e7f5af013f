"""A channel's own copy of the git objects that its baselines add to the repository.

The protocol puts each baseline in the repository's object store. No ref leads to it there, so no push can
publish the untracked files in it, and `git gc` may prune it. This copy is read when that has happened.
"""

from __future__ import annotations

import os

from outrider.host.files import read_if_there
from outrider.host.git import Git
from outrider.pair.channel import Channel, overwrite

_SUBMODULE = b"160000"


class Objects:
    """`shared` is the object folder of the repository at `top`."""

    def __init__(self, channel: Channel, top: str, shared: str) -> None:
        self._top = top
        self._shared = shared
        self._folder = os.path.dirname(os.path.dirname(channel.own("objects/pack/pack")))
        self._latest = channel.own("objects/latest")
        # Git that is given these also finds the objects in this copy.
        self.variables = _borrowing(self._folder)

    def keep(self, tree: str) -> None:
        """Copy what `tree` has that the tree kept before it lacks, or else that HEAD lacks."""
        latest = (read_if_there(self._latest) or b"").decode(errors="replace").strip()
        if latest == tree:
            return
        git = Git(self._top, variables={"GIT_OBJECT_DIRECTORY": self._folder, **_borrowing(self._shared)})
        added = _added(git, latest if latest.isalnum() else "HEAD", tree)
        if added is None:
            empty = git.run("hash-object", "-t", "tree", os.devnull).decode().strip()
            added = _added(git, "HEAD", tree) or _added(git, empty, tree) or []
        # It fails only if an object has been pruned already, and `changes` then says that the baseline is lost.
        packing = ("pack-objects", "-q", "--window=0", "--compression=1", f"{self._folder}/pack/pack")
        if git.attempt(*packing, stdin=b"\n".join([*added, b""])).returncode == 0:
            overwrite(self._latest, tree)


def _added(git: Git, base: str, tree: str) -> list[bytes] | None:
    """The ids of `tree` and of all in it that differs from `base`. None if either cannot be read."""
    done = git.attempt("diff-tree", "-r", "-t", "--raw", "--no-renames", "--diff-filter=d", base, tree, "--")
    if done.returncode:
        return None
    rows = (line.split() for line in done.stdout.splitlines())
    return [tree.encode(), *(id for _, mode, _, id, *_ in rows if mode != _SUBMODULE)]


def _borrowing(folder: str) -> dict[str, str]:
    escaped = folder.replace("\\", "\\\\").replace('"', '\\"')
    return {"GIT_ALTERNATE_OBJECT_DIRECTORIES": f'"{escaped}"'}  # Quoted, since a colon would divide it.
