"""The model of Outrider's own command."""

from __future__ import annotations

from outrider.guard.shell import taint
from outrider.guard.shell.arguments.getopt import Getopt, before

TYPE_CHECKING = False
if TYPE_CHECKING:
    from outrider.guard.entry import Command
    from outrider.guard.shell.invocation import Invocation

_LEVEL_OPTION = "--sandbox"


def outrider(invocation: Invocation) -> str | None:
    if invocation.args[:2] == ["guard", "mask"]:
        return _mask(invocation)
    if is_sandbox_run(invocation):
        return _sandbox_run(invocation)
    for level in Getopt(before(invocation.args, "--"), _LEVEL_OPTION).values(_LEVEL_OPTION):
        invocation.shell.note_sandbox_level(level, str(invocation))
    return None


def is_sandbox_run(command: Command | Invocation) -> bool:
    return command.program == "outrider" and command.args[:2] == ["sandbox", "run"]


def _mask(invocation: Invocation) -> str:
    """It shows files without their secrets."""
    first_read = len(invocation.call_paths.reads)
    invocation.read(Getopt(invocation.args[2:]).operands)
    invocation.call_paths.harmless_reads.update(range(first_read, len(invocation.call_paths.reads)))
    return taint.OUTPUT


def _sandbox_run(invocation: Invocation) -> str:
    """It starts a command, which the rules judge as they would without it."""
    options = Getopt(invocation.args[2:], _LEVEL_OPTION, leading=True)
    levels = options.values(_LEVEL_OPTION)
    for level in levels:
        invocation.shell.note_sandbox_level(level, str(invocation))
    is_contained = all(level.lower() in ("files", "strict") for level in levels)
    if is_contained and invocation.call_paths.entry.omits_contained:
        return taint.OUTPUT
    return invocation.shell.fork().follow_program(options.operands, invocation.stdin)
