"""Finds the files that a call would destroy, less those that git or a build could give back."""

from __future__ import annotations

import os
import stat

from outrider.core import limits
from outrider.guard.entry import dangers, disk
from outrider.guard.entry.checkouts import checkout_of
from outrider.guard.entry.paths import ROOT, SCRATCH, WORKSPACE, CallPaths, within
from outrider.guard.rescue.targets import Target, names_in, targets_of
from outrider.host.rebuildable_files import is_rebuildable_file, is_rebuildable_folder

TYPE_CHECKING = False
if TYPE_CHECKING:
    from outrider.guard.entry import Entry

BEYOND_RESCUE = "beyond-rescue"  # The effect of a call whose loss cannot be copied.
# Up to this many, each file is looked up in git's index. Past that it is quicker to ask git about all.
_FEW_FILES = 50
# These hold nobody's work, whether or not git ignores them.
_NEVER_WORK = ("node_modules", "__pycache__", ".DS_Store")
# Likewise a folder with one of these in it. It ignores its own content, so git does not call it ignored.
_TOOL_MARKERS = ("pyvenv.cfg", "CACHEDIR.TAG")
# Tools write most of these folders, but they also hold shelved changes, settings or drafts.
_PARTLY_WORK = (".idea", ".cursor-pair")


class EndangeredFile:
    """A file, a link or a folder that would be lost. `sure` is as for a `Target`."""

    def __init__(self, path: str, status: os.stat_result, target: Target, *, sure: bool) -> None:
        self.path = path
        self.mode = status.st_mode
        self.size = 0 if stat.S_ISDIR(status.st_mode) else status.st_size
        self.target = target
        self.sure = sure


