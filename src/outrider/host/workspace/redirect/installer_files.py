"""Rewriting the small text files in which installers note absolute paths."""

import os
import shlex
import stat
from collections.abc import Callable

from outrider.host.workspace.redirect.path_map import Redirects

_LARGEST_BYTES = 1 << 20
_LONGEST_SHEBANG = 127


def text_of(path: str, start: bytes = b"") -> str | None:
    """The content of a small text file that begins with `start`. None for anything else, such as a link."""
    try:
        found = os.lstat(path)
        if not stat.S_ISREG(found.st_mode) or found.st_size > _LARGEST_BYTES:
            return None
        with open(path, "rb") as file:
            head = file.read(256)
            return os.fsdecode(head + file.read()) if head.startswith(start) and b"\0" not in head else None
    except OSError:
        return None


def write(path: str, text: str, mode: int = 0o644) -> None:
    """Put a new file in its place, since the old one may be a hard link to somebody else's."""
    temporary = f"{path}.{os.urandom(4).hex()}.tmp"
    with open(temporary, "wb") as file:
        file.write(os.fsencode(text))
    os.chmod(temporary, mode)
    os.replace(temporary, path)


def rewrite(path: str, change: Callable[[str], str]) -> None:
    """Put a small text file through `change`. Any other file is left alone."""
    old = text_of(path)
    if old is None:
        return
    new = change(old)
    if new != old:
        write(path, new, stat.S_IMODE(os.stat(path).st_mode))


def script(text: str, redirects: Redirects) -> str:
    """A script with its interpreter and its other paths redirected."""
    first, newline, rest = text.partition("\n")
    if not first.startswith("#!"):
        return redirects.shell(text)
    interpreter, options = shebang_of(text)
    own = redirects.path(interpreter)
    if own != interpreter:
        first = shebang(own, options)
    return first + newline + redirects.shell(rest)


def shebang_of(text: str) -> tuple[str, str]:
    """A script's interpreter, and the options that it gives that."""
    interpreter, _, options = text.partition("\n")[0].removeprefix("#!").strip().partition(" ")
    return interpreter, options


def shebang(python: str, options: str) -> str:
    """The start of a script that `python` runs."""
    line = f"#!{python} {options}".rstrip()
    if " " not in python and len(os.fsencode(line)) <= _LONGEST_SHEBANG:
        return line
    # The kernel cannot read that line. This one is a command to sh, and a string to Python.
    return f"#!/bin/sh\n'''exec' {shlex.quote(python)} {options} \"$0\" \"$@\"\n' '''"
