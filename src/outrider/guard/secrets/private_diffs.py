"""Takes private files' lines out of the diffs that a command has printed. No I/O."""

from __future__ import annotations

import os
import re

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from outrider.guard.entry import Entry

_PRINT_DIFFS = frozenset(("diff", "show", "log", "stash", "format-patch", "diff-tree", "diff-index"))
_COLOUR = r"(?:\x1b\[[\d;]*+m)*+"
# One file's part of a diff: its first line, the lines that describe the file, and the hunks.
_FILE_PART = (
    rf"(?m)^(?P<head>{_COLOUR}diff --(?:git|cc) (?P<names>.*)\n(?:(?!{_COLOUR}(?:@@|diff --)).*\n){{0,8}}+)"
    rf"(?P<hunks>{_COLOUR}@@.*\n?(?:{_COLOUR}(?:[-+ @\\].*\n?|\n))*+)"
)


def may_print_diff(entry: Entry) -> bool:
    commands = (command for command in entry.commands if command.program in ("git", "gh"))
    return any(not _PRINT_DIFFS.isdisjoint(command.args) for command in commands)


def without_private_hunks(text: str, top: str, is_private: Callable[[str], bool], mark: str) -> str:
    """`mark` stands for the hunks of each private file. The diff's paths start from the folder `top`."""

    def stored(part: re.Match[str]) -> str:
        names = re.sub(_COLOUR, "", part["names"]).replace('"', "").split()
        paths = (os.path.join(top, re.sub(r"^[abciwo]/", "", name)) for name in names)
        return f"{part['head']}{mark}\n" if any(map(is_private, paths)) else part[0]

    return re.sub(_FILE_PART, stored, text) if "diff --" in text else text
