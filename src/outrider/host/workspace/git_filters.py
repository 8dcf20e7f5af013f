"""Git filters that keep state outside the commits: git-crypt's keys, and the large files of LFS."""

import os
import shutil
from typing import NamedTuple

from outrider.host.git.command import NO_USER_SETTINGS, Git

_KEYS = "git-crypt"
# A large file that cannot be had stays a pointer, as it is in the user's checkout.
_CHECKOUT = ("checkout.workers=0", "submodule.recurse=false", "lfs.skipdownloaderrors=true")


class _GitFolders(NamedTuple):
    own: str  # That of one work tree.
    shared: str  # That of all the work trees of its repository.


def checking_out(origin: str, path: str) -> Git:
    """Give the repository at `path` the filters of `origin`, and return a git that writes files through them."""
    own, shared = _git_folders(path)
    theirs, theirs_shared = _git_folders(origin)
    # git-crypt looks in each worktree's own git folder.
    keys = os.path.join(theirs, _KEYS)
    if os.path.isdir(keys):
        shutil.copytree(keys, os.path.join(own, _KEYS), dirs_exist_ok=True)
    if shared == theirs_shared:
        return Git(path, settings=_CHECKOUT)
    copy_settings(origin, path, with_users=False)
    storage = os.path.join(theirs_shared, Git(origin).ask("config", "lfs.storage") or "lfs")
    return Git(path, settings=(*_CHECKOUT, f"lfs.storage={storage}"))


def copy_settings(origin: str, path: str, *, with_users: bool) -> None:
    """Give the repository at `path` the filter settings of `origin`, and `with_users`, the user's global ones."""
    scope = () if with_users else ("--local",)
    settings = Git(origin).ask("config", *scope, "-z", "--get-regexp", r"^filter\.") or ""
    for setting in settings.split("\0")[:-1]:
        name, _, value = setting.partition("\n")
        Git(path).run("config", "--local", name, value or "true")


def apply_to_clone(origin: str, path: str) -> None:
    """Write the filtered files of a clone again, which was checked out without the user's filters."""
    if path == origin or _git_folders(path).shared == _git_folders(origin).shared:
        return
    plain = Git(path)
    filtered = plain.run("ls-files", "-z", "--", ".", ":(exclude,attr:!filter)", ":(exclude,attr:-filter)")
    if not filtered:
        return
    # Seen through a filter of the user's, a file that was written without it would look edited.
    edited = Git(path, variables=NO_USER_SETTINGS).run("diff-files", "-z", "--name-only").split(b"\0")
    names = sorted(set(filtered.split(b"\0")[:-1]) - set(edited))
    git = checking_out(origin, path)
    for name in names:
        os.unlink(os.path.join(os.fsencode(path), name))
    git.run("checkout-index", "--index", "-z", "--stdin", stdin=b"".join(name + b"\0" for name in names))


def _git_folders(top: str) -> _GitFolders:
    output = os.fsdecode(Git(top).run("rev-parse", "--git-dir", "--git-common-dir"))
    own, shared = (os.path.realpath(os.path.join(top, line)) for line in output.splitlines())
    return _GitFolders(own, shared)
