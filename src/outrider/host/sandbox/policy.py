"""What one sandbox shows and allows. Both systems' sandboxes are generated from it. No I/O.

A keeper loads this module before it starts its agent, so it imports little.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# The levels, from the weakest to the strongest.
OFF = "off"
FILES = "files"
STRICT = "strict"
LEVELS = (OFF, FILES, STRICT)
# Inside, on Linux, a link whose text is the level. Unlike a variable, a program outside cannot forge it.
LEVEL_LINK = "/.outrider-sandbox"

# What a program inside may do at a path.
HIDDEN = "hidden"
READ = "read"
WRITE = "write"
CACHE = "cache"  # It reads the user's files, and what it writes goes to the repository's private layer.
RESERVED = "reserved"  # A folder that it can read, and can neither change nor make.
LINK = "link"  # A symbolic link to `source`.


class Mount:
    """One file or folder, with all that is below it. The deepest mount that holds a path decides.

    `source` is what appears at `path`, if that is not what the user has there.
    """

    def __init__(self, path: str, access: str, source: str = "") -> None:
        self.path = path
        self.access = access
        self.source = source or path


class Policy:
    """Nothing is visible but the `mounts`. `variables` are set for the program inside.

    `program` is the system's sandbox: bubblewrap or sandbox-exec.
    `workspace` is the checkout in which the work is done.
    `home` is the user's home, as its path is inside. `private_home` is the folder that appears there.
    `shared` is the folder that all sandboxes of one repository use, for their caches.
    `outriders` are the folders of Outrider's state and settings, which no setting can show.
    `written_elsewhere` are the folders besides the workspace that this sandbox or an earlier one could write.
    `hosts` and `ports` are what `strict` allows without an ask. `asker` says how its proxy asks the guard.
    `inbound_ports` are those of its own loopback to which the same ports of the machine's loopback lead.
    `refused_hosts` is kept by that proxy, for explaining a failure afterwards.
    """

    def __init__(
        self,
        level: str,
        mounts: Iterable[Mount] = (),
        variables: Mapping[str, str] | None = None,
        *,
        program: str = "bwrap",
        workspace: str = "",
        home: str = "",
        private_home: str = "",
        shared: str = "",
        outriders: Iterable[str] = (),
        written_elsewhere: Iterable[str] = (),
        hosts: Iterable[str] = (),
        ports: Iterable[int] = (),
        asker: Mapping[str, str | bool] | None = None,
        inbound_ports: Iterable[int] = (),
        refused_hosts: Iterable[str] = (),
    ) -> None:
        self.level = level
        self.mounts = list(mounts)
        self.variables = dict(variables or {})
        self.program = program
        self.workspace = workspace
        self.home = home
        self.private_home = private_home
        self.shared = shared
        self.outriders = list(outriders)
        self.written_elsewhere = list(written_elsewhere)
        self.hosts = list(hosts)
        self.ports = list(ports)
        self.asker = dict(asker or {})
        self.inbound_ports = list(inbound_ports)
        self.refused_hosts = list(refused_hosts)

    def in_order(self) -> list[Mount]:
        """The mounts, each after those above it. Of two for one path, the one that was added later counts."""
        links = [mount for mount in self.mounts if mount.access == LINK]
        by_path = {}
        for mount in self.mounts:
            path = _through(links, mount.path, is_link=mount.access == LINK)
            by_path[path] = Mount(path, mount.access, mount.source)
        return sorted(by_path.values(), key=lambda mount: mount.path.split("/"))

    def with_parents(self) -> Iterator[tuple[Mount, Mount | None]]:
        """The mounts in order, each with the mount in which it lies."""
        above: list[Mount] = []
        for mount in self.in_order():
            while above and not is_within(mount.path, above[-1].path):
                above.pop()
            yield mount, above[-1] if above else None
            above.append(mount)

    def mount_at(self, path: str) -> Mount | None:
        """The mount that decides what is at `path`."""
        path = _through([mount for mount in self.mounts if mount.access == LINK], path)
        holding = [mount for mount in self.in_order() if is_within(path, mount.path)]
        return holding[-1] if holding else None

    def access_at(self, path: str) -> str:
        """What a program inside may do with the user's own file at `path`."""
        mount = self.mount_at(path)
        if mount is None or self.is_private(mount):
            return HIDDEN
        return READ if mount.access == RESERVED else mount.access

    def is_private(self, mount: Mount) -> bool:
        """Whether the mount puts something of the sandbox's own in place of the user's."""
        own_folders = (self.private_home.rpartition("/")[0], self.shared)
        is_own = any(is_within(mount.source, folder) for folder in own_folders if folder)
        return is_own and mount.source != mount.path

    def to_json(self) -> dict[str, Any]:
        mounts = [[mount.path, mount.access, mount.source] for mount in self.mounts]
        return vars(self) | {"mounts": mounts}

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> Policy:
        mounts = [Mount(*mount) for mount in fields["mounts"]]
        return cls(**{**fields, "mounts": mounts})


def is_within(path: str, folder: str) -> bool:
    """Whether `path` is `folder` or lies below it. Links are not followed."""
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def _through(links: list[Mount], path: str, *, is_link: bool = False) -> str:
    """Where `path` leads. A path that is a link itself is followed only as far as its folder."""
    for link in links:
        if path.startswith(f"{link.path}/") or (path == link.path and not is_link):
            return link.source + path.removeprefix(link.path)
    return path
