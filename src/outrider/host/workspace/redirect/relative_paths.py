"""The paths in shell code that are not written in full: those from the home folder, and those that begin with `..`."""

import os
import re
from collections.abc import Mapping

from outrider.host.workspace.python import environment_copy
from outrider.host.workspace.redirect.path_map import Redirects, is_inside

_SHORT = re.compile(r"(?P<start>(?<![\w/])~|\$HOME|\$\{HOME\}|(?<![\w/.}])\.\.)(?P<rest>/[\w./+@-]+)")


def in_full(code: str, env: Mapping[str, str], cwd: str) -> list[str]:
    """Where each leads for the user, who runs `code` in `cwd`."""
    return [_in_full(found, env, cwd) for found in _SHORT.finditer(code)]


def spelled_out(code: str, env: Mapping[str, str], cwd: str, origin: str, redirects: Redirects) -> str:
    """`code` with those written in full that would miss their mark in a workspace of the checkout `origin`."""

    def spell_out(found: re.Match[str]) -> str:
        path = _in_full(found, env, cwd)
        if found["start"] == "..":
            # Only an environment is surely meant, since the code may have changed its folder first.
            is_needed = not is_inside(path, origin) and environment_copy.environment_of(path) is not None
        else:
            is_needed = redirects.path(path) != path
        return path if is_needed else found[0]

    return _SHORT.sub(spell_out, code)


def _in_full(found: re.Match[str], env: Mapping[str, str], cwd: str) -> str:
    if found["start"] == "..":
        return os.path.normpath(os.path.join(cwd, found[0]))
    return env.get("HOME", "") + found["rest"]
