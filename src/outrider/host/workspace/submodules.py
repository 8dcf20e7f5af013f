"""A workspace's submodules, cloned from those in the user's checkout, so with no network."""

import os
import shutil
import tempfile

from outrider.host.files import write_whole
from outrider.host.git.command import Git
from outrider.host.workspace import git_filters, uncommitted_edits
from outrider.host.workspace.inventory import submodules_of

FETCH = "git submodule update --init --recursive"


def bring(origin: str, path: str, scratch: str, *, as_they_stand: bool) -> bool:
    """Fill each empty submodule that the user has checked out, and those inside it.

    With `as_they_stand` it gets the user's commit and edits, and otherwise the commit that `path` records.
    Returns False if one needs a commit that the user lacks, and so must be fetched.
    """
    complete = True
    for name, recorded in submodules_of(path).items():
        source = os.path.join(origin, name)
        target = os.path.join(path, name)
        if not _is_empty(target):
            continue
        if not os.path.exists(os.path.join(source, ".git")):
            # One that the user left empty is not needed. One that they have never seen may be.
            complete &= as_they_stand or os.path.isdir(source)
            continue
        wanted = "HEAD" if as_they_stand else recorded
        commit = Git(source).ask("rev-parse", "--quiet", "--verify", f"{wanted}^{{commit}}")
        if commit is None:
            complete = False
            continue
        temporary = os.path.join(tempfile.mkdtemp(dir=scratch), "clone")
        _clone(source, temporary, commit)
        if as_they_stand:
            uncommitted_edits.bring(source, temporary)
        complete &= bring(source, temporary, scratch, as_they_stand=as_they_stand)
        os.rmdir(target)
        shutil.move(temporary, target)
    return complete


def reconnect(origin: str, path: str) -> None:
    """Let each submodule borrow its objects from the user's again, whose checkout has moved to `origin`."""
    for name in submodules_of(path):
        source = os.path.join(origin, name)
        target = os.path.join(path, name)
        alternates = os.path.join(target, ".git", "objects", "info", "alternates")
        if not (os.path.isfile(alternates) and os.path.exists(os.path.join(source, ".git"))):
            continue
        if objects := Git(source).ask("rev-parse", "--git-path", "objects"):
            write_whole(alternates, os.fsencode(os.path.realpath(os.path.join(source, objects))) + b"\n")
            reconnect(source, target)


def _is_empty(folder: str) -> bool:
    return os.path.isdir(folder) and not os.path.islink(folder) and not os.listdir(folder)


def _clone(source: str, target: str, commit: str) -> None:
    """The clone borrows the objects of `source`. Its remote is that of `source`, so no push reaches the user's."""
    Git(source).run("clone", "--quiet", "--shared", "--no-checkout", "--origin=origin", "--", source, target)
    if url := Git(source).ask("config", "remote.origin.url"):
        Git(target).run("config", "remote.origin.url", url)
    else:
        Git(target).run("remote", "remove", "origin")
    git_filters.checking_out(source, target).run("checkout", "--quiet", "--force", "--detach", commit)
