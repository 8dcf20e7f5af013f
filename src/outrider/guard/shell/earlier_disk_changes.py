"""Says whether a program will find the disk as it is now, once the earlier parts of its command have run.

Only then may the guard look at a file, or ask git, to judge the program.
"""

from __future__ import annotations

from outrider.guard.entry.paths import SCRATCH
from outrider.guard.shell.arguments import grep
from outrider.guard.shell.arguments.getopt import Getopt

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from outrider.guard.entry import Command
    from outrider.guard.shell.invocation import Invocation

# What one of these does write, as `sed -i` does, is known from its model.
_READ_ONLY_PROGRAMS = (
    *("cd", "pushd", "pwd", "ls", "echo", "printf", "true", "test", "[", ":", "set", "date", "mkdir", "stat"),
    *("cat", "head", "tail", "wc", "cut", "sort", "uniq", "tr", "diff", "which", "dirname", "basename"),
    *("sed", "awk", "jq", "exit", "file", *grep.PROGRAMS),
)
_READ_ONLY_GIT_VERBS = (
    *("status", "diff", "log", "show", "rev-parse", "ls-files", "grep", "blame", "merge-base", "rev-list"),
    *("check-ignore", "cherry", "describe", "shortlog"),
)
# These start the program that they wrap at once, and do nothing else.
_PLAIN_WRAPPERS = ("sh", "bash", "zsh", "env", "command", "time", "timeout", "nice")
# The options before git's verb that take a value.
GIT_VALUED = "-C -c --git-dir --work-tree --namespace"


def git_words(command: Command) -> list[str]:
    """Return the verb of a git command and what follows it, or nothing for another program."""
    return Getopt(command.args, GIT_VALUED, leading=True).operands if command.program == "git" else []


def is_unchanged(
    invocation: Invocation, is_harmless: Callable[[Command], bool] = lambda command: False
) -> bool:
    """Whether nothing before the program changes the disk.

    `is_harmless` names further commands that leave alone what the caller asks about.
    """
    shared = invocation.shared
    entry = invocation.call_paths.entry
    # A function's body may run in a later call.
    if invocation.shell.remote or entry.elsewhere or shared.running_functions:
        return False
    wrappers = [command for command in shared.running if command.program in _PLAIN_WRAPPERS]
    earlier = [command for command in entry.commands[:-1] if command not in wrappers]
    invocation.budget.spend(len(earlier) + len(shared.written))
    if not all(_is_read_only(command) or is_harmless(command) for command in earlier):
        return False
    written = (path for path in shared.written if not path.startswith("/dev/"))
    return all(invocation.call_paths.zone(path) == SCRATCH and "env" not in path.lower() for path in written)


def _is_read_only(command: Command) -> bool:
    if command.program == "cd" and "-" in command.args:
        return False
    if words := git_words(command):
        return words[0] in _READ_ONLY_GIT_VERBS
    return command.program in _READ_ONLY_PROGRAMS
