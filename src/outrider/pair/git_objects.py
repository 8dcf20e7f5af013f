"""A channel's own copy of the git objects that its baselines add to the repository.

The protocol puts each baseline in the repository's object store. No ref leads to it there, so no push can
publish the untracked files in it, and `git gc` may prune it. This copy is read when that has happened.
"""

from __future__ import annotations

import os

from outrider.host.files import read_if_there
from outrider.host.git.command import Git
from outrider.pair.channel import Channel, overwrite

_SUBMODULE_MODE = b"160000"


class ObjectCopy:
    """The copy in one channel. `shared` is the object folder of the repository at `top`."""

    def __init__(self, channel: Channel, top: str, shared: str) -> None:
        self._top = top
        self._shared = shared
        self._folder = os.path.dirname(os.path.dirname(channel.own_file("objects/pack/pack")))
        self._latest_file = channel.own_file("objects/latest")  # It names the tree that was kept last.
        # Git that is given these also finds the objects in this copy.
        self.variables = _borrowing(self._folder)

    def keep(self, tree: str) -> None:
        """Copy the objects of `tree`, less those of the tree that was kept before it, or else of HEAD."""
        latest = (read_if_there(self._latest_file) or b"").decode(errors="replace").strip()
        if latest == tree:
            return
        git = Git(self._top, variables={"GIT_OBJECT_DIRECTORY": self._folder, **_borrowing(self._shared)})
        added = _added(git, latest if latest.isalnum() else "HEAD", tree)
        if added is None:
            empty_tree = git.run("hash-object", "-t", "tree", os.devnull).decode().strip()
            added = _added(git, "HEAD", tree) or _added(git, empty_tree, tree) or []
        # Packing fails only if an object has been pruned already. `changes` then says that the baseline is lost.
        packing = ("pack-objects", "-q", "--window=0", "--compression=1", f"{self._folder}/pack/pack")
        ids = b"".join(id + b"\n" for id in added)
        if git.attempt(*packing, stdin=ids).returncode == 0:
            overwrite(self._latest_file, tree)


def _added(git: Git, base: str, tree: str) -> list[bytes] | None:
    """The ids of `tree` and of all in it that differs from `base`. None if either cannot be read."""
    done = git.attempt("diff-tree", "-r", "-t", "--raw", "--no-renames", "--diff-filter=d", base, tree, "--")
    if done.returncode:
        return None
    ids = [tree.encode()]
    for line in done.stdout.splitlines():
        _old_mode, new_mode, _old_id, new_id, *_ = line.split()
        if new_mode != _SUBMODULE_MODE:
            ids.append(new_id)
    return ids


def _borrowing(folder: str) -> dict[str, str]:
    """The variable that makes git look for objects in this folder too."""
    escaped = folder.replace("\\", "\\\\").replace('"', '\\"')
    return {"GIT_ALTERNATE_OBJECT_DIRECTORIES": f'"{escaped}"'}  # Quoted, since a colon would divide it.
