"""A workspace's submodules, cloned from those in the user's checkout, so with no network."""

import hashlib
import os
import shutil
import tempfile

from outrider.host.git import Git
from outrider.host.workspace import filters, uncommitted
from outrider.host.workspace.survey import SUBMODULE, index_of

FETCH = "git submodule update --init --recursive"


def bring(origin: str, path: str, scratch: str, *, as_they_stand: bool) -> tuple[list[str], bool]:
    """Fill each empty submodule that the user has checked out, and those inside it.

    With `as_they_stand` it gets the user's commit and edits, and otherwise the commit that `path` records.
    Returns the submodules that were filled, and whether one needs a commit that must be fetched.
    """
    filled, lacking = [], False
    for mode, recorded, name in index_of(path):
        source, target = os.path.join(origin, name), os.path.join(path, name)
        if mode != SUBMODULE or not _is_empty(target):
            continue
        if not os.path.exists(os.path.join(source, ".git")):
            is_new = not os.path.isdir(source)
            lacking |= is_new and not as_they_stand
            continue
        wanted = "HEAD" if as_they_stand else recorded
        commit = Git(source).ask("rev-parse", "--quiet", "--verify", f"{wanted}^{{commit}}")
        if commit is None:
            lacking = True
            continue
        draft = os.path.join(tempfile.mkdtemp(dir=scratch), "clone")
        _clone(source, draft, commit)
        if as_they_stand:
            uncommitted.bring(source, draft)
        inner, inner_lacking = bring(source, draft, scratch, as_they_stand=as_they_stand)
        os.rmdir(target)
        shutil.move(draft, target)
        filled += [name, *(f"{name}/{each}" for each in inner)]
        lacking |= inner_lacking
    return filled, lacking


def fingerprint(folder: str) -> str:
    """It changes when anyone commits in the repository at `folder`, or edits, adds or deletes a file."""
    git = Git(folder)
    changed = git.run("status", "--porcelain", "-z", "--no-renames", "-uall", "--ignore-submodules=all")
    digest = hashlib.sha256(changed + git.run("rev-list", "--no-walk", "--all", "--reflog", "HEAD"))
    for line in changed.split(b"\0")[:-1]:
        if os.path.lexists(file := os.path.join(os.fsencode(folder), line[3:])):
            found = os.lstat(file)
            digest.update(b"%d %d\n" % (found.st_mtime_ns, found.st_size))
    return digest.hexdigest()


def _is_empty(folder: str) -> bool:
    return os.path.isdir(folder) and not os.path.islink(folder) and not os.listdir(folder)


def _clone(source: str, target: str, commit: str) -> None:
    """The clone borrows the objects of `source`. Its remote is that of `source`, so no push reaches the user's."""
    Git(source).run("clone", "--quiet", "--shared", "--no-checkout", "--origin=origin", "--", source, target)
    if url := Git(source).ask("config", "remote.origin.url"):
        Git(target).run("config", "remote.origin.url", url)
    else:
        Git(target).run("remote", "remove", "origin")
    filters.checking_out(source, target).run("checkout", "--quiet", "--force", "--detach", commit)
