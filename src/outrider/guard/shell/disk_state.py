"""Whether the disk, as it is now, is what a program will find once the earlier parts of its command have run."""

from __future__ import annotations

from outrider.guard.entry.paths import SCRATCH
from outrider.guard.shell import grep_arguments
from outrider.guard.shell.getopt import Getopt

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from outrider.guard.entry import Command
    from outrider.guard.shell.invocation import Invocation

_ONLY_LOOK = (
    *("cd", "pushd", "pwd", "ls", "echo", "printf", "true", "test", "[", ":", "set", "date", "mkdir", "stat"),
    *("cat", "head", "tail", "wc", "cut", "sort", "uniq", "tr", "diff", "which", "dirname", "basename"),
    *("sed", "awk", "jq", "exit", "file", *grep_arguments.PROGRAMS),
)
_RUN_AT_ONCE = ("sh", "bash", "zsh", "env", "command", "time", "timeout", "nice")
_GIT_ONLY_LOOKS = (
    *("status", "diff", "log", "show", "rev-parse", "ls-files", "grep", "blame", "merge-base", "rev-list"),
    *("check-ignore", "cherry", "describe", "shortlog"),
)
GIT_VALUED = "-C -c --git-dir --work-tree --namespace"


def git_words(command: Command) -> list[str]:
    """The verb of a git command, and what follows it."""
    return Getopt(command.args, GIT_VALUED, leading=True).operands if command.program == "git" else []


def is_unchanged(run: Invocation, is_harmless: Callable[[Command], bool] = lambda command: False) -> bool:
    """`is_harmless` knows further commands that leave alone what the caller asks about."""
    shell = run.shell
    # A function's body may run in a later call.
    if shell.remote or shell.places.entry.elsewhere or shell.line.calling:
        return False
    wrappers = [command for command in shell.line.running if command.program in _RUN_AT_ONCE]
    earlier = [command for command in shell.places.entry.commands[:-1] if command not in wrappers]
    shell.budget.spend(len(earlier) + len(shell.line.written))
    if not all(_only_looks(command) or is_harmless(command) for command in earlier):
        return False
    written = (path for path in shell.line.written if not path.startswith("/dev/"))
    return all(shell.places.zone(path) == SCRATCH and "env" not in path.lower() for path in written)


def _only_looks(command: Command) -> bool:
    """What one of these writes, as `sed -i` does, is known from its model."""
    if command.program == "cd" and "-" in command.args:
        return False
    return command.program in _ONLY_LOOK or "".join(git_words(command)[:1]) in _GIT_ONLY_LOOKS
