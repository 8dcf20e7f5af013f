"""The shell's own commands, and the small programs whose output goes into paths."""

from __future__ import annotations

import os
import re

from outrider.guard.shell import taint
from outrider.guard.shell.getopt import Getopt
from outrider.guard.shell.parser import unescape
from outrider.guard.shell.working_folder import MOVES, Position, moved

TYPE_CHECKING = False
if TYPE_CHECKING:
    from outrider.guard.shell.invocation import Invocation
    from outrider.guard.shell.programs import Models


def _cd(run: Invocation) -> str:
    shell = run.shell
    start = Position(shell.cwd, shell.variable("OLDPWD"), shell.stack)
    args = run.args
    if re.search(r"\$\{?(0|BASH_SOURCE)", shell.places.entry.command):
        # A script that goes to its own folder is taken to be below the one that it is run from.
        args = list(map(taint.shown, args))
    if position := moved(start, run.program, args, shell.variable("HOME")):
        shell.cwd, shell.variables["OLDPWD"], shell.stack = position.folder, position.previous, position.stack
    return ""


def _echo(run: Invocation) -> str:
    args = list(run.args)
    while args and args[0] in ("-n", "-e", "-E", "-ne", "-en"):
        del args[0]
    # zsh's and dash's echo read escapes unasked.
    return unescape(" ".join(args)) + "\n"


def _printf(run: Invocation) -> str:
    options = Getopt(run.args, "-v", leading=True)
    form, *values = options.operands or [""]
    first, *pieces = re.split(r"%[-+ #\d.]{0,9}[a-zA-Z]", unescape(form))
    output = [] if pieces and values else [first, *pieces]
    run.shell.budget.spend(len(values) * (1 + len(form) // 256))
    for at, value in enumerate(values if pieces else ()):
        output += "" if at % len(pieces) else first, value, pieces[at % len(pieces)]
    if options.has("-v"):
        run.shell.variables[options.value("-v")] = "".join(output)
        return ""
    return "".join(output)


def _read(run: Invocation) -> str:
    names = Getopt(run.args, "-d -n -N -p -t -u").operands or ["REPLY"]
    lines = run.stdin.splitlines()
    # A loop's body is followed once, so the variable takes the line that reaches farthest.
    value = next((line for line in lines if line.startswith(("/", ".."))), lines[0] if lines else "")
    run.shell.variables.update(dict.fromkeys(names, taint.OUTPUT) | {names[0]: value or taint.OUTPUT})
    return ""


def _declare(run: Invocation) -> str:
    options = Getopt(run.args)
    for name, equals, value in (operand.partition("=") for operand in options.operands):
        if equals:
            run.shell.variables[name] = value
    if options.has("-p") and options.operands:
        return "\n".join(map(run.shell.variable, options.operands))
    lists = not options.operands and not options.has("-f -F") and run.program != "local"
    return run.secret(taint.ENVIRONMENT) if lists else ""


def _set(run: Invocation) -> str:
    if "--" in run.args:
        run.shell.arguments = ["sh", *run.args[run.args.index("--") + 1 :]]
    return "" if run.args else run.secret(taint.ENVIRONMENT)


def _unset(run: Invocation) -> str:
    run.shell.variables.update(dict.fromkeys(run.args, ""))
    return ""


def _printenv(run: Invocation) -> str:
    names = Getopt(run.args).operands
    return "\n".join(map(run.shell.variable, names)) if names else run.secret(taint.ENVIRONMENT)


def _alias(run: Invocation) -> str:
    for name, _, code in (arg.partition("=") for arg in run.args):
        if code:
            run.follow(f'{name}() {{ {code} "$@"\n}}' if name.isidentifier() else code)
    return ""


def _trap(run: Invocation) -> str:
    return run.follow(run.args[0]) if len(run.args) > 1 and not run.args[0].startswith("-") else ""


def _mktemp(run: Invocation) -> str:
    options = Getopt(run.args, "-p -t --suffix")
    folder = options.value("-p --tmpdir") or os.path.dirname("".join(options.operands[:1])) or "/tmp"
    path = f"{folder}/tmp.{len(run.shell.places.entry.commands)}"
    run.shell.line.temporary.append(path)
    return path + "\n"


def _of_path(run: Invocation) -> str:
    path = "".join(Getopt(run.args).operands[:1])
    if run.program == "dirname":
        return os.path.dirname(path) or taint.among(path) or "."
    if run.program == "basename":
        return os.path.basename(path.rstrip("/"))
    return os.path.normpath(run.files.path(path)) if path and not taint.among(path) else taint.OUTPUT


def _ls(run: Invocation) -> str:
    paths = Getopt(run.args).operands
    if not paths:
        return "*\n"
    return "\n".join(paths) if any("*" in path for path in paths) or "-d" in run.args else taint.OUTPUT


MODELS: Models = {
    " ".join(MOVES): _cd,
    "echo print": _echo,
    "printf": _printf,
    "read mapfile readarray": _read,
    "export declare typeset local readonly": _declare,
    "set": _set,
    "unset": _unset,
    "printenv": _printenv,
    "alias": _alias,
    "trap": _trap,
    "eval": lambda run: run.follow(" ".join(run.args), run.shell),
    "mktemp": _mktemp,
    "dirname basename realpath readlink": _of_path,
    "ls": _ls,
    "pwd": lambda run: run.shell.cwd + "\n",
    "whoami": lambda run: run.shell.variable("USER") + "\n",
    "which": lambda run: "/usr/bin/" + "".join(run.args[-1:]),
    "true false : test [ sleep exit return": lambda run: "",
    "ssh-agent dircolors lesspipe dbus-launch path_helper": lambda run: taint.SETUP,
}
