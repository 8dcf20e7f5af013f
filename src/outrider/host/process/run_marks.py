"""Marking a process whose environment others may not read.

On Linux, Cursor's CLI hides its environment from the user's other processes, as `ssh-agent` does. So a run's mark
and its depth of delegation are also written as a number, in a resource limit that the kernel no longer enforces.
Children inherit a limit as they do a variable, and the user's other processes can always read it.
"""

from __future__ import annotations

import resource
import sys
from contextlib import suppress

from outrider.host.process.own_processes import RUN_ID_VARIABLE

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping

DEPTH = "OUTRIDER_DEPTH"

_RLIMIT_LOCKS = 10  # Without effect since Linux 2.4.25.
# A stamp is _BASE + digest * _DEPTHS + depth. Nobody sets a real limit as high as _BASE.
_BASE = 2**62
_DEPTHS = 2**8
_DIGESTS = 2**54 - 33  # A prime.
_THIS_PROCESS = 0  # As a pid, for `prlimit`.
_MOST_DEPTH_DIGITS = 8


def stamp(pid: int, env: Mapping[str, str]) -> None:
    """Stamp a process that has just been started with `env`, which holds a mark."""
    depth = min(depth_in(env), _DEPTHS - 1)
    _set_limit(pid, _BASE + _digest(env[RUN_ID_VARIABLE]) * _DEPTHS + depth)


def remove_stamp() -> None:
    """Remove this process's stamp. This is for a process that a run may have started, and that is no part of it."""
    if _read_stamp(_THIS_PROCESS):
        _set_limit(_THIS_PROCESS, None)


def is_stamped(pid: int, mark: str) -> bool:
    """Whether a process carries the stamp of `mark`."""
    found = _read_stamp(pid)
    if found is None:
        return False
    digest, _ = found
    return digest == _digest(mark)


def stamped_depth(pid: int) -> int:
    """Return the depth of delegation in a process's stamp, or 0 if it has none."""
    found = _read_stamp(pid)
    if found is None:
        return 0
    _, depth = found
    return depth


def depth_in(env: Mapping[str, str]) -> int:
    text = env.get(DEPTH, "")
    return int(text) if text.isdecimal() and len(text) <= _MOST_DEPTH_DIGITS else 0


def _digest(mark: str) -> int:
    return int.from_bytes(mark.encode()) % _DIGESTS


def _read_stamp(pid: int) -> tuple[int, int] | None:
    """Return the digest and the depth in a process's stamp, if it has one."""
    if sys.platform == "linux":
        with suppress(OSError):
            limit, _ = resource.prlimit(pid, _RLIMIT_LOCKS)
            if limit >= _BASE:
                return divmod(limit - _BASE, _DEPTHS)
    return None


def _set_limit(pid: int, limit: int | None) -> None:
    """Set the limit, or lift it for None. A process that has gone, or may not have so high a limit, is left alone."""
    if sys.platform == "linux":
        with suppress(OSError, ValueError):
            _, hard = resource.prlimit(pid, _RLIMIT_LOCKS)
            resource.prlimit(pid, _RLIMIT_LOCKS, (hard if limit is None else limit, hard))
