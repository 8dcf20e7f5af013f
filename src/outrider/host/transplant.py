"""Making the change between two snapshots in a work tree: merged three ways, and whole or not at all.

`stage` works everything out and touches nothing; the new files, and copies of the old, go in a folder of ours.
`Staged.carry_out` then only renames files into place, and can be repeated after a kill. The user's index, stash
and HEAD are never written.
"""

import hashlib
import json
import os
import shutil
import stat
from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

from outrider.core.errors import Conflict, RepositoryError
from outrider.host.files import read_if_there, remove, write_whole
from outrider.host.git import readable
from outrider.host.merge import EXECUTABLE, SYMLINK, File, merge
from outrider.host.paths import private_folder
from outrider.host.snapshots import Snapshots

_CONFLICTS_SHOWN = 20
_DETAIL_CHARS = 600
_DRAFT = ".outrider-draft"


class Step(NamedTuple):
    """One path. A digest is None where there is no file."""

    path: str
    old: str | None
    new: str | None
    permissions: int | None


class Staged:
    def __init__(self, folder: str) -> None:
        self.folder = folder
        plan = json.loads(read_if_there(f"{folder}/plan") or b'{"top": "", "steps": []}')
        self._top: str = plan["top"]
        self.steps = [Step(*step) for step in plan["steps"]]
        self.kept: list[str] = plan.get("kept", [])  # Where a conflict was settled for the disk.

    def carry_out(self) -> None:
        """A file that somebody changed since the staging is never overwritten. On an error, all is put back."""
        try:
            self._move("new")
        except OSError as error:
            self._move("old")
            cause = f"Cannot write {error.filename}: {error.strerror}. Nothing was changed."
            raise RepositoryError(cause, "Mend that, and try again.") from None

    def verify(self) -> None:
        for step in self.steps:
            if _digest(_on_disk(self._top, step.path)) != step.old:
                raise Conflict(
                    f"{step.path} is being edited right now, so nothing was changed.", "Try again."
                )

    def discard(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)

    def _move(self, side: str) -> None:
        sides = [(number, step, step.new, step.old) for number, step in enumerate(self.steps)]
        if side == "old":
            sides = [(number, step, other, wanted) for number, step, wanted, other in sides]
        # Deletions go first, since a file can give way to a folder of its name, or the reverse.
        for number, step, wanted, expected in sorted(sides, key=lambda each: each[2] is not None):
            target = os.path.join(self._top, step.path)
            found = _on_disk(self._top, step.path)
            if wanted is None and _digest(found) in (None, expected):
                if found:
                    os.unlink(target)
                _prune(self._top, os.path.dirname(target))
            elif _digest(found) == expected:
                _place(f"{self.folder}/{side}{number}", target, step.permissions)


def is_missing(snapshots: Snapshots, before: str, after: str, top: str) -> bool:
    """Whether some of that change would merge cleanly into `top`, and so is not there."""
    _, results, conflicts = _merged(snapshots, before, after, top, back=False)
    return bool(results.keys() - conflicts.keys())


def _merged(
    snapshots: Snapshots, before: str, after: str, top: str, *, back: bool
) -> tuple[dict[bytes, File | None], dict[bytes, File | None], dict[bytes, str]]:
    """What each path has now, what those that must change become, and the conflicts, in which the disk wins."""
    changed = snapshots.entries(before, after, back=back)
    entries = snapshots.look(top, {path: old for path, (old, _) in changed.items()})
    blobs = snapshots.read(
        before, after, {*entries.values(), *(entry for pair in changed.values() for entry in pair)}
    )
    present = {path: blobs.get(entry) for path, entry in entries.items()}
    results, conflicts = {}, {}
    for path, (old, new) in changed.items():
        merged = merge(blobs.get(old), present[path], blobs.get(new))
        if merged.conflict:
            conflicts[path] = merged.conflict
        if merged.file != present[path]:
            results[path] = merged.file
    return present, results, conflicts


def stage(
    snapshots: Snapshots,
    before: str,
    after: str,
    top: str,
    folder: str,
    *,
    back: bool = False,
    keep_mine: bool = False,
) -> Staged:
    """Plan the change from `before` to `after`, or `back`, for the work tree at `top`.

    A conflict raises Conflict; with `keep_mine` the disk's side of it stays, and the rest is planned.
    """
    present, results, conflicts = _merged(snapshots, before, after, top, back=back)
    deleted = {os.fsdecode(path) for path, file in results.items() if file is None}
    for path, file in list(results.items()):
        if file and not present[path] and (blocker := _in_the_way(top, os.fsdecode(path), deleted)):
            conflicts[path] = f"{blocker!r} is in its way"
            del results[path]
    if conflicts and not keep_mine:
        raise _conflict(top, conflicts)
    try:
        shutil.rmtree(folder, ignore_errors=True)
        private_folder(folder)
        written = snapshots.checked_out(top, {path: file for path, file in results.items() if file}, folder)
        steps = [
            _step(top, os.fsdecode(path), (folder, number), present[path], file, written.get(path))
            for number, (path, file) in enumerate(results.items())
        ]
    except OSError as error:
        shutil.rmtree(folder, ignore_errors=True)
        raise RepositoryError(f"Cannot prepare the change: {error}.", "Check the free space.") from None
    plan = {"top": top, "steps": steps, "kept": list(map(readable, conflicts))}
    write_whole(f"{folder}/plan", json.dumps(plan).encode())
    return Staged(folder)


