"""What the guard knows of the sandbox that a call came from: whose it is, and which files it shows where."""

from __future__ import annotations

import json
import os
import sys
from functools import cached_property

from outrider.host.files import write_whole
from outrider.host.sandbox.policy import HIDDEN, LINK, WRITE, Mount, Policy, is_within

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_FILE_NAME = "sandbox.json"
_MOST_LINKS = 40  # The kernel follows no more.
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
        self.git_folder = ""  # Where its view of git is kept; see `host/sandbox/git`.
        self.state = ""  # Outrider's state folder.
        # How to start each installation's hook outside: Python and the launcher. The first is that of `state`.
        self.launchers: list[tuple[str, str]] = []
        vars(self).update(fields)
        self._policy = policy

    @cached_property
    def _mounts(self) -> dict[str, Mount]:
        """By their paths. Seatbelt moves nothing, so there each file is where the user has it."""
        if sys.platform == "darwin":
            return {"/": Mount("/", WRITE)}
        return {mount.path: mount for mount in self._policy.in_order()}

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

    def _mount_of(self, path: str) -> Mount | None:
        """Return the mount that decides about a path, which is absolute and normal."""
        while path not in self._mounts:
            if path == os.path.dirname(path):
                return None
            path = os.path.dirname(path)
        return self._mounts[path]

    def can_change(self, path: str) -> bool:
        """Whether a program inside can change the user's own file at `path`, above which there is no symlink."""
        mount = self._mount_of(path)
        return mount is not None and mount.access == WRITE and mount.source == mount.path

    def locate(self, path: str, *, follow_link: bool) -> str:
        """Return where the file is that the sandbox has at `path`, or nothing if it can have none there."""
        folder, name = os.path.split(path)
        if follow_link or name in ("", ".", ".."):
            return self._outside(self.realpath(path))
        return self._outside(os.path.join(self.realpath(folder), name))

    def realpath(self, path: str) -> str:
        """As `os.path.realpath` would answer inside."""
        real = "/"
        names = path.split("/")[::-1]
        links_left = _MOST_LINKS
        while names:
            step = os.path.normpath(os.path.join(real, names.pop()))
            target = self._read_link(step) if links_left else ""
            if target:
                links_left -= 1
                names += target.split("/")[::-1]
                real = "/" if os.path.isabs(target) else real
            else:
                real = step
        return real

    def link_target(self, path: str) -> str:
        """Return what the symlink at `path` says, or nothing if there is none."""
        folder, name = os.path.split(path)
        return self._read_link(os.path.join(self.realpath(folder), name))

    def _read_link(self, path: str) -> str:
        mount = self._mount_of(path)
        if mount is None:
            return ""
        if mount.path == path:
            return mount.source if mount.access == LINK else ""
        try:
            return os.readlink(self._outside(path))
        except (OSError, ValueError):
            return ""

    def _outside(self, path: str) -> str:
        """As `locate`, for a path that is normal, and above which there is no symlink."""
        mount = self._mount_of(path)
        if mount and mount.access != HIDDEN:
            return mount.source + path.removeprefix(mount.path)
        leads_to_mount = any(is_within(other, path) for other in (*self._mounts, *_SYSTEMS_OWN))
        return path if leads_to_mount else ""
