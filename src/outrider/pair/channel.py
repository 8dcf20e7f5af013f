"""A channel's folder, which holds the protocol's files, and under `outrider/` those that only we know."""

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
ROLES = ("external", "cursor")  # The agent in a terminal, and the one in the editor.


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
        """The path of a file in the channel's folder."""
        return f"{self.folder}/{name}"

    def own_file(self, name: str) -> str:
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
        """Read one of our JSON files. It is empty if it was never saved."""
        path = self.file(f"outrider/{name}")
        try:
            return dict(json.loads(read_if_there(path) or b"{}"))
        except (ValueError, TypeError):
            raise PairError(f"{path} is damaged.", "Delete it, or start a new channel.") from None

    def save(self, name: str, values: dict[str, Any]) -> None:
        """Write one of our JSON files, whole or not at all."""
        write_whole(self.own_file(name), json.dumps(values).encode())

    @contextlib.contextmanager
    def locked(self, name: str, *, wait: bool = True) -> Iterator[bool]:
        """Hold a lock that ends with this process. Yields false if another has it and `wait` is off."""
        operation = fcntl.LOCK_EX if wait else fcntl.LOCK_EX | fcntl.LOCK_NB
        with open(self.own_file(f"{name}.lock"), "ab", opener=open_no_symlink) as file:
            try:
                fcntl.flock(file, operation)
                held = True
            except BlockingIOError:
                held = False
            yield held


def other_role(role: str) -> str:
    return "cursor" if role == "external" else "external"


def timestamp(at_ns: int | None = None) -> str:
    """A time, by default the present, as the protocol writes it: in UTC, to the millisecond."""
    if at_ns is None:
        at_ns = time.time_ns()
    seconds, milliseconds = divmod(at_ns // 1_000_000, 1000)
    to_the_second = time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(seconds))
    return f"{to_the_second}.{milliseconds:03}Z"


def open_no_symlink(path: str, flags: int) -> int:
    """An `opener` that follows no symlink: a channel may have come with a cloned repository."""
    return os.open(path, flags | os.O_NOFOLLOW, 0o666)


def refuse_symlink(path: str) -> None:
    if os.path.islink(path):
        raise PairError(f"{path} is a symlink.", "A channel holds only plain files and folders: remove it.")


def read_counter(path: str) -> int | None:
    """The number in a file, or None if the file is missing, empty or holds no number."""
    text = (read_if_there(path, 64) or b"").decode("utf-8-sig", "replace").strip()
    return int(text) if text.isascii() and text.isdigit() else None


def overwrite(path: str, text: str) -> None:
    """Rewrite a tiny file, which is trimmed when read, so that no reader or kill ever finds it empty.

    It is done in place, since replacing a file waits for the disk.
    """
    data = text.encode()
    descriptor = open_no_symlink(path, os.O_WRONLY | os.O_CREAT)
    try:
        # Spaces cover a longer old text, until the file is cut to size.
        padded = data.ljust(os.fstat(descriptor).st_size)
        if os.write(descriptor, padded) > len(data):
            os.ftruncate(descriptor, len(data))
    finally:
        os.close(descriptor)
