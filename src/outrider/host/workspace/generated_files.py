"""The ignored files that installing a project in place leaves among its sources, and that importing it needs."""

import glob
import hashlib
import os
import re
import shutil

from outrider.host.files import read_if_there
from outrider.host.workspace import folder_copy
from outrider.host.workspace.inventory import Inventory, take_inventory
from outrider.host.workspace.lockfiles import LOCKFILES
from outrider.host.workspace.redirect import symlinks
from outrider.host.workspace.redirect.path_map import Redirects
from outrider.host.workspace.saved_state import Built

_COMPILED = (".so", ".dylib", ".node")
_C_SOURCES = (".c", ".cc", ".cpp", ".cxx", ".h", ".hpp")
# The endings of built files, and of the sources that they are built from.
_BUILT_FROM = {
    _COMPILED: (*_C_SOURCES, ".pyx", ".pxd", ".pxi", ".rs", ".f90", ".cu", ".go"),
    ("_pb2.py", "_pb2_grpc.py"): (".proto",),
}
_VERSION_FILE = re.compile(r"(\w*_)?version_*\.py|VERSION(\.txt)?")
_SAYS_GENERATED = re.compile(
    rb"generated (by|from|with)|auto-?generated|@generated|do not edit", re.IGNORECASE
)
_HEADER_BYTES = 500


def bring(origin: str, path: str, found: Inventory, scratch: str, redirects: Redirects) -> dict[str, Built]:
    """Copy them from `origin`, of which `found` is the inventory. Returns those that were built from sources."""
    built = {}
    digests: dict[tuple[str, ...], str] = {}
    for name in found.ignored:
        source = os.path.join(origin, name)
        target = os.path.join(path, name)
        if os.path.lexists(target) or not os.path.isdir(os.path.dirname(target)):
            continue
        for folder in _install_folders(source):
            copy = target + folder.removeprefix(source)
            folder_copy.copy_folder(folder, copy, scratch)
            symlinks.redirect_all(folder, copy, redirects)
        if not _is_generated(source):
            continue
        temporary = shutil.copy2(source, os.path.join(scratch, "generated"))
        shutil.move(temporary, target)
        if endings := _source_endings(name):
            if endings not in digests:
                digests[endings] = _digest(origin, found, endings)
            built[name] = Built(digests[endings], os.stat(target).st_mtime_ns)
    return built


def compiled_in(installed: str, users_installed: str, origin: str) -> dict[str, Built]:
    """The compiled modules of an installed package that are still those of the user's install."""
    modules = [entry.path for entry in symlinks.walk(installed) if entry.name.endswith(_COMPILED)]
    users = [path for path in modules if _is_copy_of(path, users_installed + path.removeprefix(installed))]
    digest = _digest(origin, take_inventory(origin), _BUILT_FROM[_COMPILED]) if users else ""
    return {module: Built(digest, os.stat(module).st_mtime_ns) for module in users}


def _is_copy_of(copy: str, original: str) -> bool:
    return os.path.isfile(original) and os.stat(original).st_mtime_ns == os.stat(copy).st_mtime_ns


def drop_stale(path: str, found: Inventory, built: dict[str, Built]) -> list[str]:
    """Delete the copies whose sources differ in the workspace, so that nothing passes on the user's build."""
    digests = {endings: _digest(path, found, endings) for endings in set(map(_source_endings, built))}
    dropped = []
    for name, copy in built.items():
        target = os.path.join(path, name)
        as_copied = os.path.isfile(target) and os.stat(target).st_mtime_ns == copy.copied_ns
        if as_copied and digests[_source_endings(name)] != copy.sources:
            os.unlink(target)
            dropped.append(name)
    return dropped


def is_installers(name: str) -> bool:
    """Whether an ignored file of that path is one that installing the project writes, and so nobody's work."""
    base = os.path.basename(name)
    if base in LOCKFILES or ".husky/_/" in name:
        return True
    return bool(_VERSION_FILE.fullmatch(base) or _source_endings(base))


def _install_folders(source: str) -> list[str]:
    """The metadata of an editable install, and the tree of links that a strict one imports from."""
    if source.endswith(".egg-info") and os.path.isdir(source):
        return [source]
    if os.path.basename(source) == "build":
        return glob.glob(os.path.join(glob.escape(source), "__editable__.*"))
    return []


def _is_generated(source: str) -> bool:
    folder, name = os.path.split(source)
    if not os.path.isfile(source) or not os.access(source, os.R_OK):
        return False
    if name.endswith(_COMPILED):
        # One that was compiled from a Python file would be imported in place of that file.
        return not os.path.exists(os.path.join(folder, name.partition(".")[0] + ".py"))
    if is_installers(name):
        return True
    return name.endswith(".py") and bool(_SAYS_GENERATED.search(read_if_there(source, _HEADER_BYTES) or b""))


def _source_endings(name: str) -> tuple[str, ...]:
    return next((sources for endings, sources in _BUILT_FROM.items() if name.endswith(endings)), ())


def _digest(top: str, found: Inventory, endings: tuple[str, ...]) -> str:
    digest = hashlib.sha256()
    installed = tuple(f"{folder}/" for folder in (*found.environments, *found.node_modules))
    for name in sorted(set(found.files)):
        file = os.path.join(top, name)
        if name.endswith(endings) and not name.startswith(installed) and os.path.isfile(file):
            with open(file, "rb") as source:
                digest.update(os.fsencode(name) + hashlib.file_digest(source, "sha256").digest())
    return digest.hexdigest()
