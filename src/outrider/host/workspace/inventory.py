"""Lists what a checkout holds: its links and submodules, and the dependencies and files that git leaves out."""

import functools
import os
import re
from dataclasses import dataclass, field

from outrider.host.background_call import in_background
from outrider.host.git.command import Git

NODE_MODULES = "node_modules"

_LINK_MODE = "120000"
_SUBMODULE_MODE = "160000"
# Their tools make these environments again when they need them.
_THROWAWAY_FOLDERS = frozenset((".tox", ".nox"))


@dataclass
class Inventory:
    """The files of a checkout and its submodules. Paths are relative to the top."""

    tracked: list[str] = field(default_factory=list)
    untracked: list[str] = field(default_factory=list)
    ignored: list[str] = field(default_factory=list)  # A folder stands for all that is in it.
    links: list[str] = field(default_factory=list)
    node_modules: list[str] = field(default_factory=list)
    environments: list[str] = field(default_factory=list)  # Python's.

    @property
    def files(self) -> list[str]:
        """The files that git does not ignore."""
        return self.tracked + self.untracked


def is_environment(folder: str) -> bool:
    """Whether the folder is a virtual environment, or a conda environment other than conda's own."""

    def has(name: str) -> bool:
        return os.path.exists(os.path.join(folder, name))

    return has("pyvenv.cfg") or (has("conda-meta") and not has("condabin"))


def submodules_of(top: str) -> dict[str, str]:
    """The commit that git's index records for each submodule, by its path."""
    return _entries_with_mode(_ls_files(top, "--stage"), _SUBMODULE_MODE)


def take_inventory(top: str) -> Inventory:
    """Ask git what the checkout holds, and find the dependency folders among what it does not track."""
    found = Inventory()
    _add_repository(found, top, "")
    for folder in dependency_folders(top, [*found.ignored, *found.untracked]):
        is_committed = any(name.startswith(f"{folder}/") for name in found.tracked)
        is_throwaway = not _THROWAWAY_FOLDERS.isdisjoint(folder.split("/"))
        if is_committed or is_throwaway:
            continue
        if os.path.basename(folder) == NODE_MODULES:
            found.node_modules.append(folder)
        else:
            found.environments.append(folder)
    found.links += [name for name in found.untracked if os.path.islink(os.path.join(top, name))]
    return found


def dependency_folders(top: str, names: list[str]) -> list[str]:
    """The outermost `node_modules` and Python environments that are among `names`, or hold one of them."""

    @functools.cache
    def outermost(name: str) -> str | None:
        parent, base = os.path.split(name)
        if parent and outermost(parent):
            return outermost(parent)
        path = os.path.join(top, name)
        if os.path.isdir(path) and (base == NODE_MODULES or is_environment(path)):
            return name
        return None

    return sorted(set(filter(None, map(outermost, names))))


def _add_repository(found: Inventory, top: str, prefix: str) -> None:
    """Add the repository at `prefix`, which is empty for the checkout itself, and then its submodules."""
    here = os.path.join(top, prefix)
    with in_background(lambda: _others(here, "--ignored", "--directory")) as ignored:
        untracked = _others(here)
        index = _ls_files(here, "--stage")
    found.ignored += [prefix + name for name in ignored()]
    found.untracked += [prefix + name for name in untracked]
    found.tracked += [prefix + name for name in re.findall("\t([^\0]*)\0", index)]
    found.links += [prefix + name for name in _entries_with_mode(index, _LINK_MODE)]
    for name in _entries_with_mode(index, _SUBMODULE_MODE):
        if os.path.exists(os.path.join(here, name, ".git")):
            _add_repository(found, top, f"{prefix}{name}/")


def _entries_with_mode(index: str, mode: str) -> dict[str, str]:
    """The object of each entry of that mode, by its path. An entry reads `MODE OBJECT STAGE<tab>PATH`."""
    entries = re.findall(f"\0{mode} ([0-9a-f]+) [0-3]\t([^\0]*)", f"\0{index}")
    return {path: object_id for object_id, path in entries}


def _others(top: str, *options: str) -> list[str]:
    names = _ls_files(top, "--others", "--exclude-standard", *options).split("\0")[:-1]
    return [name.rstrip("/") for name in names]


def _ls_files(top: str, *options: str) -> str:
    return os.fsdecode(Git(top).run("ls-files", "-z", *options))
