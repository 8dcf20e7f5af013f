"""A channel's folder: the protocol's files, and ours beside them under `outrider/`."""

from __future__ import annotations

import contextlib
import fcntl
import json
import os
import time

from outrider.core.errors import PairError
from outrider.host.files import read_if_there, write_whole

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

CHANNELS = ".cursor-pair"
ROLES = ("external", "cursor")


class Channel:
    """The channel at `path`, as typed. Its project is always two levels up."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.folder = os.path.abspath(path)
        self.project = os.path.realpath(os.path.dirname(os.path.dirname(self.folder)))

    def require_present(self) -> None:
        if not os.path.isfile(self.file("channel.json")):
            raise PairError(
                f"There is no channel at {self.path}.",
                "Give the path that `outrider pair new` printed, from the folder where it ran.",
            )

    @property
    def closed(self) -> bool:
        return os.path.exists(self.file("outrider/closed"))

    def require_open(self) -> None:
        self.require_present()
        if self.closed:
            raise PairError(
                f"The channel {self.path} is closed.", "Stop listening; `outrider pair new` starts another."
            )

    def file(self, name: str) -> str:
        return f"{self.folder}/{name}"

    def own(self, name: str) -> str:
        """The path for a file that only Outrider knows, with its folders made."""
        *folders, last = ["outrider", *name.split("/")]
        path = self.folder
        for folder in folders:
            path = f"{path}/{folder}"
            with contextlib.suppress(FileExistsError):
                os.mkdir(path)
            refuse_symlink(path)
        return f"{path}/{last}"

    def load(self, name: str) -> dict[str, Any]:
        """One of our records; empty if it was never saved."""
        path = self.file(f"outrider/{name}")
        try:
            return dict(json.loads(read_if_there(path) or b"{}"))
        except (ValueError, TypeError):
            raise PairError(f"{path} is damaged.", "Delete it, or start a new channel.") from None

    def save(self, name: str, record: dict[str, Any]) -> None:
        write_whole(self.own(name), json.dumps(record).encode())

    @contextlib.contextmanager
    def locked(self, name: str, *, wait: bool = True) -> Iterator[bool]:
        """Hold a lock that ends with this process. Yields false if another has it and `wait` is off."""
        with open(self.own(f"{name}.lock"), "ab", opener=plain) as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
                held = True
            except BlockingIOError:
                held = False
            yield held


def other(role: str) -> str:
    return ROLES[role == ROLES[0]]


def timestamp(at_ns: int | None = None) -> str:
    seconds, rest = divmod(time.time_ns() if at_ns is None else at_ns, 10**9)
    return f"{time.strftime('%Y-%m-%dT%H:%M:%S', time.gmtime(seconds))}.{rest // 10**6:03}Z"


def plain(path: str, flags: int) -> int:
    """An `opener` that follows no symlink: a channel may have come with a cloned repository."""
    return os.open(path, flags | os.O_NOFOLLOW, 0o666)


def refuse_symlink(path: str) -> None:
    if os.path.islink(path):
        raise PairError(f"{path} is a symlink.", "A channel holds only plain files and folders: remove it.")


def read_counter(path: str) -> int | None:
    """None if the file is missing, empty or no number."""
    text = (read_if_there(path, 64) or b"").decode("utf-8-sig", "replace").strip()
    return int(text) if text.isascii() and text.isdigit() else None


def overwrite(path: str, text: str) -> None:
    """Rewrite a tiny file, which is trimmed when read, so that no reader or kill ever finds it empty.

    It is done in place, since replacing a file waits for the disk.
    """
    data = text.encode()
    descriptor = plain(path, os.O_WRONLY | os.O_CREAT)
    try:
        if os.write(descriptor, data.ljust(os.fstat(descriptor).st_size)) > len(data):
            os.ftruncate(descriptor, len(data))
    finally:
        os.close(descriptor)
