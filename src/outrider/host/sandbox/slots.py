"""What a running sandbox holds on Linux: a layer over the caches, and the folders reserved in its workspace.

The kernel lets only one sandbox at a time use a layer. So each takes the first free slot of its repository,
which is a lock that lasts as long as a process lives inside.

To keep a program from making a folder such as `.cursor`, an empty one must be there to mount on. Removing it
would lift that mount in every sandbox. So it is written down, and the last sandbox to leave removes it.
"""

import itertools
import os
import time
from contextlib import suppress

from outrider.host import files
from outrider.host.paths import private_folder
from outrider.host.sandbox import bubblewrap
from outrider.host.sandbox.policy import CACHE, RESERVED, Policy

_FLUSH_S = 5
_LOCK = "lock"
_WORKSPACE = "workspace"
_PLACEHOLDERS = "placeholders"


class Slot:
    """`descriptor` holds the lock, and is for the sandbox to inherit. `folder` has the layers."""

    def __init__(self, policy: Policy) -> None:
        self._shared = private_folder(policy.shared)
        self._slots = os.path.join(policy.shared, "slots")
        turn = self._take_turn()
        try:
            self.folder, self.descriptor = self._first_free()
            _write(os.path.join(self.folder, _WORKSPACE), [policy.workspace])
            self._make_layers(policy)
            self._make_placeholders(policy)
        finally:
            os.close(turn)

    def release(self) -> None:
        """Remove the placeholders that no other sandbox stands on, also those that a crash left."""
        turn = self._take_turn()
        try:
            busy = [folder for folder in busy_in(self._shared) if folder != self.folder]
            in_use = {path for folder in busy for path in _read(os.path.join(folder, _WORKSPACE))}
            list_file = os.path.join(self._shared, _PLACEHOLDERS)
            kept = []
            for path in _read(list_file):
                if os.path.dirname(path) in in_use:
                    kept.append(path)
                    continue
                with suppress(OSError):  # The user has put something in it, or it is gone.
                    os.rmdir(path)
            _write(list_file, kept)
            _write(os.path.join(self.folder, _WORKSPACE), [])
        finally:
            os.close(self.descriptor)
            os.close(turn)

    def _take_turn(self) -> int:
        descriptor = files.lock(os.path.join(self._shared, _LOCK), wait=True)
        assert descriptor is not None
        return descriptor

    def _first_free(self) -> tuple[str, int]:
        numbers = itertools.count()
        while True:
            folder = os.path.join(self._slots, str(next(numbers)))
            os.makedirs(folder, exist_ok=True)
            descriptor = _lock_unless_in_use(folder)
            if descriptor is not None:
                return folder, descriptor

    def _make_layers(self, policy: Policy) -> None:
        for mount in policy.in_order():
            if mount.access == CACHE:
                for folder in bubblewrap.layer_folders(mount, self.folder):
                    os.makedirs(folder, exist_ok=True)

    def _make_placeholders(self, policy: Policy) -> None:
        reserved = [mount.path for mount in policy.in_order() if mount.access == RESERVED]
        missing = [path for path in reserved if not os.path.lexists(path)]
        if not missing:
            return
        list_file = os.path.join(self._shared, _PLACEHOLDERS)
        _write(list_file, [*_read(list_file), *missing])
        for path in missing:
            with suppress(PermissionError):  # Then nothing inside can make it either.
                files.make_folders(path)


def _lock_unless_in_use(slot: str) -> int | None:
    """A slot that was released stays locked while the kernel flushes its layers. What they hold is worth a wait."""
    deadline = time.monotonic() + _FLUSH_S
    while True:
        descriptor = files.lock(os.path.join(slot, _LOCK))
        if descriptor is not None or _read(os.path.join(slot, _WORKSPACE)) or time.monotonic() > deadline:
            return descriptor
        time.sleep(0.002)


def busy_in(shared: str) -> list[str]:
    """The folders of the slots in which one of that repository's sandboxes lives."""
    slots = os.path.join(shared, "slots")
    folders = [os.path.join(slots, name) for name in os.listdir(slots)] if os.path.isdir(slots) else []
    return [folder for folder in folders if files.is_locked(os.path.join(folder, _LOCK))]


def _read(path: str) -> list[str]:
    return [os.fsdecode(entry) for entry in (files.read_if_there(path) or b"").split(b"\0") if entry]


def _write(path: str, entries: list[str]) -> None:
    """Not `write_whole`, which waits for the disk. Whoever reads or writes these has taken a turn."""
    files.remove(path)
    if entries:
        with open(path, "wb", opener=files.private) as file:
            file.write(b"\0".join(map(os.fsencode, entries)))
