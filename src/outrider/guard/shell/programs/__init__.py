"""What programs do with their arguments. Each model notes its effects, and returns what would be printed."""

from __future__ import annotations

from outrider.guard.shell import taint
from outrider.guard.shell.programs import (
    builtins,
    credentials,
    disk,
    git,
    network,
    overwriting,
    processes,
    runners,
    text,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from outrider.guard.shell.invocation import Invocation

    Models = dict[str, Callable[[Invocation], str | None]]

_MODELS = {
    name: function
    for module in (text, builtins, disk, git, network, overwriting, processes, runners)
    for names, function in module.MODELS.items()
    for name in names.split()
}


def model(run: Invocation) -> str:
    if ("*" in run.program and "/bin/" in run.word) or "?" in run.program or "[" in run.program[1:]:
        run.effect("unreadable", f"{run}: the program's name is a glob")
    if taint.among(run.program):
        return runners.unknown_program(run)
    if "/" in run.word and (script := run.files.content(run.word)) != taint.FILE:
        return runners.written_program(run, script)
    if run.args in (["--help"], ["--version"]):
        return taint.OUTPUT
    function = _MODELS.get(run.program)
    output = function(run) if function else None
    if output is None:
        output = runners.wrapped(run)
    if credentials.prints_one(run):
        return run.secret()
    if credentials.prints_environment(run):
        return run.secret(taint.ENVIRONMENT)
    if output is not None:
        return output
    if run.args and runners.prints_setup(run):
        return taint.SETUP
    return taint.OUTPUT + taint.among(run.stdin, taint.DOWNLOAD + taint.SOCKET)
