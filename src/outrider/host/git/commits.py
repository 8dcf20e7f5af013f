"""Which commits a repository holds, and which would be lost with a checkout. All of it blocks."""

import os
from typing import NamedTuple

from outrider.host.files import read_if_there
from outrider.host.git import Git, readable

# How the reflog words a step after which HEAD need not lead to where it was. An amended commit is superseded.
_DEPARTURES = (b"checkout:", b"reset:", b"rebase (start)", b"rebase -i (start)")
_KEEPERS = ("--branches", "--tags", "--remotes", "--glob=refs/stas[h]")


class Tip(NamedTuple):
    """The last of a line of commits. `base` is the commit that the line grows from."""

    commit: str
    subject: str
    base: str
    is_head: bool


def only_in_worktree(top: str) -> list[Tip]:
    """What was committed in a linked worktree, and is held only by its HEAD or its reflog."""
    git = Git(top)
    steps = _reflog(git, top)
    start = [steps[0][1]] if steps else []
    head = git.ask("rev-parse", "--quiet", "--verify", "HEAD")
    tips = [_tip(git, head, start, is_head=True)] if head else []
    held = [*start, *filter(None, [head])]
    for left, _, message in reversed(steps):
        if message.startswith(_DEPARTURES) and left.strip("0") and left not in held:
            tips.append(_tip(git, left, held, is_head=False))
            held.append(left)
    return [tip for tip in tips if tip]


def lacked_by(repository: str, original: str) -> bool:
    """Whether a nested repository has a commit that neither its remotes nor the user's copy of it have."""
    if not os.path.exists(os.path.join(repository, ".git")):
        return False
    own = Git(repository).run("rev-list", "--all", "--reflog", "--not", "--remotes")
    if not own or not os.path.exists(os.path.join(original, ".git")):
        return bool(own)
    return b"missing" in Git(original).run("cat-file", "--batch-check", stdin=own)


def has_version(top: str, path: bytes, id: str, *, since: float) -> bool:
    """Whether a commit that was made after that time, on any branch, has that object at that path."""
    options = ("--all", "--max-count=1", "--format=%H", f"--since=@{int(since) - 1}", f"--find-object={id}")
    git = Git(top, variables={"GIT_LITERAL_PATHSPECS": "1"})
    return bool(git.ask("log", *options, "--no-show-signature", "--", os.fsdecode(path)))


def _reflog(git: Git, top: str) -> list[tuple[str, str, bytes]]:
    """Each step's commit before, its commit after, and its message, oldest first."""
    path = os.path.join(top, os.fsdecode(git.run("rev-parse", "--git-path", "logs/HEAD").removesuffix(b"\n")))
    steps = []
    for line in (read_if_there(path) or b"").splitlines():
        before, after, rest = line.split(b" ", 2)
        steps.append((before.decode(), after.decode(), rest.partition(b"\t")[2]))
    return steps


def _tip(git: Git, commit: str, held: list[str], *, is_head: bool) -> Tip | None:
    options = ("--ignore-missing", "--topo-order", "--format=%H%x00%P%x00%s", "--no-show-signature")
    lines = git.run("log", *options, commit, "--not", *held, *_KEEPERS, "--").splitlines()
    if not lines:
        return None
    parents = lines[-1].split(b"\0")[1].split()
    # A line that starts from nothing is compared with the empty tree.
    base = parents[0] if parents else git.run("hash-object", "-t", "tree", os.devnull).strip()
    return Tip(commit, readable(lines[0].split(b"\0")[2]), base.decode(), is_head)
