"""The caller on whose behalf the current work is done: that process's environment, umask and resource limits.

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
    """A process's environment, umask and resource limits.

    `limits` gives each resource's soft and hard limit. `chose_env` says that the caller wrote out a run's `env=`.
    """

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
        """List the resources whose hard limit is above this process's, which it cannot raise for its children."""
        names = []
        for name, (_, own_hard) in own_limits().items():
            _, hard = self.limits.get(name, (own_hard, own_hard))
            if exceeds(hard, own_hard):
                names.append(name)
        return names

    def fields(self) -> dict[str, Any]:
        """Return the arguments of `Caller(**fields)`, which JSON can carry to a helper process. They hold secrets."""
        return {"env": dict(self.env), "umask": self.umask, "limits": dict(self.limits)}


def current() -> Caller:
    """Return the current caller.

    An asyncio task, `in_thread` and `asyncio.to_thread` inherit it. A bare thread needs `with_current_context`.
    """
    return _current.get() or this_process()


def act_for(caller: Caller) -> None:
    """Make `caller` the current one for the rest of this task, and for the tasks and threads that it starts."""
    _current.set(caller)


def is_agents_shell(env: Mapping[str, str]) -> bool:
    """Whether `env` is from the shell of Cursor's agent. Cursor sets this variable there, and not in a terminal."""
    return bool(env.get("CURSOR_AGENT"))


def expanduser(path: str) -> str:
    """Work like `os.path.expanduser`, with the current caller's HOME."""
    home = current().env.get("HOME")
    if home and (path == "~" or path.startswith("~/")):
        expanded = home.rstrip("/") + path[1:]
        return expanded or "/"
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
    """Whether one resource limit is higher than another. Either may be UNLIMITED."""
    return other != UNLIMITED and (limit == UNLIMITED or limit > other)


def _portable(limit: int) -> int:
    return UNLIMITED if limit == resource.RLIM_INFINITY else limit


def _own_umask() -> int:
    try:
        with open("/proc/self/status", "rb", buffering=0) as status:
            _, _, after_label = status.read(256).partition(b"\nUmask:")
            return int(after_label.split()[0], 8)
    except (OSError, IndexError):
        # Elsewhere it can only be read by setting it. A file that is made meanwhile is private, not open.
        with _swapping_umask:
            umask = os.umask(0o077)
            os.umask(umask)
        return umask
