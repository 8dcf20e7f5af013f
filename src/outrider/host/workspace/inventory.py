"""What a checkout holds: its links and submodules, and the dependencies and other files that git leaves out."""

import functools
import os
from dataclasses import dataclass, field

from outrider.host.git import Git

NODE_MODULES = "node_modules"
LINK, SUBMODULE = "120000", "160000"

# Their tools make these again when they need them.
_THROWAWAY = (".tox", ".nox")


@dataclass
class Inventory:
    """Paths are relative to the checkout, and include those in its submodules."""

    tracked: list[str] = field(default_factory=list)
    untracked: list[str] = field(default_factory=list)
    ignored: list[str] = field(default_factory=list)  # A folder stands for all that is in it.
    links: list[str] = field(default_factory=list)
    node_modules: list[str] = field(default_factory=list)
    environments: list[str] = field(default_factory=list)  # Python's.


def is_environment(folder: str) -> bool:
    """Whether it is a virtual environment, or a conda environment other than conda's own."""

    def has(name: str) -> bool:
        return os.path.exists(os.path.join(folder, name))

    return has("pyvenv.cfg") or (has("conda-meta") and not has("condabin"))


def index_of(top: str) -> list[tuple[str, str, str]]:
    """The mode, object and path of each entry in git's index."""
    entries = []
    for line in _list(top, "--stage"):
        details, _, name = line.partition("\t")
        mode, object_id, _ = details.split()
        entries.append((mode, object_id, name))
    return entries


def survey(top: str) -> Inventory:
    found = Inventory()
    _add_repository(found, top, "")
    for folder in dependency_folders(top, [*found.ignored, *found.untracked]):
        is_committed = any(name.startswith(f"{folder}/") for name in found.tracked)
        if is_committed or set(_THROWAWAY) & set(folder.split("/")):
            continue
        (found.node_modules if os.path.basename(folder) == NODE_MODULES else found.environments).append(
            folder
        )
    found.links += [name for name in found.untracked if os.path.islink(os.path.join(top, name))]
    return found


def dependency_folders(top: str, names: list[str]) -> list[str]:
    """The outermost `node_modules` and Python environments that are among `names`, or hold one of them."""

    @functools.cache
    def outermost(name: str) -> str | None:
        parent, base = os.path.split(name)
        if parent and (found := outermost(parent)):
            return found
        path = os.path.join(top, name)
        return name if os.path.isdir(path) and (base == NODE_MODULES or is_environment(path)) else None

    return sorted(set(filter(None, map(outermost, names))))


def _add_repository(found: Inventory, top: str, prefix: str) -> None:
    here = os.path.join(top, prefix)
    others = ("--others", "--exclude-standard")
    found.untracked += [prefix + name.rstrip("/") for name in _list(here, *others)]
    found.ignored += [prefix + name.rstrip("/") for name in _list(here, *others, "--ignored", "--directory")]
    for mode, _, name in index_of(here):
        found.tracked.append(prefix + name)
        if mode == LINK:
            found.links.append(prefix + name)
        elif mode == SUBMODULE and os.path.exists(os.path.join(here, name, ".git")):
            _add_repository(found, top, f"{prefix}{name}/")


def _list(top: str, *options: str) -> list[str]:
    return os.fsdecode(Git(top).run("ls-files", "-z", *options)).split("\0")[:-1]
