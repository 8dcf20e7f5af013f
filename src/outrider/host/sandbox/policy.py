"""What one sandbox shows and allows. Both systems' sandboxes are generated from it. No I/O.

A keeper loads this module before it starts its agent, so it imports little.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# The levels, from the weakest to the strongest.
OFF = "off"
FILES = "files"
STRICT = "strict"
LEVELS = (OFF, FILES, STRICT)

# What a program inside may do at a path.
HIDDEN = "hidden"
READ = "read"
WRITE = "write"


class Mount:
    """One file or folder, with all that is below it. The deepest mount that holds a path decides.

    `source` is what appears at `path`, if that is not what the user has there.
    """

    def __init__(self, path: str, access: str, source: str = "") -> None:
        self.path = path
        self.access = access
        self.source = source or path


class Policy:
    """Nothing is visible but the `mounts`. `variables` are set for the program inside."""

    def __init__(
        self, level: str, mounts: Iterable[Mount] = (), variables: Mapping[str, str] | None = None
    ) -> None:
        self.level = level
        self.mounts = list(mounts)
        self.variables = dict(variables or {})

    def in_order(self) -> list[Mount]:
        """The mounts, each after those above it. Of two for one path, the one that was added later counts."""
        by_path = {mount.path: mount for mount in self.mounts}
        return sorted(by_path.values(), key=lambda mount: mount.path.split("/"))

    def to_json(self) -> dict[str, Any]:
        mounts = [[mount.path, mount.access, mount.source] for mount in self.mounts]
        return {"level": self.level, "mounts": mounts, "variables": self.variables}

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> Policy:
        mounts = (Mount(*mount) for mount in fields["mounts"])
        return cls(fields["level"], mounts, fields["variables"])
