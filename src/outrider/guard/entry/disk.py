"""The disk as the call that is being judged sees it. A sandbox has a home and a temporary folder of its own.

Each function is like its namesake in `os.path` or `os`, and takes an absolute path as the call would name it.
"""

from __future__ import annotations

import os
from contextlib import contextmanager
from contextvars import ContextVar

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from outrider.host.sandbox.hooks.view import SandboxView

_sandbox: ContextVar[SandboxView | None] = ContextVar("sandbox", default=None)


@contextmanager
def seen_from(sandbox: SandboxView | None) -> Iterator[None]:
    """Within this, paths are those of the sandbox. With None they are the user's."""
    token = _sandbox.set(sandbox)
    try:
        yield
    finally:
        _sandbox.reset(token)


def current_sandbox() -> SandboxView | None:
    return _sandbox.get()


def locate(path: str, *, follow_link: bool = True) -> str:
    """Return the path by which this process opens that file. It is empty if there can be no such file."""
    sandbox = _sandbox.get()
    return sandbox.locate(path, follow_link=follow_link) if sandbox else path


def is_users(path: str) -> bool:
    """Whether a change at `path` would reach the user's own file of that name."""
    sandbox = _sandbox.get()
    return sandbox is None or sandbox.can_change(path)


def realpath(path: str) -> str:
    sandbox = _sandbox.get()
    return sandbox.realpath(path) if sandbox else os.path.realpath(path)


def exists(path: str) -> bool:
    return os.path.exists(locate(path))


def lexists(path: str) -> bool:
    return os.path.lexists(locate(path, follow_link=False))


def isdir(path: str) -> bool:
    return os.path.isdir(locate(path))


def isfile(path: str) -> bool:
    return os.path.isfile(locate(path))


def islink(path: str) -> bool:
    sandbox = _sandbox.get()
    return bool(sandbox.link_target(path)) if sandbox else os.path.islink(path)


def listdir(path: str) -> list[str]:
    return os.listdir(locate(path))
