"""The ways in which a call can destroy what is on disk. `guard/rescue` copies that first."""

from __future__ import annotations

DELETE = "delete"  # The path goes, with all that is under it.
UNLINK = "unlink"  # It goes only if it is no folder.
OVERWRITE = "overwrite"  # A file gets other content.
UNPACK = "unpack"  # Any file under this folder may be overwritten.
MOVE = "move"  # Nothing is lost, unless the same call then destroys it at `other`.
COPY = "copy"  # What is at `other` is laid over this file or folder.
GIT_RESET = "git-reset"  # Git, run in this folder, drops uncommitted changes.
GIT_CLEAN = "git-clean"  # Git, run in this folder, deletes untracked files.

UNKNOWN = "…"  # In a path, for a part that is known only once the call runs.
# The patterns of `shopt -s extglob`, such as `!(keep)`.
_EXTENDED = ("!(", "@(", "+(")


class FindCommand:
    """A `find` that runs in `cwd`, from the word `start`, which stands for the real `folder`."""

    def __init__(self, cwd: str, start: str, folder: str, expression: list[str]) -> None:
        self.cwd = cwd
        self.start = start
        self.folder = folder
        self.expression = expression


class Danger:
    """`path` is absolute. It may be a glob, and may have `UNKNOWN` parts. `search` is the `find` that gave it.

    For git, `other` is the revision that it takes files from, `pathspecs` narrow it, and `options` are its own.
    """

    def __init__(
        self,
        kind: str,
        path: str,
        other: str = "",
        pathspecs: tuple[str, ...] = (),
        options: tuple[str, ...] = (),
        search: FindCommand | None = None,
    ) -> None:
        self.kind = kind
        self.path = path
        self.other = other
        self.pathspecs = pathspecs
        self.options = options
        self.search = search


def is_pattern(path: str) -> bool:
    """Whether the path may stand for others: it is a glob, or has an unknown part."""
    return any(sign in path for sign in ("*", "?", "[", UNKNOWN, *_EXTENDED))
