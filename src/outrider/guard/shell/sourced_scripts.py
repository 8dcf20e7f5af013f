"""Finds out whether a script that is sourced changes the shell's folder.

Start-up files are long, and often in zsh's syntax, so they are searched and not parsed.
"""

from __future__ import annotations

import os
import re

from outrider.guard.entry import disk
from outrider.guard.shell.working_folder import CD_PROGRAMS
from outrider.host.files import read_if_there

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping

_SCRIPT_BYTES = 64 * 1024
_MOST_SCRIPTS = 10
_COMMENT = r"(?m)(?:^|[ \t])#.*"
_FUNCTION = r"""(?mx)
    ^(?P<indent>[ \t]*+)
    (?:function[ ]++ | (?=[\w.:-]++[ ]*+\())  # `function name {` or `name() {`
    (?P<name>[\w.:-]++) [ ]*+ (?:\([ ]*+\))? \s*+ \{
    (?P<body>
        .*\}[ \t;]*+$  # It ends on its first line,
        | (?s:.*?) (?:^(?P=indent)\} | \Z)  # or else at a brace that is indented as that line is.
    )
"""
_ALIAS = r"""(?m)\balias +(?P<name>[\w.-]++)=["']?(?P<body>.*)"""
_SUBSHELL = r"\([^()]*+\)|`[^`]*+`"
_COMMAND_START = r"(?m)(?:^|[;&|{)]|\b(?:if|then|else|do|builtin|command) )[ \t]*+\\?"


class SourcedScript:
    """What sourcing the file at `path` does. `written` has the files that the same command writes."""

    def __init__(self, path: str, folder: str, written: Mapping[str, str]) -> None:
        # The functions and aliases that the script defines, and that change the folder.
        self.movers: set[str] = set()
        self._folder = folder
        self._written = written
        self._scripts_read = 0
        code = self._code_that_runs(path)
        self.changes_folder = _runs_any(code, (*CD_PROGRAMS, *self.movers))

    def _code_that_runs(self, path: str) -> str:
        """Return the script and those that it sources in turn, without their definitions."""
        self._scripts_read += 1
        if self._scripts_read > _MOST_SCRIPTS:
            return ""
        path = os.path.normpath(os.path.join(self._folder, path))
        code = re.sub(_COMMENT, "", self._written.get(path) or _read_start(path))
        for definition in (_FUNCTION, _ALIAS):
            code = re.sub(definition, self._take_definition, code)
        others = re.findall(rf"""{_COMMAND_START}(?:source|\.) +["']?([\w./-]+)""", code)
        return "\n".join((code, *map(self._code_that_runs, others)))

    def _take_definition(self, definition: re.Match[str]) -> str:
        """Remember a function or an alias that changes the folder. Return nothing, to stand in its place."""
        if _runs_any(definition["body"], CD_PROGRAMS):
            self.movers.add(definition["name"])
        return ""


def _runs_any(code: str, programs: Iterable[str]) -> bool:
    """Whether the shell itself, and not a subshell, would run one of `programs`."""
    for _ in range(3):  # Subshells are seldom nested deeper.
        code = re.sub(_SUBSHELL, "_", code)
    names = "|".join(map(re.escape, programs))
    return bool(re.search(rf"{_COMMAND_START}(?:{names})(?![\w./=-])", code))


def _read_start(path: str) -> str:
    try:
        data = read_if_there(disk.locate(path), _SCRIPT_BYTES) if disk.isfile(path) else None
    except OSError:
        data = None
    return (data or b"").decode(errors="replace")
