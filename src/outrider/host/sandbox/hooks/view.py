"""What the guard knows of the sandbox that a call came from: whose it is, and which files it shows where."""

from __future__ import annotations

import json
import os

from outrider.host.files import write_whole
from outrider.host.sandbox.policy import HIDDEN, Mount, Policy

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_FILE_NAME = "sandbox.json"
_SYSTEMS_OWN = ("/dev", "/proc")  # Every sandbox has these, without a mount.


def shown_folder(folder: str) -> str:
    """Return the one part of a hook socket's folder that the sandbox sees."""
    return os.path.join(folder, "shown")


def socket_in(folder: str) -> str:
    return os.path.join(shown_folder(folder), "socket")


class SandboxView:
    """It is stored beside the hook socket, where nothing inside can read or change it."""

    def __init__(self, policy: Policy, **fields: Any) -> None:
        self.mark = ""  # The run's id, or the worker's mark.
        self.tree = ""  # The top of its checkout.
        self.cwd = ""  # Where its agent starts.
        self.user_home = ""  # HOME inside.
        self.state = ""  # Outrider's state folder.
        # How to start each installation's hook outside: Python and the launcher. The first is that of `state`.
        self.launchers: list[tuple[str, str]] = []
        vars(self).update(fields)
        self._policy = policy
        self._mounts = {mount.path: mount for mount in policy.in_order()}

    @classmethod
    def read(cls, folder: str) -> SandboxView:
        with open(os.path.join(folder, _FILE_NAME), "rb") as file:
            fields = json.load(file)
        return cls(Policy.from_json(fields.pop("policy")), **fields)

    def write(self, folder: str) -> None:
        fields = {name: value for name, value in vars(self).items() if not name.startswith("_")}
        # The policy's variables may hold secrets.
        fields["policy"] = Policy(self._policy.level, self._policy.mounts).to_json()
        write_whole(os.path.join(folder, _FILE_NAME), json.dumps(fields).encode())

    def mount_of(self, path: str) -> Mount | None:
        """Return the mount that decides about a path, which is absolute and normal."""
        while path not in self._mounts:
            if path == "/":
                return None
            path = os.path.dirname(path)
        return self._mounts[path]

    def outside(self, path: str) -> str:
        """Return where the file is that the sandbox has at `path`, or nothing if it can have none there.

        The path is absolute and normal, and no folder above it is a symlink.
        """
        mount = self.mount_of(path)
        if mount and mount.access != HIDDEN:
            return mount.source + path.removeprefix(mount.path)
        folder = path.rstrip("/") + "/"
        leads_to_mount = any(other.startswith(folder) for other in self._mounts)
        is_systems_own = any(folder.startswith(f"{own}/") for own in _SYSTEMS_OWN)
        return path if leads_to_mount or is_systems_own else ""
