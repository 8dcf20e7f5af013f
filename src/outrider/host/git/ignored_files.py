"""Finds the files that git ignores in a work tree, now or when a run began. Everything here blocks."""

import os
from collections.abc import Callable, Iterable
from contextlib import suppress

from outrider.core.errors import StoreError
from outrider.host.files import read_if_there, write_whole
from outrider.host.git.command import Git
from outrider.host.rebuildable_files import is_rebuildable

_TIMEOUT_S = 60


class IgnoredFiles:
    """The ignored files of one work tree, less dependencies, build output and caches, which hold nobody's work."""

    def __init__(self, top: str, list_file: str, git_in: Callable[[str], Git] = Git) -> None:
        """List what is ignored now and save it in `list_file`, or read the list that an earlier daemon saved."""
        self._top = top
        self._git_in = git_in  # For a sandboxed run, whose agent may have made a repository.
        listed = read_if_there(list_file)
        if listed is None:
            listing = ("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
            listed = Git(top).attempt(*listing, timeout_s=_TIMEOUT_S).stdout
            with suppress(StoreError):
                if listed:
                    write_whole(list_file, listed)
        names = {os.path.join(top, name.rstrip("/")) for name in _names(listed)}
        # Git also lists a folder that no pattern names, if all that is in it is ignored.
        self._ignored = names - {folder for name in names for folder in self._folders_of(name)}

    def is_in_work_tree(self, path: str) -> bool:
        """Whether git could ignore that absolute path. This alone does not block."""
        return path.startswith(self._top + "/")

    def among(self, paths: Iterable[str]) -> set[str]:
        """Return those of these absolute paths that are ignored, or were earlier."""
        inside = set(filter(self.is_in_work_tree, paths))
        inside = {path for path in inside if not is_rebuildable(self._top, os.path.relpath(path, self._top))}
        by_repository: dict[str, list[str]] = {}
        for path in inside:
            if not self._is_known_as_ignored(path):
                by_repository.setdefault(self._repository_of(path), []).append(path)
        for repository, asked in by_repository.items():
            self._ignored.update(_ignored_now(self._git_in(repository), asked))
        return set(filter(self._is_known_as_ignored, inside))

    def _is_known_as_ignored(self, path: str) -> bool:
        return not self._ignored.isdisjoint((path, *self._folders_of(path)))

    def _folders_of(self, path: str) -> list[str]:
        """List the folders between a path and the top, the nearest first."""
        folders = []
        folder = os.path.dirname(path)
        while len(folder) > len(self._top):
            folders.append(folder)
            folder = os.path.dirname(folder)
        return folders

    def _repository_of(self, path: str) -> str:
        """Return the nearest repository above a path, since a submodule has ignore patterns of its own."""
        nested = (folder for folder in self._folders_of(path) if os.path.exists(f"{folder}/.git"))
        return next(nested, self._top)


def _ignored_now(git: Git, paths: list[str]) -> list[str]:
    path_list = b"\0".join(path.encode(errors="replace") for path in paths)
    done = git.attempt("check-ignore", "-z", "--stdin", stdin=path_list, timeout_s=_TIMEOUT_S)
    if done.returncode in (0, 1) or len(paths) == 1:
        return _names(done.stdout)
    # Git gives up at a path that leads through a link, so ask about each path alone.
    return [found for path in paths for found in _ignored_now(git, [path])]


def _names(listed: bytes) -> list[str]:
    return [os.fsdecode(name) for name in listed.split(b"\0") if name]
