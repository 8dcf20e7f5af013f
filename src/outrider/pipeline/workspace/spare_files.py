"""Turns a clone that is done with into a spare, from which the next clone starts.

Writing a large checkout takes ten times as long as checking one. A spare holds the clone's tracked files, and the
index that git wrote for them, by which git later finds and rewrites each file that was changed. That index is our
own copy, which no agent has had.
"""

import json
import os
import shutil
import stat
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from outrider.host.git.command import Git

_SECOND_NS = 1_000_000_000
_CLOCK_TICK_MS = 10  # The longest that Linux gives two changes the same time.
# It holds the support files, which may be pictures from a private ticket.
_NEVER_KEPT = ".cursor/"


class Signature(NamedTuple):
    """A folder as it was after a checkout."""

    inode: int
    changed_ns: int  # Adding, removing or renaming anything in the folder changes this time.
    written_ns: int  # The end of the last checkout that wrote a file in it.
    mode: int

    def matches(self, status: os.stat_result) -> bool:
        return self.inode == status.st_ino and self.changed_ns == status.st_ctime_ns


def index_of(clone: str) -> str:
    """The path of our copy of the clone's index."""
    return f"{clone}.index"


def signatures_of(clone: str) -> str:
    """The path of the file that has a signature for each of the clone's folders."""
    return f"{clone}.folders"


def note_checkout(clone: str, git: Git) -> None:
    """Write down how the clone was checked out. Call this before anyone else has had the clone."""
    earlier = _load_signatures(clone) if os.path.exists(signatures_of(clone)) else {}
    ended_ns = os.stat(f"{clone}/.git/index").st_mtime_ns
    names = os.fsdecode(git.run("ls-tree", "-r", "-d", "-z", "--name-only", "HEAD")).split("\0")[:-1]
    signatures = {}
    for folder in ["", *(f"{name}/" for name in names)]:
        if folder.startswith(_NEVER_KEPT):
            continue
        status = os.stat(f"{clone}/{folder}")
        # Git creates each file that it writes, so it wrote none in a folder that has not changed.
        if folder in earlier and earlier[folder].matches(status):
            signatures[folder] = earlier[folder]
        else:
            signatures[folder] = Signature(status.st_ino, status.st_ctime_ns, ended_ns, status.st_mode)
    with open(signatures_of(clone), "w") as file:
        file.write(json.dumps(signatures))
    _date_after(signatures_of(clone), f"{clone}/.git/index")
    shutil.copy2(f"{clone}/.git/index", index_of(clone))


def unfit_paths(clone: str, git: Git) -> Iterator[str]:
    """All in the clone but its tracked files and their folders, and each changed file that git might miss.

    `git` must use our index. `git clean` would leave a pipe or a nested `.git`. Git compares times only to the
    second, so it cannot tell from them whether a file was changed in the second in which it was checked out.
    Nor does git look at a folder's permissions, so those are put back on the way.
    """
    tracked = set(os.fsdecode(git.run("ls-files", "-z")).split("\0"))
    signatures = _load_signatures(clone)
    handed_over_ns = os.stat(signatures_of(clone)).st_mtime_ns
    for folder, status in _real_folders(clone, list(signatures)).items():
        if status.st_mode != signatures[folder].mode:
            os.chmod(f"{clone}/{folder}", stat.S_IMODE(signatures[folder].mode))
        is_recent = signatures[folder].written_ns // _SECOND_NS >= handed_over_ns // _SECOND_NS
        is_top = not folder  # It holds `.git`.
        if not is_top and not is_recent and signatures[folder].matches(status):
            continue
        for entry in list(os.scandir(f"{clone}/{folder}")):
            name = folder + entry.name
            if entry.is_dir(follow_symlinks=False):
                is_fit = f"{name}/" in signatures
            else:
                is_fit = name in tracked and (entry.is_file(follow_symlinks=False) or entry.is_symlink())
                if is_fit and is_recent:
                    is_fit = entry.stat(follow_symlinks=False).st_ctime_ns < handed_over_ns
            if not is_fit:
                yield entry.path


def make_spare(clone: str, spare: str) -> None:
    """Move the clone, which must have no unfit path left, and our notes of it to the new folder `spare`."""
    # Git reads each file again that is as new as the index. Those were just checked, so the index can be newer.
    later_ns = os.stat(index_of(clone)).st_mtime_ns + _SECOND_NS
    os.utime(index_of(clone), ns=(later_ns, later_ns))
    os.mkdir(spare)
    os.rename(index_of(clone), f"{spare}/index")
    os.rename(signatures_of(clone), f"{spare}/folders")
    os.rename(clone, f"{spare}/files")


def unpack_spare(spare: str, clone: str) -> None:
    """Move a spare's files to the new folder `clone`, and its notes beside that."""
    os.rename(f"{spare}/files", clone)
    os.rename(f"{spare}/folders", signatures_of(clone))
    os.mkdir(f"{clone}/.git")
    os.rename(f"{spare}/index", f"{clone}/.git/index")
    os.rmdir(spare)


def _load_signatures(clone: str) -> dict[str, Signature]:
    with open(signatures_of(clone)) as file:
        return {folder: Signature(*fields) for folder, fields in json.load(file).items()}


def _real_folders(clone: str, folders: list[str]) -> dict[str, os.stat_result]:
    """The status of those that are still folders, and not reached through a link. Each must come after its parent."""
    real = {"": os.stat(clone)}
    for folder in folders[1:]:
        name = folder.removesuffix("/")
        parent = name[: name.rfind("/") + 1]
        if parent not in real:
            continue
        with suppress(FileNotFoundError):
            status = os.lstat(f"{clone}/{name}")
            if stat.S_ISDIR(status.st_mode):
                real[folder] = status
    return real


def _date_after(path: str, earlier: str) -> None:
    """Give `path` the present time, once the file system's clock has moved on from that of `earlier`."""
    for _ in range(_CLOCK_TICK_MS):
        if os.stat(path).st_mtime_ns > os.stat(earlier).st_mtime_ns:
            return
        time.sleep(0.001)
        os.utime(path)
