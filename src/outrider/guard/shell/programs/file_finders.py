"""Models of `find` and `fd`. Neither looks at the disk: a few paths stand for all that would be found."""

from __future__ import annotations

from outrider.guard.shell import taint
from outrider.guard.shell.arguments.find import Find
from outrider.guard.shell.arguments.getopt import Getopt

TYPE_CHECKING = False
if TYPE_CHECKING:
    from outrider.guard.shell.invocation import Invocation

_FD_EXEC = ("-x", "-X", "--exec", "--exec-batch")


def find(invocation: Invocation) -> str:
    search = Find(invocation.args)
    invocation.budget.spend(len(search.expression) * len(search.starts))
    found = [path for start in search.starts for path in search.placeholder_paths(start)]
    if "-delete" in search.expression:
        for path in found:
            invocation.files.delete(path)
    if not search.actions:
        return "\n".join(found) + "\n"
    outputs = []
    for action in search.actions:
        for path in found:
            words = invocation.fill_in(action, "{}", path)
            outputs.append(invocation.shell.fork().follow_program(words, ""))
    return "".join(outputs)


def fd(invocation: Invocation) -> str:
    exec_index = next(
        (index for index, arg in enumerate(invocation.args) if arg in _FD_EXEC), len(invocation.args)
    )
    options = Getopt(invocation.args[:exec_index], "-e -t -E -d --extension --type --exclude --max-depth")
    pattern, *starts = options.operands or [""]
    if extensions := options.values("-e --extension"):
        names = [f"{taint.OUTPUT}/*.{extension.lstrip('.')}" for extension in extensions]
    elif pattern.strip("."):
        names = [taint.OUTPUT]
    else:
        names = ["*"]
    found = [f"{start}/{name}" for start in starts or ["."] for name in names]
    action = [word for word in invocation.args[exec_index + 1 :] if word != "{}"]
    if not action:
        return "\n".join(found)
    return invocation.shell.fork().follow_program(action + found, "")
