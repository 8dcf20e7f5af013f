"""Models of the shell's own commands, and of the small programs whose output goes into paths."""

from __future__ import annotations

import os
import re

from outrider.guard.shell import taint
from outrider.guard.shell.arguments.getopt import Getopt, after
from outrider.guard.shell.budget import CHARS_PER_STEP
from outrider.guard.shell.syntax.escapes import unescape
from outrider.guard.shell.working_folder import Position, position_after

TYPE_CHECKING = False
if TYPE_CHECKING:
    from outrider.guard.shell.invocation import Invocation

_FORMAT_FIELD = r"%[-+ #\d.]{0,9}[a-zA-Z]"


def cd(invocation: Invocation) -> str:
    shell = invocation.shell
    start = Position(shell.cwd, shell.variable("OLDPWD"), shell.folder_stack)
    args = invocation.args
    if re.search(r"\$\{?(0|BASH_SOURCE)", invocation.call_paths.entry.command):
        # A script that goes to its own folder is taken to be below the one that it is run from.
        args = list(map(taint.shown, args))
    if position := position_after(start, invocation.program, args, shell.variable("HOME")):
        shell.cwd = position.folder
        shell.variables["OLDPWD"] = position.previous
        shell.folder_stack = position.stack
    return ""


def echo(invocation: Invocation) -> str:
    args = list(invocation.args)
    while args and args[0] in ("-n", "-e", "-E", "-ne", "-en"):
        del args[0]
    # zsh's and dash's echo read escapes unasked.
    return unescape(" ".join(args)) + "\n"


def printf(invocation: Invocation) -> str:
    options = Getopt(invocation.args, "-v", leading=True)
    template, *values = options.operands or [""]
    invocation.budget.spend(len(values) * (1 + len(template) // CHARS_PER_STEP))
    output = _format(unescape(template), values)
    if options.has("-v"):
        invocation.shell.set_variable(options.value("-v"), output)
        return ""
    return output


def _format(template: str, values: list[str]) -> str:
    """Put the values in the template's fields. As in printf, the template is repeated while values are left."""
    opening, *after_fields = re.split(_FORMAT_FIELD, template)
    if not after_fields or not values:
        return opening + "".join(after_fields)
    pieces = []
    for index, value in enumerate(values):
        field = index % len(after_fields)
        if field == 0:
            pieces.append(opening)
        pieces += [value, after_fields[field]]
    return "".join(pieces)


def read(invocation: Invocation) -> str:
    names = Getopt(invocation.args, "-d -n -N -p -t -u").operands or ["REPLY"]
    lines = invocation.stdin.splitlines() or [""]
    # A loop's body is followed once, so the variable takes the line that reaches farthest.
    far_paths = (line for line in lines if line.startswith(("/", "..")))
    invocation.shell.variables.update(dict.fromkeys(names, taint.OUTPUT))
    invocation.shell.set_variable(names[0], next(far_paths, lines[0]) or taint.OUTPUT)
    return ""


def declare(invocation: Invocation) -> str:
    options = Getopt(invocation.args)
    for operand in options.operands:
        name, equals, value = operand.partition("=")
        if equals:
            invocation.shell.set_variable(name, value)
    if options.has("-p") and options.operands:
        return "\n".join(map(invocation.shell.variable, options.operands))
    lists_variables = not options.operands and not options.has("-f -F") and invocation.program != "local"
    return invocation.secret_output(taint.ENVIRONMENT) if lists_variables else ""


def set_(invocation: Invocation) -> str:
    if "--" in invocation.args:
        invocation.shell.arguments = ["sh", *after(invocation.args, "--")]
    return "" if invocation.args else invocation.secret_output(taint.ENVIRONMENT)


def unset(invocation: Invocation) -> str:
    for name in invocation.args:
        invocation.shell.set_variable(name, "")
    return ""


def printenv(invocation: Invocation) -> str:
    names = Getopt(invocation.args).operands
    return (
        "\n".join(map(invocation.shell.variable, names))
        if names
        else invocation.secret_output(taint.ENVIRONMENT)
    )


def alias(invocation: Invocation) -> str:
    """Follow each alias as a function, where its name allows that."""
    for arg in invocation.args:
        name, _, code = arg.partition("=")
        if code and name.isidentifier():
            invocation.follow_script(f'{name}() {{ {code} "$@"\n}}')
        elif code:
            invocation.follow_script(code)
    return ""


def trap(invocation: Invocation) -> str:
    sets_handler = len(invocation.args) > 1 and not invocation.args[0].startswith("-")
    return invocation.follow_script(invocation.args[0]) if sets_handler else ""


def eval_(invocation: Invocation) -> str:
    return invocation.follow_script(" ".join(invocation.args), invocation.shell)


def mktemp(invocation: Invocation) -> str:
    options = Getopt(invocation.args, "-p -t --suffix")
    folder = options.value("-p --tmpdir") or os.path.dirname(options.first_operand) or "/tmp"
    # The count of commands gives each `mktemp` a name of its own.
    path = f"{folder}/tmp.{len(invocation.call_paths.entry.commands)}"
    invocation.shared.temporary_paths.append(path)
    return path + "\n"


def transform_path(invocation: Invocation) -> str:
    path = Getopt(invocation.args).first_operand
    if invocation.program == "dirname":
        return os.path.dirname(path) or taint.marks_in(path) or "."
    if invocation.program == "basename":
        return os.path.basename(path.rstrip("/"))
    return invocation.files.normal_path(path) if path and not taint.marks_in(path) else taint.OUTPUT


def ls(invocation: Invocation) -> str:
    paths = Getopt(invocation.args).operands
    if not paths:
        return "*\n"
    prints_operands = "-d" in invocation.args or any("*" in path for path in paths)
    return "\n".join(paths) if prints_operands else taint.OUTPUT


def pwd(invocation: Invocation) -> str:
    return invocation.shell.cwd + "\n"


def whoami(invocation: Invocation) -> str:
    return invocation.shell.variable("USER") + "\n"


def which(invocation: Invocation) -> str:
    name = invocation.args[-1] if invocation.args else ""
    return "/usr/bin/" + name


def print_nothing(invocation: Invocation) -> str:
    return ""


def print_setup(invocation: Invocation) -> str:
    return taint.SETUP
