"""Programs that list and end processes and containers.

A listing of all that share a common name is the mark EVERY, which reaches `kill` as any text would.
"""

from __future__ import annotations

import re

from outrider.guard.shell import taint
from outrider.guard.shell.getopt import Getopt

TYPE_CHECKING = False
if TYPE_CHECKING:
    from outrider.guard.shell.invocation import Invocation
    from outrider.guard.shell.programs import Models

# Many unrelated programs run under each of these names: the editor, its agent and the user's servers among them.
_COMMON_NAME = (
    r"(?i)(?:node|nodejs|bun|deno|npm|npx|pnpm|yarn|python|java|ruby|php|perl|dotnet|go|cargo|beam|electron"
    r"|bash|zsh|fish|sh|ssh|sshd|tmux|screen|terminal|iterm|code|cursor|cursor-agent|agent|claude|codex"
    r"|(?:google[ -])?chrome|chromium|firefox|safari|docker|dockerd|containerd|postgres|mysqld|mongod"
    r"|redis|redis-server|nginx|)[\d.]*(?:exe)?"
)
_VALUED = "-s -P -g -G -t -u -U -F -o -y --signal --parent --pgroup --session --terminal --pidfile"
_ONE_FAMILY = "-P -g -t -F -n --parent --pgroup --session --terminal --pidfile --newest"


def names_many(pattern: str) -> bool:
    """Whether a pattern for processes is no more than a common name, as `[n]ode` and `node|vite` are."""
    choices = (re.sub(r"\.[*+]|[][()^$\\]", "", choice).strip() for choice in pattern.split("|"))
    return any(re.fullmatch(_COMMON_NAME, choice.rpartition("/bin/")[2]) for choice in choices)


def _selects_many(run: Invocation) -> bool:
    # A signal such as -TERM is no list of options.
    options = Getopt([arg for arg in run.args if not re.fullmatch(r"-[A-Z]{3,}\d?", arg)], _VALUED)
    return not options.has(_ONE_FAMILY) and any(map(names_many, options.operands))


def _kill_by_name(run: Invocation) -> str:
    only_asks = "-0" in run.args or "-l" in run.args
    if _selects_many(run) and not only_asks and run.shell.remote != "container":
        run.effect("end-all")
    return ""


def _find_by_name(run: Invocation) -> str:
    # The name stays in the output, so that a rule can see `kill $(pgrep outrider)`.
    return (taint.EVERY if _selects_many(run) else taint.OUTPUT) + "".join(run.args[-1:])


def _kill(run: Invocation) -> str:
    if taint.EVERY in "".join(run.args) and "-0" not in run.args and run.shell.remote != "container":
        run.effect("end-all")
    return ""


def _ps(run: Invocation) -> str:
    style = run.args[0] if run.args and run.args[0].isalpha() else ""
    if "e" in style or "-E" in run.args:
        return run.secret(taint.ENVIRONMENT)
    options = Getopt(run.args, "-C -p -o --pid --ppid")
    if options.has("-C"):
        return taint.EVERY if any(map(names_many, options.values("-C"))) else taint.OUTPUT
    return taint.OUTPUT if options.has("-p --pid --ppid") else taint.EVERY


def containers(run: Invocation, verb: str, args: list[str]) -> str | None:
    """What `docker` or `podman` prints for a verb that lists or ends containers."""
    options = Getopt(args)
    if verb in ("ps", "ls", "list"):
        return taint.OUTPUT if options.has("-f --filter -l --latest -n --last") else taint.EVERY
    takes_all = options.has("-a --all") and not options.has("--filter")
    if verb in ("rm", "remove", "kill", "stop") and (takes_all or taint.EVERY in "".join(args)):
        run.effect("end-all")
    return None


MODELS: Models = {
    "pkill killall": _kill_by_name,
    "pgrep pidof": _find_by_name,
    "kill": _kill,
    "ps": _ps,
}
