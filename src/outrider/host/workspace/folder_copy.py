"""Copying and deleting whole folders. A copy shares no file with its source, and appears whole or not at all."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor

from outrider.core.errors import RepositoryError
from outrider.core.wording import one_line
from outrider.host.files import make_folders
from outrider.host.git import processes, stalled_commands
from outrider.host.git.threads import with_current_context
from outrider.host.process import caller
from outrider.host.process.own_processes import RUN_ID_VARIABLE
from outrider.host.process.spawn import spawn

# Where the file system can clone a file, GNU's cp does so by itself and Apple's does with -c.
_COPY = ("/bin/cp", "-RPpc") if sys.platform == "darwin" else ("cp", "-RPp")
_AT_ONCE = min(os.cpu_count() or 1, 4)
_NAMES_PER_COMMAND = 200
# These hold nearly all of an environment, so their content is shared out between the copiers.
_LARGE = re.compile(r"\.pnpm|lib|python\d[\d.]*t?|site-packages")


def copy_folder(source: str, target: str, scratch: str, without: tuple[str, ...] = ()) -> None:
    """Copy `source`, less its entries named in `without`. The copy is made in `scratch`, and then moved."""
    temporary = os.path.join(tempfile.mkdtemp(dir=scratch), "copy")
    with ThreadPoolExecutor(_AT_ONCE) as copiers:
        commands = _copy_commands(source, temporary, without)
        complaints = "".join(copiers.map(with_current_context(_run_copier), commands))
    if complaints:
        raise RepositoryError(
            f"{source} cannot be copied: {one_line(complaints, 300)}",
            "Check the permissions there, and the free space.",
        )
    make_folders(os.path.dirname(target))
    shutil.move(temporary, target)


def delete_folder(folder: str) -> None:
    """Delete all that can be, even where a tool made its cache read-only."""
    shutil.rmtree(folder, ignore_errors=True)
    for parent, names, _ in os.walk(folder):
        for path in (os.path.join(parent, name) for name in names):
            if not os.path.islink(path) and not os.access(path, os.R_OK | os.W_OK | os.X_OK):
                os.chmod(path, 0o700)
    shutil.rmtree(folder, ignore_errors=True)


def _copy_commands(source: str, target: str, without: tuple[str, ...] = ()) -> list[list[str]]:
    """Make the folder `target`, and return the commands that fill it."""
    make_folders(target)
    commands = []
    paths = []
    for entry in list(os.scandir(source)):
        if _LARGE.fullmatch(entry.name) and entry.is_dir(follow_symlinks=False):
            commands += _copy_commands(entry.path, os.path.join(target, entry.name))
        elif entry.name not in without:
            paths.append(entry.path)
    count = min(len(paths), max(2 * _AT_ONCE, len(paths) // _NAMES_PER_COMMAND))
    return commands + [[*_COPY, *paths[first::count], target] for first in range(count)]


def _run_copier(command: list[str]) -> str:
    """Run one `cp`, and return its error message, which is empty if it succeeded."""
    # Watched as a git is, so that it ends when the workspace is given up.
    stalled_commands.raise_if_cancelled()
    mark = processes.new_mark()
    child = spawn(
        command,
        {**caller.current().env, RUN_ID_VARIABLE: mark},
        stdin=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
    )
    with child, stalled_commands.watched(child, mark, "cp"):
        said = child.communicate()[1].decode(errors="replace")
    if child.returncode == 0:
        return ""
    return said or f"cp ended with status {child.returncode}"
