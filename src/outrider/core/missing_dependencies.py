"""Reads from a failed command's output what it lacked: a program, a module, a file, a variable or a service."""

import re
from typing import NamedTuple

PROGRAM = "program"
MODULE = "module"
SCRIPT = "script"
FILE = "file"
VARIABLE = "variable"
SERVICE = "service"
START = "start"  # The command could not even start.

_SHELL_PREFIX = r"^\S*sh: (?:(?:line )?\d+: )?"
_ABSENT = "No such file or directory"
# For each kind, the messages that report it. The group that takes part in a match is the missing thing's name.
_PATTERNS = {
    PROGRAM: (
        r"^\S+: (?:(?:line )?\d+: )?(?:exec: )?(\S+): (?:command )?not found",
        rf"{_SHELL_PREFIX}(\S+): (?:Permission denied|.*bad interpreter|cannot execute)",
        rf"^(?:\S*env|make(?:\[\d+\])?): \W?([^\s:]+?)\W?: (?:{_ABSENT}|Command not found)",
        r"^error: Failed to spawn: `(.+)`",
        r'Command "(.+)" not found',
    ),
    MODULE: (
        r"(?:(?:ModuleNotFound|Import)Error|python[\d.]*): No module named '?([\w.]+)",
        r"PackageNotFoundError: No package metadata was found for (\S+)",
        r"(?:Cannot find (?:module|package)|Failed to resolve (?:entry for package|import)) ['\"](.+?)['\"]",
    ),
    SCRIPT: (
        rf"{_SHELL_PREFIX}(?:\.: )?(?:cannot open |Can't open )(.+?)(?::|$)",
        rf"{_SHELL_PREFIX}(?:cd: can't cd to (.+)|(?:cd: )?(\S+): {_ABSENT})",
        r"can't open file '(.+?)'",
        r"Missing script: \"?([^\s\"]+)",
        r"No rule to make target ['`](.+?)'",
    ),
    FILE: (rf"(?i:{_ABSENT})(?::|, \w+) '(.+?)'", rf"^\w+: (\S+): {_ABSENT}", r"env file (\S+) not found"),
    VARIABLE: (
        rf"{_SHELL_PREFIX}(\w+): (?:parameter (?:null or )?not set|unbound variable)",
        r"(?s:(?:environ|<frozen os>).{0,800}?)KeyError: '([A-Z][A-Z0-9_]+)'",
    ),
    SERVICE: (
        r"ECONNREFUSED \S+:(5432|3306|6379|27017)\b",
        r"\b(5432|3306|6379|27017)\b.*Connection refused",
        r"(Cannot connect to the Docker daemon)",
    ),
    START: (r"^/bin/sh: (?:-c: )?(?:line )?\d+: ([Ss]yntax error.*)",),
}
_NOT_STARTED = re.compile(r"\(Exit code (12[67])\.\)\Z")
# Code that ran and went wrong has failed, whatever else the output mentions.
_WRONG_CODE = re.compile(
    r"AssertionError|(?:^E +|^FAILED .* - |^\S+:\d+: )assert |^\s*expect\(received\)|Failed: DID NOT RAISE"
    r"|\b(?:Type|Value|Attribute|Name|Index|ZeroDivision|Syntax|Indentation|UnboundLocal|NotImplemented|Recursion"
    r"|Reference|Range)Error(?::|$)",
    re.MULTILINE,
)
# An exception's class. JavaScript's plain `Error` is told apart by its first word, and TypeScript's by its code.
_ERROR = re.compile(r"\b\w+(?:Error|Exception)(?=:|$)|\bError: \w+|\berror TS\d+", re.MULTILINE)


class Missing(NamedTuple):
    """One thing that a command lacked. As text, it is a phrase for the user."""

    kind: str
    name: str

    def __str__(self) -> str:
        if self.kind == START:
            return f"it cannot start ({self.name})"
        if self.kind == SERVICE:
            return f"nothing answers on port {self.name}" if self.name.isdigit() else "Docker is not running"
        if self.kind == PROGRAM:
            return f"the program {self.name} is missing or cannot be run"
        return f"the {self.kind} {self.name} is missing"


def errors_in(output: str) -> list[str]:
    """Return the kinds of error that the output reports, by which two failures can be told apart."""
    return sorted(set(_ERROR.findall(output)))


def missing_in(output: str) -> list[Missing]:
    """Return what the output says is missing, or nothing if it shows that the code itself is wrong."""
    if _WRONG_CODE.search(output):
        return []
    found: dict[str, Missing] = {}
    for kind, patterns in _PATTERNS.items():
        for pattern in patterns:
            for match in re.finditer(pattern, output, re.MULTILINE):
                name = next(filter(None, match.groups())).removeprefix("./")
                found.setdefault(name, Missing(kind, name))
    # The shell's message may be in another language, or have been thrown away.
    exit_code = None if found else _NOT_STARTED.search(output)
    if exit_code:
        return [Missing(START, f"exit code {exit_code[1]}")]
    return list(found.values())
