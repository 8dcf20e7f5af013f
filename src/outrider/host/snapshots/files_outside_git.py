"""Finds the files that git does not look at, ignored or in nested repositories, and chooses those to copy."""

import contextlib
import os
import stat
from collections.abc import Collection, Iterable, Mapping

from outrider.core import limits
from outrider.host.cursor.hook_command import is_lent
from outrider.host.files import read_if_there
from outrider.host.git.tree_scan import cover
from outrider.host.rebuildable_files import is_rebuildable, is_rebuildable_file, is_rebuildable_folder


def lasting_signature(status: os.stat_result) -> bytes:
    """It changes when a file or a folder is written, and not when that is renamed."""
    return b"%d %d %d" % (status.st_ino, status.st_size, status.st_mtime_ns)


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
                with contextlib.suppress(FileNotFoundError):
                    self.uncopied[root] = lasting_signature(os.lstat(self._top + b"/" + root))
            else:
                for path in listings[root]:
                    self._note(path)

    def limit(self, copied_before: Collection[bytes], uncopied_before: Mapping[bytes, bytes]) -> None:
        """Set aside the files that are past a limit of size. What the opening snapshot chose for a file stands."""
        for path in copied_before:
            if path not in self.files and (cover(path, self.uncopied) or cover(path, self.skipped)):
                self._note(path)
        room, set_aside = limits.IGNORED_BYTES, set(uncopied_before.values())
        for path, status in sorted(self.files.items(), key=lambda item: item[1].st_size):
            is_too_large = status.st_size > max(min(room, limits.IGNORED_FILE_BYTES), 0)
            was_set_aside = path in uncopied_before or lasting_signature(status) in set_aside
            if was_set_aside or (is_too_large and path not in copied_before):
                del self.files[path]
                self.uncopied[path] = lasting_signature(status)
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
