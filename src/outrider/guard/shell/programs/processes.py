"""Models of the programs that list and end processes and containers.

A listing of all that share a common name is the mark EVERY, which reaches `kill` as any text would.
"""

from __future__ import annotations

import re

from outrider.guard.shell import taint
from outrider.guard.shell.arguments.getopt import Getopt

TYPE_CHECKING = False
if TYPE_CHECKING:
    from outrider.guard.shell.invocation import Invocation

# Many unrelated programs run under each of these names: the editor, its agent and the user's servers among them.
_COMMON_NAME = (
    r"(?i)(?:node|nodejs|bun|deno|npm|npx|pnpm|yarn|python|java|ruby|php|perl|dotnet|go|cargo|beam|electron"
    r"|bash|zsh|fish|sh|ssh|sshd|tmux|screen|terminal|iterm|code|cursor|cursor-agent|agent|claude|codex"
    r"|(?:google[ -])?chrome|chromium|firefox|safari|docker|dockerd|containerd|postgres|mysqld|mongod"
    r"|redis|redis-server|nginx|)[\d.]*(?:exe)?"
)
_VALUED = "-s -P -g -G -t -u -U -F -o -y --signal --parent --pgroup --session --terminal --pidfile"
# With one of these options, only related processes are picked.
_ONE_FAMILY = "-P -g -t -F -n --parent --pgroup --session --terminal --pidfile --newest"


def names_many(pattern: str) -> bool:
    """Whether a pattern for processes is no more than a common name, as `[n]ode` and `node|vite` are."""
    choices = (re.sub(r"\.[*+]|[][()^$\\]", "", choice).strip() for choice in pattern.split("|"))
    return any(re.fullmatch(_COMMON_NAME, choice.rpartition("/bin/")[2]) for choice in choices)


def _selects_many(invocation: Invocation) -> bool:
    # A signal such as -TERM is no list of options.
    options = Getopt([arg for arg in invocation.args if not re.fullmatch(r"-[A-Z]{3,}\d?", arg)], _VALUED)
    return not options.has(_ONE_FAMILY) and any(map(names_many, options.operands))


def kill_by_name(invocation: Invocation) -> str:
    only_asks = "-0" in invocation.args or "-l" in invocation.args
    if _selects_many(invocation) and not only_asks and invocation.shell.remote != "container":
        invocation.note_effect("end-all")
    return ""


def find_by_name(invocation: Invocation) -> str:
    mark = taint.EVERY if _selects_many(invocation) else taint.OUTPUT
    # The name stays in the output, so that a rule can see `kill $(pgrep outrider)`.
    name = invocation.args[-1] if invocation.args else ""
    return mark + name


def kill(invocation: Invocation) -> str:
    only_asks = "-0" in invocation.args
    names_every_process = taint.EVERY in "".join(invocation.args)
    if names_every_process and not only_asks and invocation.shell.remote != "container":
        invocation.note_effect("end-all")
    return ""


def ps(invocation: Invocation) -> str:
    # BSD's options have no dash, as in `ps auxe`. Its `e` shows each process's environment.
    bsd_letters = invocation.args[0] if invocation.args and invocation.args[0].isalpha() else ""
    if "e" in bsd_letters or "-E" in invocation.args:
        return invocation.secret_output(taint.ENVIRONMENT)
    options = Getopt(invocation.args, "-C -p -o --pid --ppid")
    if options.has("-C"):
        return taint.EVERY if any(map(names_many, options.values("-C"))) else taint.OUTPUT
    return taint.OUTPUT if options.has("-p --pid --ppid") else taint.EVERY


def list_or_end_containers(invocation: Invocation, verb: str, args: list[str]) -> str | None:
    """Follow a verb of `docker` or `podman` that may list or end containers."""
    options = Getopt(args)
    if verb in ("ps", "ls", "list"):
        return taint.OUTPUT if options.has("-f --filter -l --latest -n --last") else taint.EVERY
    takes_all = options.has("-a --all") and not options.has("--filter")
    if verb in ("rm", "remove", "kill", "stop") and (takes_all or taint.EVERY in "".join(args)):
        invocation.note_effect("end-all")
    return None
