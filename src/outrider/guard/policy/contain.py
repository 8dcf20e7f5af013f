"""The action `contain`: a command is refused unless it runs in a sandbox, and the refusal says how it would."""

from __future__ import annotations

import re
import shlex

from outrider.guard.entry import TEXTS, Entry
from outrider.guard.entry.paths import CallPaths
from outrider.guard.shell.interpreter import analyse
from outrider.guard.shell.programs.outrider import is_sandbox_run
from outrider.guard.shell.working_folder import Position, Route

_WRAPPER = "outrider sandbox run --"
# For a command that cannot be repeated in a refusal.
IN_GENERAL = f"{_WRAPPER} bash -c 'YOUR COMMAND'"

_MOST_REPEATED_CHARS = 4000
# One program and its arguments: the shell starts nothing else for it, and opens no file.
_ONE_PROGRAM = r"(?P<program>[\w./][\w./+@-]*)(?: [^;&|<>()`\n]*)?"
# Only a shell can run these.
_SHELL_WORDS = (
    *(".", "source", "eval", "exec", "command", "builtin", "time", "coproc", "type", "hash", "alias", "trap"),
    *("cd", "pushd", "popd", "export", "declare", "set", "unset", "read", "ulimit", "umask", "wait", "exit"),
)


def wrapped(command: str) -> str:
    """Return the shell text that runs `command` in the sandbox, with the same words and the same order."""
    if len(command) > _MOST_REPEATED_CHARS:
        return IN_GENERAL
    plain = re.fullmatch(_ONE_PROGRAM, command.strip())
    if plain and plain["program"] not in _SHELL_WORDS:
        return f"{_WRAPPER} {plain[0]}"
    return f"{_WRAPPER} bash -c {shlex.quote(command)}"


def uncontained_part(entry: Entry) -> Entry | None:
    """Return a shell call less what it runs in the sandbox, or None if it does nothing else."""
    if not any(map(is_sandbox_run, entry.commands)):
        return entry
    part = Entry()
    for name in (*TEXTS, "roots", "user_home"):
        setattr(part, name, getattr(entry, name))
    part.omits_contained = True
    route = Route()
    route.starts = [Position(entry.cwd)]
    analyse(CallPaths(part), route)
    has_other_commands = not all(map(is_sandbox_run, part.commands))
    return part if has_other_commands or part.reads or part.writes or part.deletes else None
