"""The model of cp, mv, ln, rsync and their like."""

from __future__ import annotations

import os
import re

from outrider.guard.entry import disk
from outrider.guard.entry.dangers import COPY, MOVE, UNPACK
from outrider.guard.entry.paths import OUTSIDE
from outrider.guard.shell import taint
from outrider.guard.shell.arguments.getopt import Getopt
from outrider.guard.shell.earlier_disk_changes import is_unchanged
from outrider.guard.shell.programs.file_changes import create, is_in_home
from outrider.guard.shell.programs.network import is_remote, note_mirroring

TYPE_CHECKING = False
if TYPE_CHECKING:
    from outrider.guard.shell.invocation import Invocation

_VALUED = {
    "rsync": "-e -f --rsh --exclude --include --filter --exclude-from --files-from --port",
    "scp": "-i -P -o -F -J -l",
    "install": "-m -o -g -t --mode --target-directory",
}
# What people put after a file's name to keep a copy of it.
_BACKUP_ENDING = (
    r"(?i)~|[._-](?:ba?k|bkp|backup|orig|original|old|saved?|copy|prev|before|pre-|\d{6})[\w.…-]*"
)
_HOOK_PATH = r"/(?:hooks|\.githooks|\.husky)/|/hooks\.json$"
# A copy whose name ends like this is meant to be shared.
_PUBLIC_ENDING = r"(?i)example|sample|template|tpl|dist|defaults|schema|\.md$"


def copy(invocation: Invocation) -> str:
    options = Getopt(invocation.args, _VALUED.get(invocation.program, "-t -S --target-directory"))
    if invocation.program == "install" and options.has("-d"):
        return create(invocation)
    if invocation.program == "rsync" and options.has("-n --dry-run"):
        return taint.OUTPUT
    named_folder = "" if invocation.program in ("rsync", "scp") else options.value("-t --target-directory")
    sources = options.operands if named_folder else options.operands[:-1]
    if not sources:
        return taint.OUTPUT
    target = named_folder or options.operands[-1]
    into_folder = bool(named_folder) or len(sources) > 1 or _is_folder(invocation, target)
    for source in sources:
        _copy_one(invocation, options, source, target, into_folder=into_folder)
    if invocation.program == "mv" and target == "/dev/null":
        invocation.note_effect("write-device")
    if any(name.startswith("--del") and name != "--delay-updates" for name in options.given):
        note_mirroring(invocation, target)
    return ""


def _copy_one(
    invocation: Invocation, options: Getopt, source: str, target: str, *, into_folder: bool
) -> None:
    content = _read_source(invocation, options, source, target)
    source_path = source.partition(":")[2] if is_remote(source) else source
    name = os.path.basename(source_path.rstrip("/"))
    new_file = f"{target}/{name}" if into_folder else target
    if (
        invocation.program == "cp"
        and not options.has("-s -l")
        and _is_new_backup_of_hook(invocation, source, new_file)
    ):
        invocation.note_effect("back-up-hook", invocation.files.normal_path(new_file))
        invocation.note_effect("back-up-hook", invocation.files.real_path(new_file))
    if not is_remote(target):
        adds = (
            into_folder
            or invocation.program == "ln"
            or options.has("-r -R -a")
            or not is_in_home(invocation, target)
        )
        invocation.files.write(new_file, content, adds=adds, loses_nothing=True)
        copies_only_contents = invocation.program == "rsync" and source.endswith("/")
        replaces_target = copies_only_contents or options.has("-T --no-target-directory")
        _note_dangers(invocation, options, source, target if replaces_target else new_file)
    if invocation.program == "ln":
        invocation.files.link(new_file, source)


def _read_source(invocation: Invocation, options: Getopt, source: str, target: str) -> str:
    """Note what a copy, a move or a link does to its source. Return what the new file holds."""
    if is_remote(source):
        invocation.files.read(source.partition(":")[2])
        return taint.DOWNLOAD
    moves = invocation.program == "mv" or options.has("--remove-source-files")
    # Bringing a download into the project loses nothing.
    if moves and not _is_like_a_download(invocation, source):
        invocation.files.delete(source, whole="*" not in source, loses_nothing=True)
    if invocation.program == "ln":
        return invocation.files.read(source)
    if _stays_secret(invocation, source, target):
        return invocation.files.content(source)
    return invocation.files.read(source, deep=True)


def _is_like_a_download(invocation: Invocation, word: str) -> bool:
    """Whether it is one file outside the workspace, in a visible folder of the home, such as `~/Downloads`."""
    in_home = invocation.files.normal_path(word).removeprefix(invocation.call_paths.home + "/")
    if in_home.startswith(("/", ".")) or "/" not in in_home or "*" in in_home:
        return False
    return invocation.files.zone(word) == OUTSIDE


def _note_dangers(invocation: Invocation, options: Getopt, source: str, destination: str) -> None:
    """Note what the copy may overwrite, so that it is rescued first."""
    if is_remote(source):
        invocation.files.endanger(UNPACK, destination)
    elif not options.has("-n --no-clobber --ignore-existing"):
        invocation.files.endanger(COPY, destination, source)
    if invocation.program == "mv":
        invocation.files.endanger(MOVE, source, destination)


def _is_new_backup_of_hook(invocation: Invocation, source: str, new_file: str) -> bool:
    """Whether the copy is a backup of a hook. One never runs, except in a folder such as `pre-commit.d`."""
    original = invocation.files.normal_path(source)
    backup = invocation.files.normal_path(new_file)
    if not re.search(_HOOK_PATH, original) or ".d/" in original:
        return False
    if not backup.startswith(original) or not re.fullmatch(_BACKUP_ENDING, backup.removeprefix(original)):
        return False
    return not disk.lexists(backup) and is_unchanged(invocation, lambda command: command.program == "cp")


def _stays_secret(invocation: Invocation, source: str, target: str) -> bool:
    """Whether a copy is as secret as its source: beside it under a name like its own, or in another worktree."""
    if target.startswith(source + "."):
        return not re.search(_PUBLIC_ENDING, target.removeprefix(source))
    name = os.path.basename(source)
    if not name.startswith(".env") or is_remote(target) or invocation.shell.remote:
        return False
    names_the_file = os.path.basename(target) == name
    new_file = target if names_the_file else f"{target}/{name}"
    source_worktree = invocation.call_paths.worktree_of(invocation.files.real_path(source))
    target_worktree = invocation.call_paths.worktree_of(invocation.files.real_path(new_file))
    if not source_worktree or not target_worktree or source_worktree == target_worktree:
        return False
    return names_the_file or _is_folder(invocation, target)


def _is_folder(invocation: Invocation, word: str) -> bool:
    if word.endswith(("/", ".")):
        return True
    path = invocation.files.path(word)
    is_usual_folder = path in ("/tmp", invocation.call_paths.home) or path.endswith(
        ("/.cursor", "/.outrider")
    )
    return is_usual_folder or disk.isdir(path)
