"""Makes the repositories that a sandbox left in its workspace safe for git outside.

Git obeys the settings and hooks of any repository that it is run in, and `git status` those of every submodule.
Whatever could make it run a program is renamed, so nothing is lost, and the commits stay usable.
"""

import os
import shutil
import stat
from collections.abc import Iterable
from contextlib import suppress

from outrider.core.errors import RepositoryError, StoreError
from outrider.host.files import write_whole
from outrider.host.git.command import NO_USER_SETTINGS, Git
from outrider.host.git.pointers import named_in
from outrider.host.sandbox.git import plain_files, settings
from outrider.host.sandbox.git.view import View
from outrider.host.sandbox.policy import is_within

ENDING = ".from-sandbox"

_ALTERNATES = "objects/info/alternates"
_OBEYED_BY_GIT = ("config.worktree", "rebase-merge", "rebase-apply", "sequencer")


class NewRepositories:
    """`put_aside` lists what has been renamed, and `failed` the repositories that are still unsafe."""

    def __init__(self, view: View, scratch: str) -> None:
        self._view = view
        self._scratch = scratch
        self._seen: set[str] = set()
        self.put_aside: list[str] = []
        self.failed: list[str] = []

    def make_safe(self, entries: Iterable[str]) -> None:
        """Each entry is a `.git`, or a bare repository."""
        for entry in self.unprotected(entries):
            try:
                if stat.S_ISDIR(os.lstat(entry).st_mode):
                    self._git_folder(entry)
                elif self._is_new(entry):
                    self._pointer(entry)
            except (OSError, StoreError):
                self.failed.append(entry)

    def unprotected(self, entries: Iterable[str]) -> list[str]:
        """Return those that exist, and that the sandbox could write."""
        return [entry for entry in entries if os.path.lexists(entry) and not self._is_protected(entry)]

    def put_aside_watched(self) -> None:
        """Put aside each folder of hooks or included file that has appeared, or now leads somewhere else."""
        for path, target in self._view.watched.items():
            if os.path.exists(path) and os.path.realpath(path) != target:
                try:
                    self._rename(_first_link(self._view.top, path))
                except OSError:
                    self.failed.append(path)

    def _is_protected(self, path: str) -> bool:
        if any(is_within(path, folder) for folder in self._view.closed):
            return not any(is_within(path, root) for root in self._view.roots if root != self._view.top)
        real_folders = (repository.common for repository in self._view.repositories)
        return any(is_within(path, folder) for folder in (*self._view.protected, *real_folders))

    def _is_new(self, path: str) -> bool:
        return os.path.lexists(path) and os.lstat(path).st_ctime_ns >= self._view.began_ns

    def _pointer(self, pointer: str) -> None:
        target = "" if os.path.islink(pointer) else named_in(pointer)
        if submodule := self._private_submodule(target):
            _embed(submodule, pointer)
            self._git_folder(pointer)
        elif not (os.path.isdir(target) and self._follow(target)):
            self._rename(pointer)

    def _follow(self, target: str) -> bool:
        """Make safe the git folder that a pointer names. False if that is not ours to change, and not the user's."""
        if self._is_protected(target):
            return True
        if is_within(target, self._view.top):
            self._git_folder(target)
            return True
        return False

    def _private_submodule(self, target: str) -> str:
        """Return the folder in a private git folder that a submodule's pointer named inside, or nothing."""
        for repository in self._view.repositories:
            for inside in (f"{repository.top}/.git", repository.private):
                folder = repository.private + target.removeprefix(inside)
                is_module = is_within(target, f"{inside}/modules") and os.path.realpath(folder) == folder
                if is_module and os.path.isdir(folder):
                    return folder
        return ""

    def _git_folder(self, folder: str) -> None:
        if folder in self._seen:
            return
        self._seen.add(folder)
        paths = _all_in(folder)
        if not any(map(self._is_new, (folder, *paths))):
            return
        # A later sandbox is shown what a repository's files lead to.
        for path in filter(os.path.islink, paths):
            if ENDING not in path.removeprefix(folder):
                self._rename(path)
        for name in _OBEYED_BY_GIT:
            self._rename(f"{folder}/{name}")
        if any(not name.endswith(".sample") for name in plain_files.names_in(folder, "hooks")):
            self._rename(f"{folder}/hooks")
        common = named_in(f"{folder}/commondir")
        if not (common and self._follow(common)):
            self._rename(f"{folder}/commondir")
        self._alternates(folder)
        self._config(folder)
        for path in paths:  # The git folders of its submodules and worktrees.
            is_inner = path.startswith((f"{folder}/modules/", f"{folder}/worktrees/"))
            if is_inner and path.endswith("/HEAD") and not path.endswith("/logs/HEAD"):
                self._git_folder(os.path.dirname(path))

    def _alternates(self, folder: str) -> None:
        """A clone of the workspace borrows its objects by the paths that they had inside. Any other path goes."""
        outside = {mount.path: mount.source for mount in self._view.mounts if mount.path.endswith("/objects")}
        for repository in self._view.repositories:
            objects = f"{repository.common}/objects"
            outside |= {objects: objects, f"{repository.private}/objects": objects}
        named = os.fsdecode(plain_files.read(folder, _ALTERNATES) or b"").splitlines()
        if named and all(outside.get(path) for path in named):
            write_whole(
                f"{folder}/{_ALTERNATES}", os.fsencode("".join(f"{outside[path]}\n" for path in named))
            )
        else:
            self._rename(f"{folder}/{_ALTERNATES}")

    def _config(self, folder: str) -> None:
        content = plain_files.read(folder, "config")
        found = None if content is None else self._settings_in(content)
        inert = [setting for setting in found or () if settings.is_inert(setting)]
        if found == inert:
            return
        # A submodule's work tree is found without its `core.worktree`.
        is_routine = found and all(setting in inert or setting.name == "core.worktree" for setting in found)
        if not is_routine:
            self._rename(f"{folder}/config")
        if content is not None:
            write_whole(f"{folder}/config", settings.as_file(inert))

    def _settings_in(self, content: bytes) -> list[settings.Setting] | None:
        """Parse a copy of a settings file, away from its repository. None if git cannot."""
        copy = f"{self._scratch}/config-to-read"
        with open(copy, "wb") as file:
            file.write(content)
        git = Git(self._scratch, variables=NO_USER_SETTINGS | {"GIT_DIR": os.devnull})
        try:
            return settings.read(git, "--no-includes", "--file", copy)
        except RepositoryError:
            return None

    def _rename(self, path: str) -> None:
        if not os.path.lexists(path):
            return
        aside = path + ENDING
        while os.path.lexists(aside):
            aside += "~"
        _allow_changes(os.path.dirname(path))
        os.rename(path, aside)
        self.put_aside.append(path)


