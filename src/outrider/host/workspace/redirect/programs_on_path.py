"""Programs on PATH that lie outside the user's checkout but lead into it, as `npm link` and pipx make them."""

import os
import shlex
import shutil
from collections.abc import Iterator, Mapping

from outrider.host.workspace import folder_copy
from outrider.host.workspace.inventory import Inventory
from outrider.host.workspace.redirect import installer_files, symlinks
from outrider.host.workspace.redirect.path_map import Redirects

# They are large, and hold nothing of a project's. Under WSL, the last is slow too.
_SYSTEM = ("/bin", "/sbin", "/usr/bin", "/usr/sbin", "/mnt/c/")


def folder_of(private: str) -> str:
    return os.path.join(private, "bin")


def search_path(env: Mapping[str, str]) -> list[str]:
    return [folder for folder in env.get("PATH", os.defpath).split(os.pathsep) if os.path.isabs(folder)]


def linked(env: Mapping[str, str]) -> list[str]:
    """Where the links on PATH lead."""
    return [os.path.realpath(entry.path) for entry in _programs(search_path(env)) if entry.is_symlink()]


def shadow(private: str, env: Mapping[str, str], redirects: Redirects) -> None:
    """Give each such program a namesake that leads to the workspace, in a folder for the front of PATH."""
    own = folder_of(private)
    folder_copy.delete_folder(own)
    os.makedirs(own, exist_ok=True)
    outside = [folder for folder in search_path(env) if redirects.path(folder) == folder]
    for entry in _programs(outside):
        counterpart = redirects.path(entry.path)
        text = installer_files.text_of(entry.path, b"#!") or ""
        rewritten = installer_files.script(text, redirects)
        if (counterpart, rewritten) == (entry.path, text):
            continue
        if shutil.which(entry.name, path=env.get("PATH")) == entry.path:
            # Not a link: were its end missing, the shell would go on to the user's program.
            stand_in = rewritten or f'#!/bin/sh\nexec {shlex.quote(counterpart)} "$@"\n'
            installer_files.write(os.path.join(own, entry.name), stand_in, 0o755)


def keep_dependencies(private: str, origin: str, path: str, ours: Inventory) -> None:
    """Make `ln` do nothing when it is to link the user's dependencies in place of the workspace's copy.

    A set-up that was written for an empty worktree often asks for that, and would fail or reach the user's.
    """
    names = (*ours.environments, *ours.node_modules)
    real = shutil.which("ln", path=os.defpath)
    if not (names and real):
        return
    cases = [
        f"    {shlex.quote(os.path.join(origin, name))}) [ -d {shlex.quote(os.path.join(path, name))} ] && exit;;"
        for name in names
    ]
    lines = ["#!/bin/sh", "for word do case ${word%/} in", *cases, "esac; done", f'exec {real} "$@"\n']
    installer_files.write(os.path.join(folder_of(private), "ln"), "\n".join(lines), 0o755)


def _programs(folders: list[str]) -> Iterator[os.DirEntry[str]]:
    for folder in dict.fromkeys(folders):
        if not folder.startswith(_SYSTEM):
            yield from symlinks.walk(folder, depth=1)
