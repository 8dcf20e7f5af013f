"""Takes private files' lines out of the diffs that a command has printed. No I/O."""

from __future__ import annotations

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from outrider.guard.entry import Entry

_PRINT_DIFFS = frozenset(("diff", "show", "log", "stash", "format-patch", "diff-tree", "diff-index"))


def may_print_diff(entry: Entry) -> bool:
    commands = (command for command in entry.commands if command.program in ("git", "gh"))
    return any(not _PRINT_DIFFS.isdisjoint(command.args) for command in commands)


def without_private_hunks(text: str, top: str, is_private: Callable[[str], bool], mark: str) -> str:
    """Put `mark` in place of each private file's hunks. The diff's paths start from the folder `top`."""
    from outrider.core.diff.parse import replace_printed_hunks  # Few hooks need it, and each import costs.

    return replace_printed_hunks(text, lambda path: is_private(os.path.join(top, path)), mark)
