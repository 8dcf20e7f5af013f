"""Commits some files as the user would, with their hooks and signing. It blocks.

`git commit --only` cannot commit a file that became a folder, and needs new files to be staged first. So the commit is
made from a copy of the index, and the user's own is written only once there is a commit.
"""

import contextlib
import os
import shutil
import subprocess
from collections.abc import Collection

from outrider.core.errors import RepositoryError
from outrider.core.wording import one_line
from outrider.host.git.command import Git, readable
from outrider.host.process import caller
from outrider.host.process.spawn import spawn

_REPOSITORY_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE")
_UNFINISHED_OPERATIONS = {
    "MERGE_HEAD": "a merge",
    "CHERRY_PICK_HEAD": "a cherry-pick",
    "REVERT_HEAD": "a revert",
}


class CommitRefused(RepositoryError):
    """Git or one of the user's hooks refused the commit. `cause` is what it said."""


def commit_files(top: str, paths: Collection[bytes], message: str, *, index: str, scratch: str) -> None:
    """Commit `paths` as they are on disk. Whatever else is staged stays staged.

    `index` is the repository's index file, and `scratch` is a free path for its copy.
    """
    user_git = Git(top, variables={"GIT_LITERAL_PATHSPECS": "1"})
    for ref, operation in _UNFINISHED_OPERATIONS.items():
        if user_git.ask("rev-parse", "--quiet", "--verify", ref):
            raise CommitRefused(f"{operation} is under way.")
    has_head = user_git.ask("rev-parse", "--quiet", "--verify", "HEAD") is not None
    with contextlib.suppress(FileNotFoundError):
        shutil.copy2(index, scratch)
    scratch_git = Git(top, variables={"GIT_INDEX_FILE": scratch})
    if has_head:
        scratch_git.run("read-tree", "--reset", "HEAD")
    else:
        scratch_git.run("read-tree", "--empty")
    # Deletions go first, since a file can give way to a folder of its name, or the reverse.
    present = [path for path in paths if _is_file(os.fsencode(top) + b"/" + path)]
    scratch_git.run(
        "update-index", "--force-remove", "-z", "--stdin", stdin=_path_list(set(paths).difference(present))
    )
    scratch_git.run("update-index", "--add", "--replace", "-z", "--stdin", stdin=_path_list(present))
    # Nothing differs if a process that was killed got as far as the commit.
    if not has_head or scratch_git.ask("diff-index", "--cached", "--quiet", "HEAD") is None:
        _run_commit(top, message, scratch)
    user_git.run("reset", "--quiet", "--pathspec-from-file=-", "--pathspec-file-nul", stdin=_path_list(paths))


def _run_commit(top: str, message: str, index: str) -> None:
    env = {name: value for name, value in caller.current().env.items() if name not in _REPOSITORY_VARIABLES}
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with spawn(
        ["git", "commit", "-q", "-m", message], env | {"GIT_INDEX_FILE": index}, cwd=top, **pipes
    ) as child:
        output, _ = child.communicate()
    if child.returncode:
        raise CommitRefused(one_line(readable(output), 500))


def _is_file(path: bytes) -> bool:
    return os.path.islink(path) or os.path.isfile(path)


def _path_list(paths: Collection[bytes]) -> bytes:
    return b"".join(path + b"\0" for path in paths)
