"""Checkouts of our own, each a detached git worktree in a folder of ours. No branch of the user's is touched."""

import glob
import os
import shlex
import shutil

from outrider.core.errors import SettingsError
from outrider.host.files import read_if_there, write_whole
from outrider.host.git import Git
from outrider.host.jsonc import Document
from outrider.host.paths import private_folder
from outrider.host.workspace import uncommitted

SETUP_FILE = ".cursor/worktrees.json"

_ORIGIN = ".outrider-origin"


def origin_of(folder: str) -> str | None:
    """The repository that the worktree in `folder` was made from."""
    return os.fsdecode(read_if_there(os.path.join(folder, _ORIGIN)) or b"") or None


def at_commit(origin: str, folder: str, commit: str, copied: list[str]) -> str:
    """Make a checkout in `folder`, and return its path. `copied` are patterns of ignored files to bring along."""
    remove(folder)
    path = os.path.join(os.path.realpath(private_folder(folder)), os.path.basename(origin) or "root")
    write_whole(os.path.join(folder, _ORIGIN), os.fsencode(origin))
    # The reflog is how `rm` learns of a commit that the agent has left behind.
    git = Git(
        origin, settings=("checkout.workers=0", "submodule.recurse=false", "core.logAllRefUpdates=true")
    )
    git.run("worktree", "add", "--quiet", "--detach", path, commit)
    _copy_ignored(origin, path, copied)
    return path


def as_it_stands(origin: str, folder: str, copied: list[str]) -> str:
    """Make a checkout with the user's uncommitted edits too, and return its path."""
    path = at_commit(origin, folder, _head(origin), copied)
    uncommitted.bring(origin, path)
    return path


def _head(origin: str) -> str:
    """The commit that is checked out. A repository with none gets an empty one, which no branch holds."""
    identity = {
        f"GIT_{who}_{what}": "Outrider" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")
    }
    git = Git(origin, variables=identity)
    if head := git.ask("rev-parse", "--quiet", "--verify", "HEAD"):
        return head
    empty = git.run("mktree").decode().strip()
    return git.run("commit-tree", "--no-gpg-sign", "-m", "Empty start", empty).decode().strip()


def remove(folder: str) -> None:
    """Take away the checkout in `folder`, and git's record of it. No other worktree's record is touched."""
    origin = origin_of(folder)
    for record in _records(folder, origin) if origin else ():
        shutil.rmtree(record, ignore_errors=True)
    for parent, folders, _ in os.walk(folder):
        for name in folders:  # Some tools make their caches read-only.
            if not os.access(path := os.path.join(parent, name), os.W_OK | os.X_OK) and not os.path.islink(
                path
            ):
                os.chmod(path, 0o700)
    shutil.rmtree(folder, ignore_errors=True)


def is_recorded(path: str, repository: str) -> bool:
    """Whether the checkout at `path` is a worktree of that repository."""
    return bool(_records(os.path.dirname(path), repository))


def reconnect(path: str, origin: str) -> None:
    """Tie the checkout at `path` to its repository again, which has moved to `origin`."""
    folder = os.path.dirname(path)
    for record in _records(folder, origin):
        write_whole(os.path.join(path, ".git"), b"gitdir: %b\n" % os.fsencode(os.path.realpath(record)))
    write_whole(os.path.join(folder, _ORIGIN), os.fsencode(origin))


def _records(folder: str, origin: str) -> list[str]:
    """The folders in which the repository at `origin` keeps track of the checkouts in `folder`."""
    common = Git(origin).ask("rev-parse", "--git-common-dir") if os.path.isdir(origin) else None
    if common is None:
        return []
    ours = os.fsencode(os.path.realpath(folder)) + b"/"
    found = []
    for record in glob.glob(os.path.join(glob.escape(os.path.join(origin, common)), "worktrees", "*")):
        pointer = (read_if_there(f"{record}/gitdir") or b"").rstrip(b"\n")
        if os.path.normpath(os.path.join(os.fsencode(record), pointer)).startswith(ours):
            found.append(record)
    return found


def set_up(origin: str) -> tuple[list[str], str | None]:
    """What `.cursor/worktrees.json` wants run in a new checkout, and the script if it names one."""
    path = os.path.join(origin, SETUP_FILE)
    cure = 'Write it as {"setup-worktree": ["COMMAND", ...]}.'
    settings = Document.read(path).get()
    steps = (
        settings.get("setup-worktree-unix", settings.get("setup-worktree", []))
        if isinstance(settings, dict)
        else None
    )
    if isinstance(steps, str):
        script = os.path.normpath(os.path.join(origin, ".cursor", steps))
        return [shlex.join([script] if os.access(script, os.X_OK) else ["sh", script])], script
    if not isinstance(steps, list) or not all(isinstance(step, str) for step in steps):
        raise SettingsError(f"{path}: the set-up is neither a list of commands nor a script's path.", cure)
    return steps, None


def _copy_ignored(origin: str, path: str, patterns: list[str]) -> None:
    """Only what git ignores, and only from inside the repository: its settings may have chosen the patterns."""
    found = {
        name
        for pattern in patterns
        for name in glob.glob(pattern, root_dir=origin, recursive=True, include_hidden=True)
    }
    inside = [
        os.path.normpath(name)
        for name in found
        if not os.path.isabs(name)
        and not {"..", ".git"} & set(name.split("/"))
        and os.path.realpath(parent := os.path.normpath(os.path.join(origin, name, ".."))) == parent
    ]
    if not inside:
        return
    asked = b"".join(os.fsencode(f"./{name}") + b"\0" for name in sorted(inside))
    for name in map(
        os.fsdecode,
        Git(origin).attempt("check-ignore", "-z", "--stdin", stdin=asked).stdout.split(b"\0")[:-1],
    ):
        source, target = os.path.join(origin, name), os.path.join(path, name)
        if os.path.lexists(target):
            continue
        os.makedirs(os.path.dirname(target), exist_ok=True)
        if os.path.isdir(source) and not os.path.islink(source):
            shutil.copytree(source, target, symlinks=True)
        else:
            shutil.copy2(source, target, follow_symlinks=False)
