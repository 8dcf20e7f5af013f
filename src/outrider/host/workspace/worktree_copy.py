"""The ignored files that the setting `worktree_copy` names."""

import glob
import os
import shutil
from collections import defaultdict

from outrider.host.files import make_folders
from outrider.host.git.command import Git
from outrider.host.workspace.redirect import symlinks
from outrider.host.workspace.redirect.path_map import Redirects


def bring(origin: str, path: str, patterns: list[str], redirects: Redirects) -> None:
    """Copy only what git ignores, and only from inside the repository, which may have chosen the patterns."""
    for name in _ignored(origin, _matches(origin, patterns)):
        source = os.path.join(origin, name)
        target = os.path.join(path, name)
        if os.path.lexists(target) or not _is_plain_path(path, name):
            continue
        make_folders(os.path.dirname(target))
        if os.path.islink(source):
            _copy_link(source, target, redirects)
        elif os.path.isdir(source):
            shutil.copytree(source, target, symlinks=True)
            symlinks.redirect_all(source, target, redirects)
        else:
            shutil.copy2(source, target)


def _matches(origin: str, patterns: list[str]) -> list[str]:
    found = {
        name
        for pattern in patterns
        for name in glob.glob(pattern, root_dir=origin, recursive=True, include_hidden=True)
    }
    return sorted(os.path.normpath(name) for name in found if _is_plain_path(origin, name))


def _is_plain_path(top: str, name: str) -> bool:
    """Whether `name` stays inside `top`, outside `.git`, and passes through no link."""
    if os.path.isabs(name) or {"..", ".git"} & set(name.split("/")):
        return False
    parent = os.path.normpath(os.path.join(top, name, ".."))
    return os.path.realpath(parent) == parent


def _ignored(origin: str, names: list[str]) -> list[str]:
    """Git answers for a path in a submodule only when it is asked there."""
    by_repository = defaultdict(list)
    for name in names:
        by_repository[_repository_of(origin, name)].append(name)
    found = []
    for folder, inside in by_repository.items():
        asked = b"".join(os.fsencode(f"./{os.path.relpath(name, folder)}") + b"\0" for name in inside)
        answer = (
            Git(os.path.join(origin, folder)).attempt("check-ignore", "-z", "--stdin", stdin=asked).stdout
        )
        found += [
            os.path.normpath(os.path.join(folder, name)) for name in os.fsdecode(answer).split("\0")[:-1]
        ]
    return found


def _repository_of(origin: str, name: str) -> str:
    """The deepest submodule that holds `name`, or else the top. A submodule's `.git` is a file."""
    folder = os.path.dirname(name)
    while folder and not os.path.isfile(os.path.join(origin, folder, ".git")):
        folder = os.path.dirname(folder)
    return folder or "."


def _copy_link(source: str, target: str, redirects: Redirects) -> None:
    """A link to a file of the user's that the workspace lacks becomes a copy of that file."""
    real = os.path.realpath(source)
    own = redirects.path(real)
    if own != real and os.path.isfile(real) and not os.path.exists(own):
        shutil.copy2(real, target)
    else:
        os.symlink(own, target)
