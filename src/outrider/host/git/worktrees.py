"""Makes and removes our own checkouts, each a detached git worktree. No branch of the user's is touched."""

import glob
import os
import shutil

from outrider.host.files import read_if_there, write_whole
from outrider.host.git.command import Git
from outrider.host.paths import private_folder
from outrider.host.workspace import folder_copy, git_filters, submodules, uncommitted_edits

_ORIGIN_FILE = (
    ".outrider-origin"  # A file beside each checkout, with the path of the repository it was made from.
)


def origin_of(folder: str) -> str | None:
    """Return the repository that the worktree in `folder` was made from."""
    return os.fsdecode(read_if_there(os.path.join(folder, _ORIGIN_FILE)) or b"") or None


def checkouts_in(folder: str) -> list[tuple[str, str]]:
    """List the repository and the path of the checkout in `folder`, and of those in its hidden subfolders."""
    found = []
    for pattern in ("", ".*"):
        for origin_file in glob.glob(os.path.join(glob.escape(folder), pattern, _ORIGIN_FILE)):
            parent = os.path.dirname(origin_file)
            tops = glob.glob(os.path.join(glob.escape(parent), "*", ".git"), include_hidden=True)
            found += [(origin_of(parent) or "", os.path.dirname(top)) for top in tops]
    return found


def at_commit(origin: str, folder: str, commit: str | None) -> str:
    """Make a checkout of `commit` in `folder`, and return its path. The default is the HEAD of `origin`."""
    remove(folder)
    path = os.path.join(os.path.realpath(private_folder(folder)), os.path.basename(origin) or "root")
    write_whole(os.path.join(folder, _ORIGIN_FILE), os.fsencode(origin))
    # The reflog is how `rm` learns of a commit that the agent has left behind.
    git = Git(origin, settings=("core.logAllRefUpdates=true",))
    git.run("worktree", "add", "--quiet", "--no-checkout", "--detach", path, commit or _head(origin))
    git_filters.checking_out(origin, path).run("read-tree", "--reset", "-u", "HEAD")
    return path


def with_uncommitted_edits(origin: str, folder: str) -> str:
    """Make a checkout with the user's uncommitted edits too, and return its path."""
    path = at_commit(origin, folder, None)
    uncommitted_edits.bring(origin, path)
    return path


def _head(origin: str) -> str:
    """Return the commit that is checked out. A repository with none gets an empty one, which no branch holds."""
    identity = {
        f"GIT_{who}_{what}": "Outrider" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")
    }
    git = Git(origin, variables=identity)
    if head := git.ask("rev-parse", "--quiet", "--verify", "HEAD"):
        return head
    empty = git.run("mktree").decode().strip()
    return git.run("commit-tree", "--no-gpg-sign", "-m", "Empty start", empty).decode().strip()


def remove(folder: str) -> None:
    """Remove the checkouts in `folder`, and git's entries for them. No other worktree's entry is touched."""
    origins = {origin_of(folder), *(origin for origin, _ in checkouts_in(folder))}
    for origin in filter(None, origins):
        for admin_folder in _admin_folders(folder, origin):
            shutil.rmtree(admin_folder, ignore_errors=True)
    folder_copy.delete_folder(folder)


def is_recorded(path: str, repository: str) -> bool:
    """Whether the checkout at `path` is a worktree of that repository."""
    return bool(_admin_folders(os.path.dirname(path), repository))


def reconnect(path: str, origin: str) -> None:
    """Tie the checkout at `path` to its repository again, which has moved to `origin`."""
    folder = os.path.dirname(path)
    for admin_folder in _admin_folders(folder, origin):
        write_whole(os.path.join(path, ".git"), b"gitdir: %b\n" % os.fsencode(os.path.realpath(admin_folder)))
    write_whole(os.path.join(folder, _ORIGIN_FILE), os.fsencode(origin))
    if os.path.isdir(path):
        submodules.reconnect(origin, path)


def _admin_folders(folder: str, origin: str) -> list[str]:
    """List the folders in which the repository at `origin` keeps track of the checkouts in `folder`."""
    common = Git(origin).ask("rev-parse", "--git-common-dir") if os.path.isdir(origin) else None
    if common is None:
        return []
    prefix = os.fsencode(os.path.realpath(folder)) + b"/"
    found = []
    for admin_folder in glob.glob(os.path.join(glob.escape(os.path.join(origin, common)), "worktrees", "*")):
        pointer = (read_if_there(f"{admin_folder}/gitdir") or b"").rstrip(b"\n")
        if os.path.normpath(os.path.join(os.fsencode(admin_folder), pointer)).startswith(prefix):
            found.append(admin_folder)
    return found
