"""Finds the files that git does not look at, ignored or in nested repositories, and chooses those to copy."""

import contextlib
import os
import stat
from collections.abc import Collection, Iterable, Mapping

from outrider.core import limits
from outrider.host.cursor.hook_command import has_temporary_hooks
from outrider.host.files import read_if_there
from outrider.host.git.tree_scan import covering_path
from outrider.host.rebuildable_files import is_rebuildable, is_rebuildable_file, is_rebuildable_folder


def rename_proof_signature(status: os.stat_result) -> bytes:
    """Return a value that changes when a file or folder is written, and not when it is renamed."""
    return b"%d %d %d" % (status.st_ino, status.st_size, status.st_mtime_ns)


class FilesOutsideGit:
    """The ignored files and nested repositories of the work tree at `top`, sorted by whether to copy them.

    Call `find`, then `apply_size_limits`. `outrider_folder` may lie in the work tree, and is never copied.
    """

    def __init__(self, top: str, outrider_folder: str) -> None:
        self._top = os.fsencode(top)
        self._excluded: set[bytes] = set()
        # Our own worktrees lie inside that folder, and their files are wanted.
        if not top.startswith(f"{outrider_folder}/"):
            self._excluded.add(os.fsencode(os.path.relpath(outrider_folder, top)) + b"/")
        self.files: dict[bytes, os.stat_result] = {}  # The files to copy.
        self.uncopied: dict[bytes, bytes] = {}  # What is past a limit, with its signature.
        self.skipped: set[bytes] = set()  # What a tool can make again, or belongs to somebody else.
        self.unreadable: set[bytes] = set()

    def find(self, ignored: Iterable[bytes], nested: Iterable[bytes]) -> None:
        """Find the files at or below these paths. If there are too many in all, the smaller folders come first."""
        listings = {root: self._list_files(root) for root in nested}
        for root in ignored:
            if is_rebuildable(os.fsdecode(self._top), os.fsdecode(root)):
                self.skipped.add(root)
            else:
                listings[root] = self._list_files(root) if root.endswith(b"/") else [root]
        for root in sorted(listings, key=lambda root: len(listings[root])):
            count = len(listings[root])
            if count > limits.IGNORED_FOLDER_FILES or len(self.files) + count > limits.IGNORED_FILES:
                with contextlib.suppress(FileNotFoundError):
                    self.uncopied[root] = rename_proof_signature(os.lstat(self._top + b"/" + root))
            else:
                for path in listings[root]:
                    self._add_file(path)

    def apply_size_limits(
        self, copied_before: Collection[bytes], uncopied_before: Mapping[bytes, bytes]
    ) -> None:
        """Move the files that are past a size limit to `uncopied`. The start snapshot's choice for a file stands."""
        for path in copied_before:
            if path not in self.files and (
                covering_path(path, self.uncopied) or covering_path(path, self.skipped)
            ):
                self._add_file(path)
        room_bytes = limits.IGNORED_BYTES
        uncopied_signatures = set(uncopied_before.values())
        for path, status in sorted(self.files.items(), key=lambda item: item[1].st_size):
            is_too_large = status.st_size > max(min(room_bytes, limits.IGNORED_FILE_BYTES), 0)
            was_uncopied = path in uncopied_before or rename_proof_signature(status) in uncopied_signatures
            if was_uncopied or (is_too_large and path not in copied_before):
                del self.files[path]
                self.uncopied[path] = rename_proof_signature(status)
            else:
                room_bytes -= status.st_size

    def _list_files(self, root: bytes) -> list[bytes]:
        """List the files in a folder and its subfolders. The search stops soon after there are too many."""
        found: list[bytes] = []
        folders = [root]
        while folders and len(found) <= limits.IGNORED_FOLDER_FILES:
            folder = folders.pop()
            if self._belongs_to_others(folder):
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

    def _belongs_to_others(self, folder: bytes) -> bool:
        """Whether a folder is Outrider's own, or another worktree of some repository, where somebody else works."""
        if covering_path(folder, self._excluded):
            return True
        pointer = os.fsdecode(self._top + b"/" + folder + b".git")
        if not os.path.isfile(pointer):
            return False
        # A worktree's `.git` file points to `worktrees/NAME`, and a submodule's to a folder below `modules`.
        parts = (read_if_there(pointer) or b"").split(b"/")
        return len(parts) >= 2 and parts[-2] == b"worktrees"

    def _add_file(self, path: bytes) -> None:
        full_path = self._top + b"/" + path
        if covering_path(path, self._excluded) or (
            path.endswith(b".cursor/hooks.json") and has_temporary_hooks(os.fsdecode(full_path))
        ):
            self.skipped.add(path)
            return
        try:
            status = os.lstat(full_path)
        except PermissionError:
            self.unreadable.add(path)
        except (FileNotFoundError, NotADirectoryError):
            pass
        else:
            if stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode):
                self.files[path] = status
