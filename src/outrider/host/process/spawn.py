"""Starts a program as the current caller would have: with that caller's umask and resource limits."""

from __future__ import annotations

import errno
import os
import resource
import subprocess
from collections.abc import Mapping, Sequence
from functools import cache, partial

from outrider.host.process import caller, run_marks
from outrider.host.process.caller import RESOURCES, UNLIMITED, exceeds
from outrider.host.process.own_processes import RUN_ID_VARIABLE

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def spawn(argv: Sequence[str], env: Mapping[str, str], **options: Any) -> subprocess.Popen[bytes]:
    """As `subprocess.Popen`, in a session of its own: so it has no terminal, and leads a process group."""
    current_caller = caller.current()
    limits = _limits_to_change(current_caller.limits)
    prlimit = _prlimit() if limits else None
    if prlimit:
        # Far quicker than `preexec_fn`, which copies this whole process first.
        flags = [
            f"--{name}={_format_limit(soft)}:{_format_limit(hard)}" for name, (soft, hard) in limits.items()
        ]
        argv = [prlimit, *flags, "--", find_program(argv[0], env), *argv[1:]]
    elif limits:
        options["preexec_fn"] = partial(_set_limits, limits)
    child = subprocess.Popen(argv, env=env, umask=current_caller.umask, start_new_session=True, **options)
    if RUN_ID_VARIABLE in env:
        run_marks.stamp(child.pid, env)
    return child


def _limits_to_change(wanted: Mapping[str, tuple[int, int]]) -> dict[str, tuple[int, int]]:
    """Return the limits that differ from this process's, each cut to its hard limit, which a child cannot pass."""
    changes = {}
    for name, own in caller.own_limits().items():
        _, ceiling = own
        soft, hard = (ceiling if exceeds(limit, ceiling) else limit for limit in wanted.get(name, own))
        if (soft, hard) != own:
            changes[name] = soft, hard
    return changes


@cache
def _prlimit() -> str | None:
    return which("prlimit", {})


def _format_limit(limit: int) -> str:
    return "unlimited" if limit == UNLIMITED else str(limit)


def find_program(program: str, env: Mapping[str, str]) -> str:
    """Raise as Popen would if there is no such program. `prlimit` would only exit with a code."""
    if path := which(program, env):
        return path
    code = errno.EACCES if os.sep in program and os.path.exists(program) else errno.ENOENT
    raise OSError(code, os.strerror(code), program)


def which(program: str, env: Mapping[str, str]) -> str | None:
    """Not shutil's: a keeper would import that before it starts its agent."""
    folders = [""] if os.sep in program else os.get_exec_path(env)
    paths = (os.path.join(folder, program) for folder in folders)
    return next((path for path in paths if os.access(path, os.X_OK) and os.path.isfile(path)), None)


def _set_limits(limits: Mapping[str, tuple[int, int]]) -> None:
    for name, pair in limits.items():
        soft, hard = (resource.RLIM_INFINITY if limit == UNLIMITED else limit for limit in pair)
        resource.setrlimit(RESOURCES[name], (soft, hard))
