"""Finds the commits that would be lost with a checkout, and those that hold a file's version. It all blocks."""

import os
from typing import NamedTuple

from outrider.host.files import read_if_there
from outrider.host.git.command import Git, readable

# How the reflog starts a step that can leave commits behind. An amend is not listed: its commit replaces the old one.
_LEAVING_STEPS = (b"checkout:", b"reset:", b"rebase (start)", b"rebase -i (start)")
# The refs that keep a commit alive. The brackets make a glob that matches only `refs/stash`.
_LASTING_REFS = ("--branches", "--tags", "--remotes", "--glob=refs/stas[h]")


class _ReflogStep(NamedTuple):
    """One move of HEAD, from the commit `before` to the commit `after`."""

    before: str
    after: str
    message: bytes


class Tip(NamedTuple):
    """The last of a series of commits. `base` is the commit that the series starts from."""

    commit: str
    subject: str
    base: str
    is_head: bool


def only_in_worktree(top: str) -> list[Tip]:
    """List what was committed in a linked worktree, and is held only by its HEAD or its reflog."""
    git = Git(top)
    steps = _reflog(git, top)
    covered = [steps[0].after] if steps else []
    tips = []
    if head := git.ask("rev-parse", "--quiet", "--verify", "HEAD"):
        tips.append(_tip(git, head, covered, is_head=True))
        covered.append(head)
    for step in reversed(steps):
        was_at_a_commit = bool(step.before.strip("0"))
        if step.message.startswith(_LEAVING_STEPS) and was_at_a_commit and step.before not in covered:
            tips.append(_tip(git, step.before, covered, is_head=False))
            covered.append(step.before)
    return [tip for tip in tips if tip]


def has_unshared_commits(repository: str, original: str) -> bool:
    """Whether a nested repository has a commit that neither its remotes nor the user's copy of it have."""
    if not os.path.exists(os.path.join(repository, ".git")):
        return False
    unpushed = Git(repository).run("rev-list", "--all", "--reflog", "--not", "--remotes")
    if not unpushed or not os.path.exists(os.path.join(original, ".git")):
        return bool(unpushed)
    return b"missing" in Git(original).run("cat-file", "--batch-check", stdin=unpushed)


def has_version(top: str, path: bytes, id: str, *, since: float) -> bool:
    """Whether a commit that was made after that time, on any branch, has that object at that path."""
    options = ("--all", "--max-count=1", "--format=%H", f"--since=@{int(since) - 1}", f"--find-object={id}")
    git = Git(top, variables={"GIT_LITERAL_PATHSPECS": "1"})
    return bool(git.ask("log", *options, "--no-show-signature", "--", os.fsdecode(path)))


def _reflog(git: Git, top: str) -> list[_ReflogStep]:
    """Read HEAD's reflog, oldest step first."""
    relative_path = os.fsdecode(git.run("rev-parse", "--git-path", "logs/HEAD").removesuffix(b"\n"))
    steps = []
    for line in (read_if_there(os.path.join(top, relative_path)) or b"").splitlines():
        before, after, rest = line.split(b" ", 2)
        _, _, message = rest.partition(b"\t")
        steps.append(_ReflogStep(before.decode(), after.decode(), message))
    return steps


def _tip(git: Git, commit: str, covered: list[str], *, is_head: bool) -> Tip | None:
    """Describe the commits that lead to `commit` and that no ref and none of `covered` holds, if there are any."""
    options = ("--ignore-missing", "--topo-order", "--format=%H%x00%P%x00%s", "--no-show-signature")
    lines = git.run("log", *options, commit, "--not", *covered, *_LASTING_REFS, "--").splitlines()
    if not lines:
        return None
    subject = lines[0].split(b"\0")[2]
    parents = lines[-1].split(b"\0")[1].split()
    # A series that starts from nothing is compared with the empty tree.
    base = parents[0] if parents else git.run("hash-object", "-t", "tree", os.devnull).strip()
    return Tip(commit, readable(subject), base.decode(), is_head)
