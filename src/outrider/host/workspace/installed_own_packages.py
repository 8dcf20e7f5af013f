"""Copies of the project's own packages that an installer made, as `pip install .` and pnpm's `file:` do.

Tests import the copy and not the source, so each is kept in step with the workspace's source.
"""

import filecmp
import glob
import json
import os
import shutil
from collections.abc import Iterator
from typing import NamedTuple
from urllib.parse import unquote

from outrider.host.workspace import folder_copy
from outrider.host.workspace.inventory import Inventory
from outrider.host.workspace.python import environment_copy
from outrider.host.workspace.redirect import installer_files, symlinks
from outrider.host.workspace.redirect.path_map import is_inside
from outrider.host.workspace.saved_state import WorkspaceState

_CODE = (".py", ".js", ".mjs", ".cjs", ".ts")
_SOURCE_FOLDERS = ("src", "", "lib", "python")


class InstalledPackage(NamedTuple):
    """A package's folder or a single module: where its source is, and where it was installed."""

    source: str
    installed: str


def bring_up_to_date(copy: InstalledPackage, path: str, ours: Inventory, state: WorkspaceState) -> None:
    """Make the installed copy the same as its source. `ours` is the inventory of the workspace at `path`."""
    if not is_inside(copy.source, path):
        return
    if not os.path.lexists(copy.source):
        _delete(copy.installed)
        return
    files = [os.path.join(path, name) for name in ours.files]
    added = _update(copy, [file for file in files if is_inside(file, copy.source)], path)
    state.added_to_copies = sorted({*state.added_to_copies, *added})
    _drop_deleted(copy, state.origin + copy.source.removeprefix(path), state.added_to_copies)


def of_python(environment: str, origin: str, path: str) -> Iterator[InstalledPackage]:
    """Each package or module that was installed from a folder of the workspace at `path`."""

    def exists_or_was_deleted(source: str) -> bool:
        return os.path.exists(source) or os.path.exists(origin + source.removeprefix(path))

    for site in environment_copy.site_folders(environment):
        for note in glob.glob(os.path.join(glob.escape(site), "*.dist-info", "direct_url.json")):
            project = _folder_installed(note)
            if not project:
                continue
            installed = installer_files.text_of(os.path.join(os.path.dirname(note), "RECORD")) or ""
            names = {line.partition(",")[0].partition("/")[0] for line in installed.splitlines()}
            for name in names - {"", "..", "__pycache__"}:
                candidates = [os.path.join(project, folder, name) for folder in _SOURCE_FOLDERS]
                if sources := [
                    *filter(os.path.exists, candidates),
                    *filter(exists_or_was_deleted, candidates),
                ]:
                    yield InstalledPackage(sources[0], os.path.join(site, name))


def of_pnpm(path: str, ours: Inventory) -> Iterator[InstalledPackage]:
    for name in ours.node_modules:
        yield from _in_node_modules(os.path.join(path, name))


def _folder_installed(direct_url: str) -> str | None:
    """The folder that an install came from, unless it is editable."""
    try:
        note = json.loads(installer_files.text_of(direct_url) or "")
        return None if note["dir_info"].get("editable") else unquote(note["url"].removeprefix("file://"))
    except (ValueError, KeyError, TypeError, AttributeError):
        return None


def _in_node_modules(node_modules: str) -> Iterator[InstalledPackage]:
    """pnpm names such a copy's folder NAME@file+PATH, with a plus for each slash."""
    for folder in glob.glob(os.path.join(glob.escape(node_modules), ".pnpm", "*@file+*")):
        package, _, source_path = os.path.basename(folder).partition("@file+")
        package = package.replace("+", "/")
        source_path = source_path.replace("+", "/")
        # Peer dependencies are named after an underscore.
        for name in (source_path, source_path.partition("_")[0]):
            source = os.path.normpath(os.path.join(node_modules, "..", name))
            if os.path.isdir(source):
                yield InstalledPackage(source, os.path.join(folder, "node_modules", package))
                break


def _update(copy: InstalledPackage, files: list[str], top: str) -> list[str]:
    """Returns the files that the installed copy lacked. `top` is the workspace."""
    added = []
    for file in filter(os.path.isfile, files):
        target = copy.installed + file.removeprefix(copy.source)
        # A link that a sandboxed agent has left must not make us read or write the user's files for it.
        if not (is_inside(os.path.realpath(file), top) and _stays_in(target, copy.installed)):
            continue
        if not os.path.isfile(target):
            added.append(target)
        elif filecmp.cmp(file, target, shallow=False):
            continue
        os.makedirs(os.path.dirname(target), exist_ok=True)
        # A new file, since the old one may be a hard link to an installer's cache.
        os.replace(shutil.copy(file, f"{target}.{os.urandom(4).hex()}.outrider"), target)
    return added


def _stays_in(path: str, folder: str) -> bool:
    return is_inside(os.path.realpath(path), os.path.realpath(folder))


def _drop_deleted(copy: InstalledPackage, users_source: str, added: list[str]) -> None:
    """Code that only the copy has was generated by its build, unless we added it or the user's source has it."""
    for entry in symlinks.walk(copy.installed):
        inside = entry.path.removeprefix(copy.installed)
        if os.path.exists(copy.source + inside):
            continue
        if entry.path in added or (entry.name.endswith(_CODE) and os.path.exists(users_source + inside)):
            os.unlink(entry.path)


def _delete(installed: str) -> None:
    if os.path.isfile(installed):
        os.unlink(installed)
    else:
        folder_copy.delete_folder(installed)
