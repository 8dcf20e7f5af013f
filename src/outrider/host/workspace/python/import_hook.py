"""Makes a Python that runs in a workspace import the workspace's files in place of the user's.

This file is copied beside each workspace, and runs in the project's interpreter: any Python from 3.7 on, without
Outrider. It serves where no file of ours can be rewritten, as for an editable install in the system's Python.
"""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType


def _read(path: str) -> str:
    """A relative `path` is that of a file beside this one."""
    with open(os.path.join(os.path.dirname(__file__), path), "rb") as file:
        return os.fsdecode(file.read())


def _read_folders() -> list[tuple[str, str]]:
    lines = _read("folders").split("\0\0")
    folders = [(line.partition("\0")[0], line.partition("\0")[2]) for line in lines]
    # The standard library stays where it is, even inside the user's checkout.
    library = os.path.realpath(os.path.dirname(os.__file__))
    return [(library, library), *folders]


class Redirector:
    """Asks the other finders, and moves what they find in the user's folders to the workspace."""

    def __init__(self) -> None:
        self._folders = _read_folders()
        self._real_folders: dict[str, str] = {}

    def own(self, path: str) -> str:
        """The workspace's counterpart of `path`, or `path` itself if it is not the user's."""
        if not os.path.isabs(path):
            return path
        if path not in self._real_folders:
            self._real_folders[path] = os.path.realpath(path)
        real = self._real_folders[path]
        for source, target in self._folders:
            if _is_inside(real, source):
                return path if source == target else target + real[len(source) :]
        return path

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            spec = finder.find_spec(name, path, target) if hasattr(finder, "find_spec") else None
            if spec is not None:
                return self._moved(spec)
        return None

    def _moved(self, spec: ModuleSpec) -> ModuleSpec:
        if isinstance(spec.submodule_search_locations, list):
            spec.submodule_search_locations = list(map(self.own, spec.submodule_search_locations))
        if not spec.has_location or not spec.origin:
            return spec
        folder, name = os.path.split(spec.origin)
        file = self.own(spec.origin) if os.path.islink(spec.origin) else os.path.join(self.own(folder), name)
        if file == spec.origin:
            return spec
        from importlib.util import spec_from_file_location

        locations = spec.submodule_search_locations
        moved = spec_from_file_location(spec.name, file, submodule_search_locations=locations)
        if moved is None or not os.path.exists(file):
            raise ModuleNotFoundError(f"No module named {spec.name!r}", name=spec.name)
        return moved


def install() -> None:
    """It may be called again, after more `.pth` files have been read."""
    redirector = next((finder for finder in sys.meta_path if isinstance(finder, Redirector)), None)
    if redirector is None:
        redirector = Redirector()
    else:
        sys.meta_path.remove(redirector)
    sys.meta_path.insert(0, redirector)
    sys.path[:] = [redirector.own(entry) for entry in sys.path]


def leave_users_environment() -> None:
    """If this is the Python of one of the project's environments, start again as the workspace's copy of it.

    A shebang or a Makefile may name it in full, and what it installs would go into the user's environment.
    """
    arguments = getattr(sys, "orig_argv", None)  # From Python 3.10 on.
    if not arguments:
        return
    if _lacks_a_copy():
        import subprocess

        env = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
        subprocess.run([*_read("copier").split("\0"), sys.prefix], env=env, stdin=subprocess.DEVNULL)
    copy = Redirector().own(sys.prefix)
    python = os.path.join(copy, "bin", "python")
    if os.path.realpath(copy) != os.path.realpath(sys.prefix) and os.path.exists(python):
        os.execv(python, [python, *arguments[1:]])


def _lacks_a_copy() -> bool:
    """Whether this is a virtual environment that the workspace does not know, with the user's checkout installed."""
    prefix = os.path.realpath(sys.prefix)
    folders = _read_folders()
    is_known = any(_is_inside(prefix, source) or _is_inside(source, prefix) for source, _ in folders)
    if sys.prefix == sys.base_prefix or is_known:
        return False
    redirector = Redirector()
    return any(redirector.own(folder) != folder for folder in _folders_installed())


def _folders_installed() -> Iterator[str]:
    """The folders from which this environment's packages were installed, editable or not."""
    site = os.path.join(sys.prefix, "lib", "python{}.{}".format(*sys.version_info), "site-packages")
    for name in os.listdir(site) if os.path.isdir(site) else ():
        note = os.path.join(site, name, "direct_url.json")
        if name.endswith(".egg-link"):
            yield _read(os.path.join(site, name)).partition("\n")[0]
        elif name.endswith(".dist-info") and os.path.isfile(note):
            from urllib.parse import unquote

            yield unquote(_read(note).partition('"file://')[2].partition('"')[0])


def _is_inside(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder + "/")


def run_next_sitecustomize() -> None:
    """Ours hides any other `sitecustomize`, which must still run."""
    ours = sys.modules.pop("sitecustomize")
    # A workspace of a workspace has two of these folders.
    sys.path[:] = [entry for entry in sys.path if not entry.endswith(".outrider/imports")]
    try:
        __import__("sitecustomize")
    except ImportError as error:
        if error.name != "sitecustomize":
            raise
    finally:
        sys.modules.setdefault("sitecustomize", ours)