def _all_in(folder: str) -> list[str]:
    """Return every path below `folder`. A folder that forbids listing or changes is opened up first."""
    _allow_changes(folder)
    paths = []
    for parent, folders, files in os.walk(folder):
        paths += [f"{parent}/{name}" for name in (*folders, *files)]
        for name in folders:
            if not os.path.islink(f"{parent}/{name}"):
                _allow_changes(f"{parent}/{name}")
    return paths


def _allow_changes(folder: str) -> None:
    if not os.access(folder, os.R_OK | os.W_OK | os.X_OK):
        with suppress(OSError):  # Another user's is none that the sandbox could write.
            os.chmod(folder, stat.S_IMODE(os.stat(folder).st_mode) | stat.S_IRWXU)


def _first_link(top: str, path: str) -> str:
    """Return the outermost link on the way from `top` to `path`, or else `path`. Renaming it stays within `top`."""
    reached = top
    for part in os.path.relpath(path, top).split("/"):
        reached = f"{reached}/{part}"
        if os.path.islink(reached):
            break
    return reached


def _embed(git_folder: str, pointer: str) -> None:
    """Put a submodule's git folder in the place of its pointer, since the private folder is about to go."""
    temporary = f"{pointer}.{os.urandom(4).hex()}.tmp"

    def left_out(parent: str, names: list[str]) -> list[str]:
        inner = ["modules"] if parent == git_folder else []
        return inner + [name for name in names if _is_special(f"{parent}/{name}")]

    _allow_changes(os.path.dirname(pointer))
    _all_in(git_folder)
    shutil.copytree(git_folder, temporary, symlinks=True, ignore=left_out)
    os.unlink(pointer)
    os.rename(temporary, pointer)


def _is_special(path: str) -> bool:
    mode = os.lstat(path).st_mode
    return not (stat.S_ISDIR(mode) or (stat.S_ISREG(mode) and os.access(path, os.R_OK)))
