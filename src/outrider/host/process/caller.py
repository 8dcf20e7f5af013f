"""Whom the work in hand is for: that process's environment, umask and resource limits.

The daemon serves many callers, so it sets the current one for each request and each run. In any other process the
caller is the process itself. Every command imports this, so it imports next to nothing.
"""

from __future__ import annotations

import _thread
import os
import resource
from contextvars import ContextVar

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping
    from typing import Any

    Limits = Mapping[str, tuple[int, int]]

UNLIMITED = -1
USUAL_UMASK = 0o022  # For a run that 0.2.0 stored, which has none.

# By the names that `prlimit` gives them. A platform lacks some.
RESOURCES: dict[str, int] = {
    name.lower(): getattr(resource, f"RLIMIT_{name}")
    for name in ("AS", "CORE", "CPU", "DATA", "FSIZE", "MEMLOCK", "NOFILE", "NPROC", "RSS", "STACK")
    if hasattr(resource, f"RLIMIT_{name}")
}

_current: ContextVar[Caller | None] = ContextVar("caller", default=None)
_swapping_umask = _thread.allocate_lock()


class Caller:
    """`limits` gives each resource's soft and hard limit. `chose_env`: it wrote out a run's `env=` itself."""

    def __init__(
        self, env: Mapping[str, str], umask: int, limits: Limits, *, chose_env: bool = False
    ) -> None:
        self.env = env
        self.umask = umask
        self.limits = limits
        self.chose_env = chose_env

    def with_env(self, env: Mapping[str, str]) -> Caller:
        return Caller(env, self.umask, self.limits, chose_env=self.chose_env)

    def limits_out_of_reach(self) -> list[str]:
        """Those whose hard limit is higher than this process's, which it cannot raise for its children."""
        return [
            name
            for name, (_, own) in own_limits().items()
            if exceeds(self.limits.get(name, (own, own))[1], own)
        ]

    def fields(self) -> dict[str, Any]:
        """As JSON can carry it to a helper process, for `Caller(**fields)`. It holds secrets."""
        return {"env": dict(self.env), "umask": self.umask, "limits": dict(self.limits)}


def current() -> Caller:
    """A task, `in_thread` and `asyncio.to_thread` inherit it. A bare thread needs `threads.inheriting`."""
    return _current.get() or this_process()


def act_for(caller: Caller) -> None:
    """Make `caller` the current one for the rest of this task, and for the tasks and threads that it starts."""
    _current.set(caller)


def is_agents_shell(env: Mapping[str, str]) -> bool:
    """Cursor sets this variable in its agent's shell, and not in the user's terminal."""
    return bool(env.get("CURSOR_AGENT"))


def expanduser(path: str) -> str:
    """As `os.path.expanduser`, with the current caller's HOME."""
    home = current().env.get("HOME")
    if home and (path == "~" or path.startswith("~/")):
        return home.rstrip("/") + path[1:] or "/"
    return os.path.expanduser(path)


def this_process() -> Caller:
    return Caller(os.environ, _own_umask(), own_limits())


def own_limits() -> dict[str, tuple[int, int]]:
    limits = {}
    for name, number in RESOURCES.items():
        soft, hard = resource.getrlimit(number)
        limits[name] = _portable(soft), _portable(hard)
    return limits


def exceeds(limit: int, other: int) -> bool:
    return other != UNLIMITED and (limit == UNLIMITED or limit > other)


def _portable(limit: int) -> int:
    return UNLIMITED if limit == resource.RLIM_INFINITY else limit


def _own_umask() -> int:
    try:
        with open("/proc/self/status", "rb", buffering=0) as status:
            return int(status.read(256).partition(b"\nUmask:")[2].split()[0], 8)
    except (OSError, IndexError):
        # Elsewhere it can only be read by setting it. A file that is made meanwhile is private, not open.
        with _swapping_umask:
            umask = os.umask(0o077)
            os.umask(umask)
        return umask
