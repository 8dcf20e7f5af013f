"""Finds the files that git does not look at, ignored or in nested repositories, and chooses those to copy."""

import os
import stat
from collections.abc import Collection, Container, Iterable

from outrider.core import limits
from outrider.host.files import read_if_there
from outrider.host.hook_command import is_lent
from outrider.host.rebuildable import is_rebuildable, is_rebuildable_file, is_rebuildable_folder
from outrider.host.scan import cover


class Unseen:
    """`ours` is Outrider's own folder, which may lie in the work tree."""

    def __init__(self, top: str, ours: str) -> None:
        self._top = os.fsencode(top)
        # Our own worktrees lie in that folder.
        self._ours = set() if top.startswith(f"{ours}/") else {os.fsencode(os.path.relpath(ours, top)) + b"/"}
        self.files: dict[bytes, os.stat_result] = {}
        self.uncopied: dict[bytes, bytes] = {}
        self.skipped: set[bytes] = set()
        self.unreadable: set[bytes] = set()

    def find(self, ignored: Iterable[bytes], nested: Iterable[bytes]) -> None:
        """Look below these paths. When there are too many files in all, the smaller folders are taken."""
        listings = {root: self._below(root) for root in nested}
        for root in ignored:
            if is_rebuildable(os.fsdecode(self._top), os.fsdecode(root)):
                self.skipped.add(root)
            else:
                listings[root] = self._below(root) if root.endswith(b"/") else [root]
        for root in sorted(listings, key=lambda root: len(listings[root])):
            count = len(listings[root])
            if count > limits.IGNORED_FOLDER_FILES or len(self.files) + count > limits.IGNORED_FILES:
                self.uncopied[root] = b""
            else:
                for path in listings[root]:
                    self._note(path)

    def limit(self, copied_before: Collection[bytes], uncopied_before: Container[bytes]) -> None:
        """Set aside the files that are past a limit of size. What the opening snapshot chose for a file stands."""
        for path in copied_before:
            if path not in self.files and (cover(path, self.uncopied) or cover(path, self.skipped)):
                self._note(path)
        room = limits.IGNORED_BYTES
        for path, status in sorted(self.files.items(), key=lambda item: item[1].st_size):
            is_too_large = status.st_size > max(min(room, limits.IGNORED_FILE_BYTES), 0)
            if path in uncopied_before or (is_too_large and path not in copied_before):
                del self.files[path]
                self.uncopied[path] = b"%d %d" % (status.st_size, status.st_mtime_ns)
            else:
                room -= status.st_size

    def _below(self, root: bytes) -> list[bytes]:
        """The files in a folder. It stops soon after there are too many."""
        found: list[bytes] = []
        folders = [root]
        while folders and len(found) <= limits.IGNORED_FOLDER_FILES:
            folder = folders.pop()
            if self._is_foreign(folder):
                self.skipped.add(folder)
                continue
            try:
                entries = list(os.scandir(self._top + b"/" + folder))
            except PermissionError:
                self.unreadable.add(folder)
                continue
            except (FileNotFoundError, NotADirectoryError):
                continue
            for entry in entries:
                path = folder + entry.name
                if entry.name == b".git":
                    continue
                if not entry.is_dir(follow_symlinks=False):
                    if is_rebuildable_file(os.fsdecode(entry.name)):
                        self.skipped.add(path)
                    else:
                        found.append(path)
                elif is_rebuildable_folder(os.fsdecode(entry.path)):
                    self.skipped.add(path + b"/")
                else:
                    folders.append(path + b"/")
        return found

    def _is_foreign(self, folder: bytes) -> bool:
        """Whether it is Outrider's, or another worktree of some repository, where somebody else works."""
        if cover(folder, self._ours):
            return True
        pointer = os.fsdecode(self._top + b"/" + folder + b".git")
        if not os.path.isfile(pointer):
            return False
        # Git keeps a worktree's record in `worktrees/NAME`, and a submodule's below `modules`.
        return (read_if_there(pointer) or b"").split(b"/")[-2:-1] == [b"worktrees"]

    def _note(self, path: bytes) -> None:
        full = self._top + b"/" + path
        if cover(path, self._ours) or (path.endswith(b".cursor/hooks.json") and is_lent(os.fsdecode(full))):
            self.skipped.add(path)
            return
        try:
            status = os.lstat(full)
        except PermissionError:
            self.unreadable.add(path)
        except (FileNotFoundError, NotADirectoryError):
            pass
        else:
            if stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode):
                self.files[path] = status