class Survey:
    """What one call would destroy.

    `files` is what to copy. `excess` says in words what surely would be lost and is too much to copy.
    With `outside`, paths beyond the workspace count too. Only a person lets a call destroy those.
    """

    def __init__(self, entry: Entry, *, outside: bool = False) -> None:
        self.files: list[EndangeredFile] = []
        self.folders: list[
            EndangeredFile
        ] = []  # Those that restoring the files would not make again as they were.
        self.excess = ""
        self._seen: set[str] = set()
        self._looked_at = 0
        self._found: dict[str, list[EndangeredFile]] = {}  # By the checkout that may have them, or under "".
        # Likewise what looks like build output, and whether all of it goes.
        self._output: dict[str, list[tuple[str, Target, bool]]] = {}
        self._uses_git = any(command.program == "git" for command in entry.commands)
        self._resets = any(danger.kind == dangers.GIT_RESET for danger in entry.dangers)
        call_paths = CallPaths(entry)
        for target in sorted(targets_of(entry), key=lambda target: not target.sure):
            folder, name = os.path.split(os.path.normpath(target.path))
            target.path = os.path.join(call_paths.real(folder), name)
            zone = call_paths.zone(target.path)
            is_wanted = zone in (WORKSPACE, ROOT) or (outside and zone != SCRATCH)
            if is_wanted and disk.is_users(target.path):
                self._add_target(target, entry.workspace)
        self._add_output_that_is_not_ignored()
        lost: list[EndangeredFile] = []
        for top, found in self._found.items():
            lost += self._not_in_git(top, found)
        self._choose_within_limits(lost)

    def _add_target(self, target: Target, workspace: str) -> None:
        path = target.path
        if target.names in _NEVER_WORK or target.names.endswith(".pyc"):
            return
        target.ask_find()
        top = _repository_that_stays(target)
        above = _folders_between(top or workspace, path)
        if any(os.path.basename(folder) in _NEVER_WORK for folder in above):
            return
        if any(map(is_rebuildable_folder, above)):
            self._output.setdefault(top, []).append((path, target, target.is_whole))
        else:
            self._walk(path, target, top, is_chosen=target.is_whole, is_output=False)

    def _walk(self, start: str, target: Target, top: str, *, is_chosen: bool, is_output: bool) -> None:
        """Collect the files under `start`. With `is_chosen` all of them go, and not only what the target picks."""
        waiting = [(start, is_chosen)]
        while waiting:
            path, is_chosen = waiting.pop()
            name = os.path.basename(path)
            if name in _NEVER_WORK or name.endswith(".pyc") or path == f"{top}/.git":
                continue
            if not (is_chosen or target.may_reach(path)):
                continue
            self._looked_at += 1
            if self._looked_at > limits.RESCUE_LOOKED_AT:
                if target.sure and not is_output:
                    self.excess = f"more than {limits.RESCUE_LOOKED_AT:,} files, under {start}"
                return
            try:
                status = os.lstat(path)
            except (OSError, ValueError):
                continue
            is_folder = stat.S_ISDIR(status.st_mode)
            is_chosen = is_chosen or target.picks(path, is_folder=is_folder)
            if is_chosen and path in self._seen:
                continue
            looks_built = is_rebuildable_folder(path) if is_folder else is_rebuildable_file(name)
            if looks_built and not is_output and path != top:
                self._output.setdefault(top, []).append((path, target, is_chosen))
                continue
            endangered = EndangeredFile(path, status, target, sure=target.sure and not is_output)
            if is_folder:
                names = names_in(path)
                waiting += ((f"{path}/{below}", is_chosen) for below in names)
                is_private = not status.st_mode & (stat.S_IRWXG | stat.S_IRWXO)
                if is_chosen and target.deleted and (is_private or not names):
                    self.folders.append(endangered)
            elif is_chosen and _holds_something(status, deleted=target.deleted):
                self._found.setdefault(top, []).append(endangered)
            if is_chosen:
                self._seen.add(path)

    def _add_output_that_is_not_ignored(self) -> None:
        """Collect what looks like build output, but may be work. It is copied if it is small, and holds no call."""
        for top, output in self._output.items():
            from outrider.guard.rescue import git_queries

            ignored = git_queries.ignored(top, [path for path, _, _ in output]) if top else set()
            for path, target, is_chosen in output:
                is_made_by_tool = path in ignored or any(
                    os.path.exists(f"{path}/{mark}") for mark in _TOOL_MARKERS
                )
                if not is_made_by_tool or any(name in _PARTLY_WORK for name in path.split("/")):
                    self._walk(path, target, top, is_chosen=is_chosen, is_output=True)

    def _not_in_git(self, top: str, found: list[EndangeredFile]) -> list[EndangeredFile]:
        # What is only staged goes with a reset. Git has named just the files that differ from HEAD.
        if not top or self._resets:
            return found
        from outrider.guard.rescue.git_index import MOST_BYTES, is_in_index

        if len(found) <= _FEW_FILES and sum(file.size for file in found) <= MOST_BYTES:
            lost = [file for file in found if not is_in_index(top, file.path)]
        else:
            from outrider.guard.rescue import git_queries

            unchanged = git_queries.unchanged(top)
            lost = [file for file in found if file.path not in unchanged]
        if self._uses_git and len(lost) < len(found):  # The same call may take them out of the index.
            from outrider.guard.rescue import git_queries

            staged = set(git_queries.discarded_by(dangers.Danger(dangers.GIT_RESET, top)))
            return list(dict.fromkeys(lost + [file for file in found if file.path in staged]))
        return lost

    def _choose_within_limits(self, lost: list[EndangeredFile]) -> None:
        """Take the surest and the smallest first, as far as the limits go."""
        total = 0
        for file in sorted(lost, key=lambda file: (not file.sure, file.size)):
            most = limits.RESCUE_BYTES if file.sure else limits.RESCUE_GUESS_BYTES
            if total + file.size <= most and len(self.files) < limits.RESCUE_FILES:
                self.files.append(file)
                total += file.size
        sure = [file for file in lost if file.sure]
        size = sum(file.size for file in sure)
        if size > limits.RESCUE_BYTES or len(sure) > limits.RESCUE_FILES:
            largest = max(sure, key=lambda file: file.size).path
            files = "1 file" if len(sure) == 1 else f"{len(sure):,} files"
            self.excess = f"{size // limits.MIB:,} MiB in {files}, such as {largest}"


def _repository_that_stays(target: Target) -> str:
    """Return the top of the checkout that could give the target's files back, or nothing."""
    goes_whole = target.deleted and target.sure and target.is_whole
    checkout = checkout_of(os.path.dirname(target.path) if goes_whole else target.path)
    if checkout is None or (goes_whole and target.path == f"{checkout.top}/.git"):
        return ""
    return checkout.top


def _folders_between(top: str, path: str) -> list[str]:
    folders = []
    folder = os.path.dirname(path)
    while top and folder != top and within(folder, top):
        folders.append(folder)
        folder = os.path.dirname(folder)
    return folders


def _holds_something(status: os.stat_result, *, deleted: bool) -> bool:
    if stat.S_ISREG(status.st_mode):
        return deleted or status.st_size > 0
    return stat.S_ISLNK(status.st_mode)
