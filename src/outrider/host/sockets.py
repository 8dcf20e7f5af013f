"""Binds and connects Unix sockets at paths of any length."""

from __future__ import annotations

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

_LONGEST_PATH = 100  # macOS allows 104 bytes, Linux 108.


def reach(action: Callable[[str], None], path: str) -> None:
    """Call a socket's `bind` or `connect` with `path`, through a short-lived link if it is too long."""
    if len(os.fsencode(path)) <= _LONGEST_PATH:
        action(path)
        return
    folder, name = os.path.split(path)
    link = f"/tmp/outrider-{os.urandom(12).hex()}"
    os.symlink(folder, link)
    try:
        action(os.path.join(link, name))
    finally:
        os.unlink(link)
