"""What one sandbox was shown of the repositories in its workspace, and where the parts of that are kept.

All of it is in one folder, which the sandbox cannot see as a whole:

    view.json     the `View`
    shown/        settings and ignore files, which are read-only inside
    N/start/      repository N as it was at first
    N/inside.git/ the private git folder, which is the only part that the sandbox can write
    N/copy/       the data of that folder, under settings of ours; see `safe_copy.py`
"""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from outrider.host.files import lock, read_if_there, write_whole
from outrider.host.git.pointers import PRIVATE_NAME
from outrider.host.sandbox.policy import Mount

LOCK = "lock"

_NOTES = "notes.json"


class Repository(NamedTuple):
    """A checkout that has a private git folder."""

    top: str
    real: str  # The git folder that has its HEAD and index.
    common: str  # The one that has its refs and objects. It differs from `real` in a linked worktree.
    folder: str  # Ours.
    lfs: str  # Where Git LFS keeps its files.
    is_sparse: bool
    head: str  # The text of HEAD at first.
    loose_refs: dict[str, str]  # At first. The others are in `start`.
    index_signature: list[int]  # Of the private index at first.

    @property
    def start(self) -> str:
        return f"{self.folder}/start"

    @property
    def private(self) -> str:
        return f"{self.folder}/{PRIVATE_NAME}"

    @property
    def copy(self) -> str:
        return f"{self.folder}/copy"


class View(NamedTuple):
    top: str
    read_only: bool
    own: bool
    session: str
    began_ns: int
    caches: str  # A folder that outlasts the sandbox, or nothing.
    roots: list[str]  # The folders in which repositories are looked for.
    closed: list[str]  # Those within them that the sandbox cannot write.
    repositories: list[Repository]
    mounts: list[Mount]
    protected: list[str]  # The checkouts and bare repositories whose git folders the sandbox cannot change.
    watched: dict[str, str]  # Paths that git obeys and no mount can hold, and where each led at first.
    pointers: dict[str, str]  # The text of each `.git` file that is swapped on disk.


def save(folder: str, view: View) -> None:
    fields = view._asdict()
    fields["mounts"] = [[mount.path, mount.access, mount.source] for mount in view.mounts]
    write_whole(_file(folder), json.dumps(fields).encode())


def load(folder: str) -> View | None:
    """Return the view, or None if there is none or it has ended."""
    text = read_if_there(_file(folder))
    if text is None or os.path.exists(f"{folder}/{_NOTES}"):
        return None
    fields = json.loads(text)
    fields["repositories"] = [Repository(*repository) for repository in fields["repositories"]]
    fields["mounts"] = [Mount(*mount) for mount in fields["mounts"]]
    return View(**fields)


def end(folder: str, notes: list[str]) -> None:
    """Mark the view as ended in one step, which also stores its notes."""
    if notes:
        write_whole(f"{folder}/{_NOTES}", json.dumps(notes).encode())
    else:
        os.unlink(_file(folder))


def notes(folder: str) -> list[str]:
    return list(json.loads(read_if_there(f"{folder}/{_NOTES}") or b"[]"))


@contextmanager
def locked(folder: str) -> Iterator[None]:
    descriptor = lock(f"{folder}/{LOCK}", wait=True)
    assert descriptor is not None
    try:
        yield
    finally:
        os.close(descriptor)


def _file(folder: str) -> str:
    return f"{folder}/view.json"
