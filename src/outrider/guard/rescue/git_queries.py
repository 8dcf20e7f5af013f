"""What only git can tell. An ordinary edit or deletion never comes here, since each question is a process."""

from __future__ import annotations

import os

from outrider.guard.entry import dangers
from outrider.guard.entry.agents_git import agents_git
from outrider.guard.entry.checkouts import checkout_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from outrider.guard.entry.dangers import Danger

_TIMEOUT_S = 10


def discarded_by(danger: Danger) -> list[str]:
    """Return the paths at which a git command would drop what is on disk."""
    checkout = checkout_of(danger.path)
    if checkout is None or not os.path.isdir(danger.path):
        return []
    # A pathspec that is known only once the command runs may be any.
    pathspecs = () if any(dangers.UNKNOWN in pathspec for pathspec in danger.pathspecs) else danger.pathspecs
    find = _lost_by_clean if danger.kind == dangers.GIT_CLEAN else _lost_by_reset
    return [f"{checkout.top}/{name.rstrip('/')}" for name in find(danger, pathspecs)]


def _lost_by_clean(danger: Danger, pathspecs: tuple[str, ...]) -> list[str]:
    which = ["--exclude-standard"]
    if "-X" in danger.options:
        which.append("--ignored")
    elif "-x" in danger.options:
        which = []
    which += (option for option in danger.options if option.startswith("--exclude="))
    listing = ("ls-files", "-z", "--full-name", "--others", *which)
    names = _names(danger.path, *listing, "--directory", "--", *pathspecs) or []
    if "-d" in danger.options or pathspecs:
        return names
    return [name for name in names if not name.endswith("/")]


def _lost_by_reset(danger: Danger, pathspecs: tuple[str, ...]) -> list[str]:
    diff = (
        "diff",
        "-z",
        "--name-only",
        "--no-renames",
        "--no-relative",
        "--no-ext-diff",
        "--ignore-submodules",
    )
    changed = _names(danger.path, *diff, "HEAD", "--", *pathspecs)
    if changed is None:  # There is no commit yet.
        return _names(danger.path, "ls-files", "-z", "--full-name", "--", *pathspecs) or []
    if not danger.other or danger.other.startswith("-"):
        return changed
    # A file that only the other revision has replaces an untracked one of that name.
    arriving = _names(danger.path, *diff, "--diff-filter=A", "HEAD", danger.other, "--", *pathspecs)
    return changed + (arriving or [])


def unchanged(top: str) -> set[str]:
    """Return the tracked files that git would check out as they are. A filter other than LFS may drop a part."""
    listed = _names(top, "ls-files", "-z", "-v", "--", ":(attr:!filter)", ":(attr:filter=lfs)")
    changed = _names(top, "diff", "-z", "--name-only", "--no-renames", "--no-ext-diff", "--ignore-submodules")
    if listed is None or changed is None:
        return set()
    # Any other tag than H marks a file that git has been told not to look at.
    watched = {line.removeprefix("H ") for line in listed if line.startswith("H ")}
    return {f"{top}/{name}" for name in watched.difference(changed)}


def ignored(top: str, paths: list[str]) -> set[str]:
    """Return those of `paths` that git ignores."""
    asked = b"\0".join(map(os.fsencode, paths))
    done = agents_git(top).attempt("check-ignore", "-z", "--stdin", stdin=asked, timeout_s=_TIMEOUT_S)
    return set(map(os.fsdecode, done.stdout.split(b"\0")))


def _names(folder: str, *words: str) -> list[str] | None:
    """Return the names that a git command prints, or None if it fails."""
    done = agents_git(folder).attempt(*words, timeout_s=_TIMEOUT_S)
    if done.returncode:
        return None
    return [os.fsdecode(name) for name in done.stdout.split(b"\0") if name]
