"""Makes git inside leave alone the workspace's files that the sandbox cannot change, such as those in `.vscode`.

`git stash` and pre-commit take all uncommitted edits out of the work tree, and put them back later. At a file
that they cannot write they would fail half way, with the user's other edits already taken out.
So git ignores such a file if it is untracked, and takes it for unchanged if it is tracked.
"""

import os
import re

from outrider.host.files import read_if_there
from outrider.host.git.command import Git
from outrider.host.sandbox.git import plain_files, safe_copy
from outrider.host.sandbox.git.private_folder import HOOKS_FILE, write_files
from outrider.host.sandbox.git.view import Repository, View
from outrider.host.sandbox.policy import WRITE, is_within

_SPECIAL_IN_PATTERN = re.compile(r"[\\*?\[ ]")
_ESCAPED = r"\\\g<0>"
_ORDINARY_TAG = "H "  # In `git ls-files -t`. A file with a conflict has another.


def hide_from_git(view: View, repository: Repository) -> Repository:
    """Call it before anything has run inside. Returns the repository, whose private index may be another."""
    if view.read_only:
        return repository
    mounted = [*view.closed, *(mount.path for mount in view.mounts if mount.access != WRITE)]
    paths = [path for path in mounted if path.startswith(f"{repository.top}/") and not path.endswith("/.git")]
    git = _private_git(repository)
    tracked = _tracked(git, repository.top, paths)
    # Such as `.cursor/rules`. Git would fail to remove one that has no tracked file, so that is ignored too.
    writable = [folder for folder in view.roots[1:] if any(is_within(path, folder) for path in tracked)]
    # The guard may yet put its hooks there for another run, and would hide them in the real folder only.
    _ignore(repository, [*_without(paths, writable), f"{repository.top}/{HOOKS_FILE}"])

    fixed = [path for path in tracked if not any(is_within(path, folder) for folder in writable)]
    # In a sparse checkout the mark has another meaning. In any other it is never brought out; see `index.py`.
    if repository.is_sparse or not fixed:
        return repository
    git.run("update-index", "--skip-worktree", "-z", "--stdin", stdin=os.fsencode("\0".join(fixed)))
    return repository._replace(index_signature=plain_files.signature(f"{repository.private}/index"))


def _private_git(repository: Repository) -> Git:
    objects = f"{repository.common}/objects"
    return safe_copy.git_in(
        repository.private, repository.top, GIT_OBJECT_DIRECTORY=objects, GIT_LITERAL_PATHSPECS="1"
    )


def _tracked(git: Git, top: str, paths: list[str]) -> list[str]:
    candidates = list(filter(_may_be_tracked, paths))
    if not candidates:
        return []
    lines = os.fsdecode(git.run("ls-files", "-z", "-t", "--", *candidates)).split("\0")
    return [f"{top}/{line.removeprefix(_ORDINARY_TAG)}" for line in lines if line.startswith(_ORDINARY_TAG)]


def _without(paths: list[str], folders: list[str]) -> list[str]:
    """Return paths that cover all that `paths` do, but for these folders."""
    waiting = list(paths)
    found = []
    for path in waiting:
        if not any(is_within(folder, path) for folder in folders):
            found.append(path)
        elif path not in folders:
            waiting += [f"{path}/{name}" for name in plain_files.names_in(path)]
    return found


def _may_be_tracked(path: str) -> bool:
    """Most of these paths are missing, empty or the guard's own, and then no git need be started."""
    if not os.path.isdir(path):
        return os.path.lexists(path)
    return any(not f"{path}/{name}".endswith(HOOKS_FILE) for name in plain_files.names_in(path))


def _ignore(repository: Repository, paths: list[str]) -> None:
    from_top = [path.removeprefix(repository.top) for path in paths if "\n" not in path]
    patterns = "".join(f"\n{_SPECIAL_IN_PATTERN.sub(_ESCAPED, path)}\n" for path in from_top)
    text = (read_if_there(f"{repository.start}/info/exclude") or b"") + os.fsencode(patterns)
    for folder in (repository.start, repository.private):
        write_files(folder, {"info/exclude": text})
