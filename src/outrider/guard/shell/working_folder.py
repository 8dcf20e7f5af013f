"""Where a shell is, and where `cd`, `pushd` and `popd` take it. No I/O."""

from __future__ import annotations

import os
from collections import namedtuple

from outrider.guard.shell import taint

TYPE_CHECKING = False
if TYPE_CHECKING:
    from outrider.guard.entry import Entry

# Stands for a folder that cannot be known. The rule `unknown-folder` names it too.
UNKNOWN = "/unknown/folder"
MOVES = ("cd", "chdir", "pushd", "popd")

# `previous` is where `cd -` leads, and `stack` what `pushd` has saved, the newest first.
# `movers` are the functions and aliases that the shell has been given, and that change its folder.
Position = namedtuple("Position", "folder previous stack movers", defaults=(UNKNOWN, (), ()))

# One way for a command to end. `position` is None if the shell is left as it was before the call.
# `unless` is a folder that was not found on the way: if it is there afterwards, this did not happen.
End = namedtuple("End", "position succeeded unless", defaults=("",))


class Route:
    """Where a command may start, and once it has been read, where it may end. This one is a new shell's."""

    def __init__(self) -> None:
        self.starts: list[Position] = []
        self.ends: set[End] = set()

    def find(self, entry: Entry, start: str) -> list[Position]:
        """Where the shell may be as the entry's command arrives. It began in the folder `start`."""
        return [Position(start)]


def is_unknown(folder: str) -> bool:
    return (folder + "/").startswith(UNKNOWN + "/")


def joined(folder: str, path: str) -> str:
    """No number of `..` leads out of a folder that is unknown."""
    if path.startswith("/") or not is_unknown(folder):
        return os.path.join(folder, path)
    return UNKNOWN + os.path.normpath(f"{folder.removeprefix(UNKNOWN)}/{path}").rstrip("/")


def moved(start: Position, program: str, args: list[str], home: str) -> Position | None:
    """Where the shell is if the folder can be entered. None if the command fails in any case."""
    operands = [arg for arg in args if arg not in ("--", "-L", "-P", "-e", "-q")]
    target, stack = operands[0] if operands else home, start.stack
    saved = start.folder
    # Zsh's `cd OLD NEW`, or a place on the stack.
    if len(operands) > 1 or (operands and (program == "popd" or _is_option(target))):
        target, saved, stack = UNKNOWN, UNKNOWN, (UNKNOWN,) * len(stack)
    elif program in ("pushd", "popd") and not operands:
        if not stack:
            return None
        target, stack = stack[0], stack[1:]
    elif target == "-":
        target = start.previous
    if program == "pushd":
        stack = (saved, *stack)
    folder = os.path.normpath(joined(start.folder, _known_part(target)))
    return start._replace(folder="/" + folder.lstrip("/"), previous=start.folder, stack=stack)


def _is_option(word: str) -> bool:
    return len(word) > 1 and word[0] in "+-"


def _known_part(target: str) -> str:
    """`$PROJECT/src` is the folder `src`, in one that is unknown."""
    if not taint.among(target):
        return target
    last_mark = max(map(target.rfind, taint.among(target)))
    return joined(UNKNOWN, target[last_mark:].partition("/")[2].lstrip("/"))
