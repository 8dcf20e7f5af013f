"""Where a shell is, and where `cd`, `pushd` and `popd` take it. It does no I/O."""

from __future__ import annotations

import os
from collections import namedtuple

from outrider.guard.shell import taint

TYPE_CHECKING = False
if TYPE_CHECKING:
    from outrider.guard.entry import Entry

# Stands for a folder that cannot be known. The rule `unknown-folder` names it too.
UNKNOWN = "/unknown/folder"
CD_PROGRAMS = ("cd", "chdir", "pushd", "popd")
_PLAIN_CD_OPTIONS = ("--", "-L", "-P", "-e", "-q")

# Where a shell is.
#   folder    its working folder
#   previous  where `cd -` leads
#   stack     what `pushd` has saved, the newest first
#   movers    the functions and aliases that the shell has been given, and that change its folder
Position = namedtuple("Position", "folder previous stack movers", defaults=(UNKNOWN, (), ()))

# One way for a command to end.
#   position   where the shell then is, or None if it is left as it was before the call
#   succeeded  whether the exit status is 0
#   unless     a folder that a `cd` did not find: if it is there afterwards, the command did not end this way
End = namedtuple("End", "position succeeded unless", defaults=("",))


class Route:
    """Where a command may start and, once it has been followed, where it may end.

    This class assumes a new shell. `guard/shell_folder` has one for a shell that lasts from call to call.
    """

    def __init__(self) -> None:
        self.starts: list[Position] = []
        self.ends: set[End] = set()

    def find(self, entry: Entry, start: str) -> list[Position]:
        """Return where the shell, which began in `start`, may be as the entry's command arrives."""
        return [Position(start)]


def is_unknown(folder: str) -> bool:
    """Whether the folder is the unknown one, or lies in it."""
    return (folder + "/").startswith(UNKNOWN + "/")


def joined(folder: str, path: str) -> str:
    """Join a path to a folder. No number of `..` leads out of a folder that is unknown."""
    if path.startswith("/") or not is_unknown(folder):
        return os.path.join(folder, path)
    return UNKNOWN + os.path.normpath(f"{folder.removeprefix(UNKNOWN)}/{path}").rstrip("/")


def position_after(start: Position, program: str, args: list[str], home: str) -> Position | None:
    """Return where a `cd` or its like leads if the folder can be entered, or None if it fails in any case."""
    operands = [arg for arg in args if arg not in _PLAIN_CD_OPTIONS]
    target = operands[0] if operands else home
    stack = start.stack
    saved = start.folder
    picks_from_stack = bool(operands) and (program == "popd" or _is_option(target))
    # Two operands are zsh's `cd OLD NEW`.
    if len(operands) > 1 or picks_from_stack:
        target = UNKNOWN
        saved = UNKNOWN
        stack = (UNKNOWN,) * len(stack)
    elif program in ("pushd", "popd") and not operands:
        if not stack:
            return None
        target = stack[0]
        stack = stack[1:]
    elif target == "-":
        target = start.previous
    if program == "pushd":
        stack = (saved, *stack)
    folder = os.path.normpath(joined(start.folder, _known_part(target)))
    return start._replace(folder="/" + folder.lstrip("/"), previous=start.folder, stack=stack)


def _is_option(word: str) -> bool:
    return len(word) > 1 and word[0] in "+-"


def _known_part(target: str) -> str:
    """Keep what follows the last mark: `$PROJECT/src` is the folder `src`, in one that is unknown."""
    if not taint.marks_in(target):
        return target
    last_mark = max(map(target.rfind, taint.marks_in(target)))
    return joined(UNKNOWN, target[last_mark:].partition("/")[2].lstrip("/"))
