"""Lets git read and write a content store, and makes the store independent of the repository.

A snapshot's tree is mostly made of the repository's own objects. Git never rewrites the files that hold them,
so the store pins those files with hard links, which cost no space. After that neither `git gc` nor a move of
the repository can take an object away. Where links cannot be made, the tree's objects are copied.
"""

import contextlib
import os
import subprocess
from collections.abc import Collection, Iterable
from typing import IO

from outrider.core import limits
from outrider.core.errors import RepositoryError
from outrider.host import files
from outrider.host.content_store.store import ContentStore
from outrider.host.git.alternates import with_alternates
from outrider.host.git.command import NO_USER_SETTINGS, Git

# Git streams a larger file, and compares it as a binary one.
_SETTINGS = (f"core.bigFileThreshold={limits.MERGED_FILE_BYTES}",)
_LISTING_OPTIONS = ("--objects", "--no-object-names", "--ignore-missing", "--missing=allow-any", "--stdin")
_LINK_ATTEMPTS = 3


class StoreObjects:
    """The git objects of a content store. `alternates` are further object folders that git may read."""

    def __init__(self, store: ContentStore, alternates: Iterable[str] = ()) -> None:
        self._store = store
        self._alternates = [alternate for alternate in alternates if alternate]
        self.pinned = f"{store.folder}/pinned"
        # This file names the last tree that was copied, so the store has all of that tree.
        self.last_copied_path = f"{store.folder}/copied"

    @property
    def variables(self) -> dict[str, str]:
        """The variables that make a git command in a work tree write its objects to the store."""
        return self._variables([self.pinned, *self._alternates])

    def git(self, alternates: Iterable[str] | None = None) -> Git:
        """Return a git that runs in the store, where no setting of the user's can alter a diff."""
        variables = self.variables if alternates is None else self._variables(alternates)
        variables |= NO_USER_SETTINGS | {"GIT_DIR": self._store.folder}
        return Git(self._store.folder, variables=variables, settings=_SETTINGS)

    def make_self_contained(self, tree: str) -> None:
        """Make sure that the store alone holds all of `tree`, by linking the alternates' files or else by copying."""
        if all(map(self._pin, with_alternates(self._alternates))):
            return
        last_copied = (files.read_if_there(self.last_copied_path) or b"").decode()
        if last_copied != tree:
            revisions = [tree, f"^{last_copied}"] if last_copied else [tree]
            self.copy_missing(self.reachable(revisions), having=self.pinned)
            self._store.publish(self.last_copied_path, tree.encode())

    def reachable(self, trees: Iterable[str]) -> set[str]:
        """Return the ids of these trees and of all that is in them."""
        return set(self.git().run("rev-list", *_LISTING_OPTIONS, stdin=_lines(trees)).decode().split())

    def copy_missing(self, ids: Collection[str], having: str) -> str:
        """Pack the objects that are neither the store's own nor in the folder `having`.

        Returns the pack's name, or an empty string if nothing was missing.
        """
        answers = self.git([having]).run("cat-file", "--batch-check=", "--buffer", stdin=_lines(ids))
        missing = [line.split()[0] for line in answers.decode().splitlines() if line]
        if not missing:
            return ""
        os.makedirs(f"{self.pinned}/pack", exist_ok=True)
        options = ("-q", "--window=0", "--missing=allow-any", f"{self.pinned}/pack/pack")
        return "pack-" + self.git().run("pack-objects", *options, stdin=_lines(missing)).decode().strip()

    def unpack(self, ids: Iterable[str], folder: str) -> None:
        """Write each content to a file in `folder` that is named by its id, unless that is there already."""
        packed = []
        for id in set(ids):
            if os.path.exists(f"{folder}/{id}"):
                continue
            if self._store.has(id):
                with open(f"{folder}/{id}", "wb") as target:
                    self._store.copy_to(id, target)
            else:
                packed.append(id)
        if packed:
            self._unpack_with_git(packed, folder)

    def _unpack_with_git(self, ids: list[str], folder: str) -> None:
        git = self.git()
        with open(self._store.scratch(), "w+b") as id_list:
            os.unlink(id_list.name)
            id_list.write(_lines(ids))
            id_list.seek(0)
            with git.started(
                "cat-file", "--batch=%(objectsize)", stdin=id_list, stderr=subprocess.DEVNULL
            ) as child:
                assert child.stdout
                for id in ids:
                    self._write_next_content(child.stdout, id, f"{folder}/{id}")
                child.wait()

    def _write_next_content(self, batch: IO[bytes], id: str, path: str) -> None:
        """Write the next content of `git cat-file --batch`: a line with its size, its bytes, and a line break."""
        size = batch.readline().strip()
        if size.isdigit():
            with open(path, "wb") as target:
                for start in range(0, int(size), limits.MIB):
                    target.write(batch.read(min(limits.MIB, int(size) - start)))
        if not size.isdigit() or batch.read(1) != b"\n":
            raise RepositoryError(
                f"The content {id} is in neither the repository nor {self._store.folder}.",
                f"In a partial clone, fetch it with `git cat-file -e {id}`, and try again.",
            )

    def _pin(self, alternate: str) -> bool:
        """Link the files of an object folder into the store. Returns False if that fails, as across file systems."""
        for _ in range(_LINK_ATTEMPTS):
            try:
                for name in os.listdir(alternate):
                    # Loose objects are in folders named by the first two digits of their ids.
                    if len(name) == 2 or name == "pack":
                        _link_new(f"{alternate}/{name}", f"{self.pinned}/{name}")
            except FileNotFoundError:
                continue  # Git is repacking.
            except OSError:
                return False
            return True
        return False

    def _variables(self, alternates: Iterable[str]) -> dict[str, str]:
        present = filter(os.path.isdir, dict.fromkeys(alternates))
        return {
            "GIT_OBJECT_DIRECTORY": self._store.objects,
            "GIT_ALTERNATE_OBJECT_DIRECTORIES": ":".join(map(_quoted, present)),
        }


def _link_new(source: str, target: str) -> None:
    """Link each of git's object files in `source` that `target` does not have yet."""
    try:
        linked = set(os.listdir(target))
    except FileNotFoundError:
        os.makedirs(target, exist_ok=True)
        linked = set()
    # In reverse order, so that a pack comes before its index, by which git finds it.
    for name in sorted(set(os.listdir(source)) - linked, reverse=True):
        is_loose = name.isalnum() and not source.endswith("/pack")
        if is_loose or (name.endswith((".pack", ".idx")) and not name.startswith(".")):
            with contextlib.suppress(FileExistsError):
                os.link(f"{source}/{name}", f"{target}/{name}")


def _lines(words: Iterable[str]) -> bytes:
    return "".join(f"{word}\n" for word in words).encode()


def _quoted(folder: str) -> str:
    """Quote a folder for a list of alternates, where a bare colon would end it."""
    return '"' + folder.replace("\\", "\\\\").replace('"', '\\"') + '"'
