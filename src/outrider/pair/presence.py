"""Knowing who is listening. Each listener locks a file of its own, so a dead one never shows as live."""

from __future__ import annotations

import contextlib
import fcntl
import os
import time

from outrider.host.files import remove
from outrider.pair.channel import Channel, open_no_symlink

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator


@contextlib.contextmanager
def present(channel: Channel, role: str) -> Iterator[str]:
    """Count as a listener, under a name that sorts after those who came before."""
    name = f"{time.time_ns():020}-{os.getpid()}"
    path = channel.own_file(f"{role}.listeners/{name}")
    with open(f"{path}.new", "wb", opener=open_no_symlink) as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        os.rename(file.name, path)
        try:
            yield name
        finally:
            remove(path)


def listeners(channel: Channel, role: str) -> list[str] | None:
    """The names of the live listeners. None if the role has only used cursor-pair, which leaves no sign."""
    folder = channel.file(f"outrider/{role}.listeners")
    try:
        names = os.listdir(folder)
    except FileNotFoundError:
        return None
    registered = [name for name in names if name.replace("-", "").isdigit()]  # Not those that end in `.new`.
    return [name for name in registered if _is_live(f"{folder}/{name}")]


def _is_live(path: str) -> bool:
    """Whether a listener holds this file's lock. A dead listener's file is removed."""
    try:
        with open(path, "rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except FileNotFoundError:
        return False
    remove(path)
    return False
