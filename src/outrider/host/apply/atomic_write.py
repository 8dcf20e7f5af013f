"""Writes a planned change into a work tree, whole or not at all.

The folder of a `StagedChange` has the plan, and every old and new content under its id. Carrying it out only renames
files into place, and can be repeated after a kill. The user's index, stash and HEAD are never written.
"""

import json
import os
import shutil
import stat
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from outrider.core.errors import Conflict, RepositoryError
from outrider.host.apply import replace_file
from outrider.host.content_store.store import id_of
from outrider.host.files import read_if_there, remove, write_whole
from outrider.host.git.merge import EXECUTABLE, SYMLINK, git_mode
from outrider.host.process import caller
from outrider.host.snapshots.manifest import entry_of, id_in, mode_in

_TEMPORARY_NAME = ".outrider-draft"
_PLAN_FILE = "steps"


class BeingEdited(Conflict):
    """A file is no longer as it was when the change was planned."""


class FileStep(NamedTuple):
    """The change of one file, with its entries before and after. `permissions` is set if they are unusual."""

    path: str
    old: str
    new: str
    permissions: int | None

    def reversed(self) -> "FileStep":
        return FileStep(self.path, self.new, self.old, self.permissions)


class StagedChange:
    """A change that is ready to be written, read from its folder. A folder with no plan changes nothing."""

    def __init__(self, folder: str) -> None:
        self.folder = folder
        plan = json.loads(read_if_there(f"{folder}/{_PLAN_FILE}") or b"{}")
        self._top: str = plan.get("top", "")
        self._algorithm: str = plan.get("algorithm", "")
        self._umask: int = plan.get("umask", 0o077)
        self._steps = [FileStep(*step) for step in plan.get("steps", ())]

    @classmethod
    def write(cls, folder: str, top: str, algorithm: str, steps: list[FileStep]) -> "StagedChange":
        """Save the plan in `folder`, which must already hold the contents that its steps name."""
        plan = {"top": top, "algorithm": algorithm, "umask": caller.current().umask, "steps": steps}
        write_whole(f"{folder}/{_PLAN_FILE}", json.dumps(plan).encode())
        return cls(folder)

    def carry_out(self) -> None:
        """Write the change. A file that somebody has changed meanwhile is never overwritten.

        On any error, every file is put back as it was.
        """
        try:
            for step in _deletions_first(self._steps):
                self._apply_step(step)
        except BeingEdited:
            self._roll_back()
            raise
        except OSError as error:
            self._roll_back()
            cause = f"Cannot write {error.filename}: {error.strerror}. Nothing was changed."
            raise RepositoryError(cause, "Mend that, and try again.") from None

    def discard(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)

    def _roll_back(self) -> None:
        for step in _deletions_first(step.reversed() for step in self._steps):
            with suppress(BeingEdited, OSError):
                self._apply_step(step)

    def _apply_step(self, step: FileStep) -> None:
        """Change one file, unless it already has the new content. Raises BeingEdited if it has neither version."""
        target = os.path.join(self._top, step.path)
        temporary = os.path.join(os.path.dirname(target), _TEMPORARY_NAME)
        on_disk = self._entry_on_disk(target)
        if on_disk not in (step.old, step.new):
            raise _being_edited(step)
        try:
            if is_reached_directly(temporary):
                remove(temporary)  # A kill may have left one.
            if on_disk == step.old and step.new:
                self._write(step, temporary, target)
            elif on_disk == step.old:
                os.rename(target, temporary)
                self._drop_displaced(step, temporary, target)
        except (FileExistsError, FileNotFoundError):
            raise _being_edited(step) from None
        except OSError as error:
            raise OSError(error.errno, error.strerror, target) from None
        if not step.new:
            _remove_empty_parents(self._top, os.path.dirname(target))

    def _write(self, step: FileStep, temporary: str, target: str) -> None:
        self._make_folders(os.path.dirname(target))
        if not is_reached_directly(target):
            raise _being_edited(step)
        try:
            self._write_temporary(step, temporary, target)
            if not step.old:
                _remove_empty_tree(target)
                replace_file.create(temporary, target)
                return
            swapped = replace_file.swap(temporary, target)
        except OSError:
            with suppress(OSError):
                os.unlink(temporary)
            raise
        if swapped:
            self._drop_displaced(step, temporary, target)

    def _drop_displaced(self, step: FileStep, displaced: str, target: str) -> None:
        """Delete the old file, which has been moved aside. If it was edited meanwhile, put it back and raise.

        Nobody can open it by its name any more, so no edit can begin after this check.
        """
        if replace_file.is_open_for_writing(displaced) or self._entry_on_disk(displaced) != step.old:
            os.replace(displaced, target)
            raise _being_edited(step)
        os.unlink(displaced)

    def _write_temporary(self, step: FileStep, temporary: str, target: str) -> None:
        entry = step.new.encode()
        with open(f"{self.folder}/{id_in(entry)}", "rb") as source:
            if mode_in(entry) == SYMLINK:
                os.symlink(source.read(), temporary)
                return
            with open(os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
                shutil.copyfileobj(source, file)
                os.fchmod(file.fileno(), self._permissions(step, target))

    def _permissions(self, step: FileStep, target: str) -> int:
        """Choose a file's permissions. An existing file keeps its own, except for the executable bit."""
        is_executable = mode_in(step.new.encode()) == EXECUTABLE
        if step.old and mode_in(step.old.encode()) != SYMLINK:
            permissions = stat.S_IMODE(os.lstat(target).st_mode)
        elif step.permissions is not None:
            permissions = step.permissions
        else:
            return (0o777 if is_executable else 0o666) & ~self._umask
        if is_executable == bool(permissions & stat.S_IXUSR):
            return permissions
        if not is_executable:
            return permissions & ~0o111
        execute_for_readers = (permissions & 0o444) >> 2
        return permissions | execute_for_readers

    def _make_folders(self, folder: str) -> None:
        if not os.path.isdir(folder):
            self._make_folders(os.path.dirname(folder))
            os.mkdir(folder)
            inherited = os.stat(folder).st_mode & stat.S_ISGID
            os.chmod(folder, inherited | (0o777 & ~self._umask))

    def _entry_on_disk(self, path: str) -> str:
        status = status_of(path)
        if status is None:
            return ""
        return entry_of(git_mode(status.st_mode), id_of(path, self._algorithm)).decode()


def status_of(path: str) -> os.stat_result | None:
    """Return the status of the file or link at `path`. None if neither is there, or its folder is behind a link."""
    if not is_reached_directly(path):
        return None
    try:
        status = os.lstat(path)
    except FileNotFoundError:
        return None
    return status if stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode) else None


def is_reached_directly(path: str) -> bool:
    """Whether the folder of `path` exists, with no link on the way to it."""
    folder = os.path.dirname(path)
    return os.path.isdir(folder) and os.path.realpath(folder) == folder


def _being_edited(step: FileStep) -> BeingEdited:
    return BeingEdited(
        f"{step.path} is being written right now, so nothing was changed.",
        "Try again, once the program that writes it has closed it.",
    )


def _deletions_first(steps: Iterable[FileStep]) -> list[FileStep]:
    """Sort deletions first, since a file can be replaced by a folder of the same name, or the reverse."""
    return sorted(steps, key=lambda step: bool(step.new))


def _remove_empty_tree(path: str) -> None:
    if os.path.isdir(path) and not os.path.islink(path):
        for folder, _, _ in os.walk(path, topdown=False):
            os.rmdir(folder)


def _remove_empty_parents(top: str, folder: str) -> None:
    """Remove the folders that a deletion has left empty, as git does."""
    with suppress(OSError):
        while len(folder) > len(top) and os.path.realpath(folder) == folder:
            os.rmdir(folder)
            folder = os.path.dirname(folder)
