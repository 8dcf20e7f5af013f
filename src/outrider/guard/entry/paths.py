"""Where a path leads, and what it means to read, write or delete there."""

from __future__ import annotations

import os
import re

from outrider.core import limits
from outrider.core.errors import PastLimit
from outrider.guard.entry import Entry, disk
from outrider.guard.entry.checkouts import Checkout, checkout_of
from outrider.guard.entry.dangers import Danger, is_pattern
from outrider.guard.shell.working_folder import is_unknown, joined

# The zones in which a path can lie.
WORKSPACE = "workspace"
ROOT = "root"  # The workspace itself, or all that is in it.
SCRATCH = "scratch"
OUTSIDE = "outside"

# With no folder known, a relative path is taken to be in some project.
SOME_WORKSPACE = "/unknown/workspace"

# Not TMPDIR: a repository's own hook can set the variables of ours.
_SCRATCH = (
    *("/tmp", "/var/tmp", "/dev/shm", "/var/folders"),
    *("/private/tmp", "/private/var/tmp", "/private/var/folders"),
)
# Under the home folder: what its owner rebuilds unasked, and where Cursor keeps an agent's notes.
_CACHES = (
    *(".cache", ".npm", ".pnpm-store", ".yarn/cache", ".bun/install/cache", ".gradle/caches"),
    *(".m2/repository", ".cargo/registry", "go/pkg", "tmp", ".cursor/plans", ".cursor/projects"),
    *("Library/Caches", "Library/Developer/Xcode/DerivedData"),
)
_STREAMS = (
    *("/dev/null", "/dev/std", "/dev/tty", "/dev/fd/", "/dev/pts/", "/dev/zero", "/dev/full"),
    *("/dev/random", "/dev/urandom", "/dev/tcp/", "/dev/udp/", "/proc/self/fd/"),
)
SYSTEM = (
    *("bin", "boot", "dev", "etc", "lib", "lib64", "opt", "root", "sbin", "srv", "usr", "var"),
    *("private", "Applications", "Library", "System"),
)


def within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def too_long() -> PastLimit:
    return PastLimit(f"A path is longer than {limits.PATH_CHARS:,} characters.")


def too_many() -> PastLimit:
    return PastLimit(f"The call names more than {limits.CALL_PATHS:,} paths.")


def posix(path: str) -> str:
    """Return one spelling for a path. Cursor writes one Windows folder as `/c:/x`, `C:\\x` and `C:/x`."""
    bare = path.removeprefix("/")
    if bare[1:3] in (":\\", ":/") and bare[0].isalpha():
        return "/" + bare[0].lower() + bare[1:].replace("\\", "/")
    return path