def _step(
    top: str, path: str, slot: tuple[str, int], seen: File | None, wanted: File | None, written: bytes | None
) -> Step:
    """`seen` and `wanted` are as git stores them; `written` is `wanted` as git would check it out."""
    disk, new, permissions = _on_disk(top, path), None, None
    if wanted and written is not None:
        # Where git ignores the executable bit, the disk's stays unless the change is to that bit.
        same_mode = disk and seen and seen.mode == wanted.mode
        new = File(_line_ends(written, wanted, disk, seen), disk.mode if disk and same_mode else wanted.mode)
        if disk and SYMLINK not in (disk.mode, new.mode):
            permissions = stat.S_IMODE(os.lstat(os.path.join(top, path)).st_mode)
    for side, file in (("old", disk), ("new", new)):
        if file:
            with open(f"{slot[0]}/{side}{slot[1]}", "wb") as copy:
                copy.write(b"%o\n%b" % (file.mode, file.content))
    return Step(path, _digest(disk), _digest(new), permissions)


def _line_ends(written: bytes, wanted: File, disk: File | None, seen: File | None) -> bytes:
    """Git may take LF and CRLF for the same. The file then keeps the kind that it has."""
    crlf = wanted.content.replace(b"\n", b"\r\n")
    if disk and seen and b"\n" in seen.content and written in (wanted.content, crlf):
        if disk.content == seen.content:
            return wanted.content
        if disk.content == seen.content.replace(b"\n", b"\r\n") and b"\r" not in wanted.content:
            return crlf
    return written


def _on_disk(top: str, path: str) -> File | None:
    """None unless a file or link is there, reached through no link."""
    full = os.path.join(top, path)
    if os.path.realpath(os.path.dirname(full)) != os.path.dirname(full):
        return None
    try:
        mode = os.lstat(full).st_mode
    except (FileNotFoundError, NotADirectoryError):
        return None
    if stat.S_ISLNK(mode):
        return File(os.fsencode(os.readlink(full)), SYMLINK)
    if not stat.S_ISREG(mode):
        return None
    with open(full, "rb") as file:
        return File(file.read(), EXECUTABLE) if mode & 0o100 else File(file.read())


def _digest(file: File | None) -> str | None:
    return f"{file.mode:o} {hashlib.sha256(file.content).hexdigest()}" if file else None


def _in_the_way(top: str, path: str, deleted: set[str]) -> str | None:
    """What stands where a new file must go, and is not itself about to be deleted."""
    parts = path.split("/")
    if any(part.lower() in ("", ".", "..", ".git") for part in parts):
        return ".git"  # Only a crafted branch has such a path.
    for depth in range(1, len(parts) + 1):
        here = "/".join(parts[:depth])
        full = os.path.join(top, here)
        if here in deleted or not os.path.lexists(full):
            return None
        if os.path.islink(full) or not os.path.isdir(full):
            # On a disk that ignores letter case, a file that is renamed in case only seems to be there twice.
            return None if here.casefold() in map(str.casefold, deleted) else here
    for folder, folders, files in os.walk(full):
        for name in (*files, *(name for name in folders if os.path.islink(f"{folder}/{name}"))):
            if (inside := os.path.relpath(f"{folder}/{name}", top)) not in deleted:
                return inside
    return None


def _place(source: str, target: str, permissions: int | None) -> None:
    with open(source, "rb") as file:
        mode, content = int(file.readline(), 8), file.read()
    folder = os.path.dirname(target)
    os.makedirs(folder, exist_ok=True)
    remove(draft := os.path.join(folder, _DRAFT))
    try:
        if mode == SYMLINK:
            os.symlink(content, draft)
        else:
            with open(
                os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o777 if mode & 1 else 0o666), "wb"
            ) as file:
                if permissions is not None:
                    executable = (
                        permissions | (permissions & 0o444) >> 2 if not permissions & 0o100 else permissions
                    )
                    os.fchmod(file.fileno(), executable if mode & 1 else permissions & ~0o111)
                file.write(content)
        if os.path.isdir(target) and not os.path.islink(target):
            for empty, _, _ in os.walk(target, topdown=False):
                os.rmdir(empty)
        os.replace(draft, target)
    except OSError as error:
        with suppress(OSError):
            os.unlink(draft)
        raise OSError(error.errno, error.strerror, target) from None


def _prune(top: str, folder: str) -> None:
    """Like git, leave no folder that a deletion emptied."""
    with suppress(OSError):
        while len(folder) > len(top) and os.path.realpath(folder) == folder:
            os.rmdir(folder)
            folder = os.path.dirname(folder)


def _conflict(top: str, conflicts: Mapping[bytes, str]) -> Conflict:
    lines = [f"  {readable(path)}: {why[:_DETAIL_CHARS]}" for path, why in conflicts.items()]
    rest = [f"  and {len(lines) - _CONFLICTS_SHOWN} more"] if len(lines) > _CONFLICTS_SHOWN else []
    listed = "\n".join((*lines[:_CONFLICTS_SHOWN], *rest))
    return Conflict(f"Nothing was changed in {top}, because of a conflict in:\n{listed}\n")
