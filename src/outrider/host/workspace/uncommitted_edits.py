"""Bringing the user's uncommitted edits into a checkout of the same commit, byte for byte."""

import contextlib
import os
import shutil

from outrider.host.files import make_folders
from outrider.host.git.command import Git
from outrider.host.workspace.inventory import dependency_folders


def bring(origin: str, path: str) -> None:
    """Copy the modified and untracked files of `origin` to `path`, and remove those that the user deleted."""
    statuses = _statuses(origin, path)
    names = [*statuses, *_hidden_from_status(origin)]
    # All removals come first, since a file may have become a folder, or a folder a file.
    for name in names:
        _remove(path, name)
    for name in names:
        _copy(origin, path, name)
    _track_if_ignored(path, [name for name, status in statuses.items() if status.startswith("A")])


def _statuses(origin: str, path: str) -> dict[str, str]:
    """Git's two status letters for each file. Dependencies that git does not ignore are brought later."""
    options = ("--porcelain", "-z", "--no-renames", "--untracked-files=all", "--ignore-submodules=all")
    lines = os.fsdecode(Git(origin).run("status", *options)).split("\0")[:-1]
    untracked = [line[3:] for line in lines if line.startswith("??")]
    installed = tuple(
        f"{folder}/"
        for folder in dependency_folders(origin, untracked)
        if not os.path.lexists(os.path.join(path, folder))
    )
    return {line[3:]: line[:2] for line in lines if not line[3:].startswith(installed)}


def _hidden_from_status(origin: str) -> list[str]:
    """The files on disk that are marked assume-unchanged or skip-worktree."""
    lines = os.fsdecode(Git(origin).run("ls-files", "-v", "-z")).split("\0")[:-1]
    marked = (line[2:] for line in lines if line[0] == "S" or line[0].islower())
    return [name for name in marked if os.path.lexists(os.path.join(origin, name))]


def _is_file_of(top: str, name: str) -> bool:
    """Whether `name` is a file or a link there, and is not reached through a link."""
    path = os.path.join(top, name)
    parent = os.path.dirname(path)
    return (os.path.islink(path) or os.path.isfile(path)) and os.path.realpath(parent) == parent


def _remove(path: str, name: str) -> None:
    if _is_file_of(path, name):
        os.unlink(os.path.join(path, name))
        with contextlib.suppress(OSError):  # The folder still holds something.
            os.removedirs(os.path.dirname(os.path.join(path, name)))


def _copy(origin: str, path: str, name: str) -> None:
    source = os.path.join(origin, name)
    target = os.path.join(path, name)
    if not _is_file_of(origin, name) or os.path.lexists(target):
        return
    make_folders(os.path.dirname(target))
    # The user may have deleted it since, and what they cannot read is no part of their work.
    with contextlib.suppress(FileNotFoundError, PermissionError):
        shutil.copy(source, target, follow_symlinks=False)


def _track_if_ignored(path: str, added: list[str]) -> None:
    """A file that the user added with `git add --force` stays tracked."""
    if not added:
        return
    git = Git(path)
    asked = b"".join(os.fsencode(f"./{name}") + b"\0" for name in added)
    if ignored := git.attempt("check-ignore", "-z", "--stdin", stdin=asked).stdout:
        git.run("update-index", "--add", "--remove", "-z", "--stdin", stdin=ignored)