class CallPaths:
    """Notes on an entry the files that its call touches."""

    def __init__(self, entry: Entry) -> None:
        self.entry = entry
        self.reads: list[str] = []  # A path each time that it is read.
        self.harmless_reads: set[int] = set()  # The numbers of those that show no secret.
        self.loading_reads: set[int] = set()  # And of those that only load a file into the environment.
        self._real: dict[str, str] = {}
        self._checkouts: dict[str, Checkout | None] = {}
        self._noted: set[tuple[int, str]] = set()
        self.home = self.real(entry.user_home)
        self._roots = [self.real(root) for root in entry.roots] or [SOME_WORKSPACE]

    def real(self, path: str) -> str:
        """Return `path`, which is absolute, with its symlinks followed."""
        if self.entry.elsewhere:
            return os.path.normpath(path)
        if path not in self._real:
            try:
                self._real[path] = disk.realpath(path) if self._has_link(path) else os.path.normpath(path)
            except UnicodeEncodeError:  # In this locale no file has such a name.
                folder, name = os.path.split(path)
                self._real[path] = os.path.normpath(os.path.join(self.real(folder), name))
        return self._real[path]

    def _has_link(self, path: str) -> bool:
        # In these, a link would lead to the guard's own process.
        if path.startswith(("/proc/", "/dev/fd/", "/dev/std")) and ".." not in path:
            return False
        parent = os.path.dirname(path)
        return parent not in self._real or self._real[parent] != parent or disk.islink(path)

    def absolute(self, path: str, cwd: str) -> str:
        if len(path) > limits.PATH_CHARS:
            raise too_long()
        path = posix(path)
        if path == "~" or path.startswith("~/"):
            path = self.home + path[1:]
        if is_unknown(cwd):
            return joined(cwd, path)
        if not path.startswith("/"):
            path = f"{cwd.rstrip('/')}/{path}"
        return "/" + path.lstrip("/")

    def zone(self, path: str) -> str:
        """Return WORKSPACE, ROOT, SCRATCH or OUTSIDE for a path whose symlinks are followed."""
        if within(self.home, path):
            return OUTSIDE
        for root in self._roots:
            # Opening the home folder, or the whole disk, does not make a project of it.
            if within(path, root) and not (within(self.home, root) and self._is_vital(path)):
                return ROOT if path in (root, root + "/*") else WORKSPACE
        if any(within(root, path) for root in self._roots):
            return OUTSIDE
        if self._is_scratch(path):
            return SCRATCH
        return WORKSPACE if self._is_in_another_worktree(path) else OUTSIDE

    def _is_scratch(self, path: str) -> bool:
        if within(path, self.home):
            return any(within(path, f"{self.home}/{cache}") for cache in _CACHES)
        return any(within(path, folder) and path not in (folder, folder + "/*") for folder in _SCRATCH)

    def checkout(self, path: str) -> Checkout | None:
        """Return the checkout that holds `path`. A home folder that is kept in git is no project's checkout."""
        if path not in self._checkouts:
            found = None if self.entry.elsewhere else checkout_of(path)
            self._checkouts[path] = None if found is None or within(self.home, found.top) else found
        return self._checkouts[path]

    def _is_in_another_worktree(self, path: str) -> bool:
        """Whether `path` is a part, and not the whole, of another worktree of the workspace's repository."""
        folder, name = os.path.split(path)
        if checkout := self.checkout(folder):
            own = list(filter(None, map(self.checkout, self._roots)))
            is_another = all(checkout.top != ours.top for ours in own)
            if is_another and any(checkout.history == ours.history for ours in own):
                self._note(self.entry.worktrees, checkout.top)
        if disk.exists(f"{path}/.git"):
            return False
        return any(within(folder, top) and (folder, name) != (top, "*") for top in self.entry.worktrees)

    def worktree_of(self, path: str) -> str:
        """Return the workspace's root or the other worktree that holds `path`, or nothing."""
        tops = (*self._roots, *self.entry.worktrees) if self.zone(path) == WORKSPACE else ()
        return max((top for top in tops if within(path, top)), key=len, default="")

    def add_worktree(self, path: str) -> None:
        """Count in a worktree that the call itself makes, if its folder is new and an ordinary one."""
        real = self.real(path)
        if self.zone(real) == OUTSIDE and not disk.lexists(real) and not self._acts_by_itself(real):
            self._note(self.entry.worktrees, real)

    def _is_vital(self, path: str) -> bool:
        """Whether it is a system file, a personal setting, or a whole folder of the home."""
        if os.path.dirname(path) == self.home and (disk.isdir(path) or path.endswith("/*")):
            return True
        return path.startswith(self.home + "/.") or not within(path, self.home)

    def read(self, path: str) -> None:
        self._note(self.entry.reads, os.path.normpath(path), self.real(path))
        self.reads.append(path)

    def note_harmless_reads(self) -> None:
        """Note each file of which no read shows a secret."""
        if not (self.harmless_reads or self.loading_reads):
            return
        harmless = self._only_read_by(self.harmless_reads)
        for name in sorted(self._only_read_by(self.harmless_reads | self.loading_reads)):
            self.effect("read-no-secret" if name in harmless else "load-secret", name)

    def _only_read_by(self, numbers: set[int]) -> set[str]:
        """Return the files of which each read has one of these numbers."""
        these: set[str] = set()
        others: set[str] = set()
        for number, path in enumerate(self.reads):
            group = these if number in numbers else others
            group.update((os.path.normpath(path), self.real(path)))
        return these - others

    def write(self, path: str, *, adds: bool = False) -> None:
        """Note a write. `adds` is for one that may well destroy nothing, such as a copy into a folder."""
        real = self.real(path)
        if real.startswith(_STREAMS):
            return
        self._note(self.entry.writes, os.path.normpath(path), real)
        if self.zone(real) != OUTSIDE:
            return
        if real.startswith(("/dev/", "/proc/", "/sys/")):
            self.effect("write-device", real)
        elif not adds or self._acts_by_itself(real) or disk.exists(real):
            self.effect("write-outside", real)
            if self._is_in_a_project(real):
                self.effect("write-checkout", real)

    def _is_in_a_project(self, path: str) -> bool:
        """Whether it is in a checkout, other than one of settings or programs such as `/etc` or `~/.oh-my-zsh`."""
        checkout = self.checkout(os.path.dirname(path))
        return checkout is not None and not self._acts_by_itself(checkout.top) and "/.git/" not in path + "/"

    def _is_part_of_a_project(self, path: str) -> bool:
        """Whether it is in a project, and is neither a whole checkout nor a folder that holds the workspace."""
        folder = re.sub(r"/[^/]*[*…].*", "", path)  # `library/*` may be all of `library`.
        is_whole = disk.exists(f"{folder}/.git") or any(within(root, folder) for root in self._roots)
        return not is_whole and self._is_in_a_project(path)

    def _acts_by_itself(self, path: str) -> bool:
        """Whether even a new file there changes how the machine behaves."""
        if within(path, self.home):
            return path.startswith((self.home + "/.", self.home + "/Library/"))
        return path.split("/")[1] in SYSTEM or "/." in path

    def create(self, path: str) -> None:
        self._note(self.entry.writes, self.real(path))

    def delete(self, path: str, *, whole: bool = True) -> None:
        """Note a deletion. Without `whole`, only some of what lies under `path` goes."""
        folder, name = os.path.split(path)
        # Deleting a symlink leaves its target alone.
        real = self.real(path) if name in ("", ".", "..") else os.path.join(self.real(folder), name)
        self._note(self.entry.deletes, real)
        zone = self.zone(real)
        if zone == OUTSIDE:
            self.effect("delete-outside", real)
            if self._is_part_of_a_project(real):
                self.effect("delete-in-checkout", real)
        elif zone == ROOT and whole:
            self.effect("delete-workspace", real)
        elif zone == WORKSPACE and self._is_history(real):
            self.effect("git-rewrite", real)

    def endanger(self, danger: Danger) -> None:
        """Note a danger if it may reach something that exists. Most do not, and must not pay for a closer look."""
        path = danger.path
        dangers = self.entry.dangers
        if self.entry.elsewhere or path.startswith(_STREAMS) or len(dangers) > limits.CALL_PATHS:
            return
        # An earlier part of the call may have moved something there.
        if dangers or ((is_pattern(path) or disk.lexists(path)) and self.zone(path) != SCRATCH):
            dangers.append(danger)

    def effect(self, name: str, subject: str) -> None:
        self._note(self.entry.effects.setdefault(name, []), subject)

    def _note(self, paths: list[str], *names: str) -> None:
        """Add each name to one of the entry's lists, unless it is there already."""
        for name in names:
            key = (id(paths), name)
            if key not in self._noted:
                self._noted.add(key)
                paths.append(name)
        if len(paths) > limits.CALL_PATHS:
            raise too_many()

    def _is_history(self, path: str) -> bool:
        """Whether `path` is the workspace's own repository, or a part that it cannot do without."""
        top, git, inside = (path + "/").partition("/.git/")
        vital = inside.split("/")[0] in ("", "*", "…", "objects", "refs", "logs", "HEAD", "packed-refs")
        is_own = top.removesuffix("/…") in (*self._roots, *self.entry.worktrees)
        return bool(git) and vital and is_own and not path.endswith(".lock")
