"""What a call's `find` will match. The real program is asked, with nothing that acts left in its arguments."""

from __future__ import annotations

import os
import subprocess

from outrider.guard.entry.dangers import UNKNOWN, FindCommand

_FIND = "/usr/bin/find"
_TIMEOUT_S = 10
_ACTIONS = ("-delete", "-print", "-print0", "-ls")
# All the words that are passed on. None of them writes or runs anything.
_TESTS = ("(", ")", "!", "-not", "-a", "-and", "-o", "-or", "-prune", "-depth", "-xdev", "-empty", "-true")
_TESTS_WITH_A_VALUE = (
    *("-name", "-iname", "-path", "-ipath", "-wholename", "-regex", "-iregex", "-regextype", "-lname"),
    *("-type", "-xtype", "-size", "-perm", "-user", "-group", "-inum", "-links", "-samefile"),
    *("-mtime", "-mmin", "-atime", "-amin", "-ctime", "-cmin", "-newer", "-newermt"),
    *("-maxdepth", "-mindepth"),
)


def matches(search: FindCommand, real_start: str) -> set[str] | None:
    """Return the matches, as paths under `real_start`. None if they cannot be known before the call runs."""
    expression = _listing(search.expression)
    if expression is None or any(UNKNOWN in word for word in expression):
        return None
    try:
        done = subprocess.run(
            [_FIND, search.start, *expression],
            cwd=search.cwd,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_TIMEOUT_S,
            check=True,
        )
    except (OSError, ValueError, subprocess.SubprocessError):
        return None
    below = (os.fsdecode(path).removeprefix(search.start) for path in done.stdout.split(b"\0") if path)
    return {os.path.normpath(f"{real_start}/{path}") for path in below}


def _listing(expression: list[str]) -> list[str] | None:
    """Return the same tests, with each action turned into printing. None if any word is not known to be a test."""
    listing = ["-depth"] if "-delete" in expression else []  # As -delete implies.
    has_action = False
    words = iter(expression)
    for word in words:
        if word in _ACTIONS:
            listing.append("-print0")
            has_action = True
        elif word in _TESTS:
            listing.append(word)
        elif word in _TESTS_WITH_A_VALUE:
            listing += (word, next(words, ""))
        else:
            return None
    if has_action:
        return listing
    return ["(", *listing, ")", "-print0"] if listing else ["-print0"]
