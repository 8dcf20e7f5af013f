"""Turns a clone that is done with into a spare, from which the next clone starts.

Writing a large checkout takes ten times as long as checking one. A spare holds the clone's tracked files, and the
index that git wrote for them, by which git later finds and rewrites each file that was changed. That index is our
own copy, which no agent has had.
"""

import json
import os
import shutil
import time
from collections.abc import Iterator

from outrider.host.git.command import Git
from outrider.host.paths import Home
from outrider.pipeline.workspace.cache import throw_away

_SECOND_NS = 1_000_000_000
_CLOCK_TICK_MS = 10  # The longest that Linux gives two changes the same time.
# It holds the support files, which may be pictures from a private ticket.
_NEVER_KEPT = ".cursor/"

# A folder's inode and change time. Adding, removing or renaming anything in the folder changes the time.
_Signature = list[int]


def index_of(clone: str) -> str:
    """The path of our copy of the clone's index."""
    return f"{clone}.index"


def signatures_of(clone: str) -> str:
    """The path of the file that has a signature for each of the clone's folders."""
    return f"{clone}.folders"


def note_checkout(clone: str, git: Git) -> None:
    """Write down how the clone was checked out. Call this before anyone else has had the clone."""
    names = os.fsdecode(git.run("ls-tree", "-r", "-d", "-z", "--name-only", "HEAD")).split("\0")[:-1]
    folders = ["", *(f"{name}/" for name in names)]
    signatures = {
        folder: _signature(clone, folder) for folder in folders if not folder.startswith(_NEVER_KEPT)
    }
    with open(signatures_of(clone), "w") as file:
        json.dump(signatures, file)
    _date_after(signatures_of(clone), f"{clone}/.git/index")
    shutil.copy2(f"{clone}/.git/index", index_of(clone))


def make_spare(home: Home, clone: str, git: Git, spare: str) -> None:
    """Move the clone's tracked files and our index to the new folder `spare`. `git` must use that index."""
    tracked = set(os.fsdecode(git.run("ls-files", "-z")).split("\0"))
    throw_away(home, spare, *_unfit_paths(clone, tracked))
    # Git reads each file again that is as new as the index. Those were just checked, so the index can be newer.
    later_ns = os.stat(index_of(clone)).st_mtime_ns + _SECOND_NS
    os.utime(index_of(clone), ns=(later_ns, later_ns))
    os.mkdir(spare)
    os.rename(index_of(clone), f"{spare}/index")
    os.rename(clone, f"{spare}/files")


def _unfit_paths(clone: str, tracked: set[str]) -> Iterator[str]:
    """All in the clone but its tracked files and their folders, and each changed file that git might miss.

    `git clean` would leave a pipe or a nested `.git`. Git compares times only to the second, so it cannot tell from
    them whether a file was changed in the second in which it was checked out.
    """
    with open(signatures_of(clone)) as file:
        signatures: dict[str, _Signature] = json.load(file)
    handed_over_ns = os.stat(signatures_of(clone)).st_mtime_ns
    # Git creates each file that it writes, so a file of the last second is in a folder that changed about then.
    recent_ns = (os.stat(index_of(clone)).st_mtime_ns // _SECOND_NS - 1) * _SECOND_NS
    for folder in _real_folders(clone, list(signatures)):
        _, changed_ns = signatures[folder]
        is_recent = changed_ns >= recent_ns
        is_top = not folder  # It holds `.git`.
        if not is_top and not is_recent and _signature(clone, folder) == signatures[folder]:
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


def _real_folders(clone: str, folders: list[str]) -> list[str]:
    """Those that are still folders, and not reached through a link. Each must come after its parent."""
    real = {"": True}
    for folder in folders[1:]:
        name = folder.removesuffix("/")
        parent = name[: name.rfind("/") + 1]
        path = f"{clone}/{name}"
        real[folder] = real[parent] and os.path.isdir(path) and not os.path.islink(path)
    return [folder for folder in folders if real[folder]]


def _signature(clone: str, folder: str) -> _Signature:
    status = os.stat(f"{clone}/{folder}")
    return [status.st_ino, status.st_ctime_ns]


def _date_after(path: str, earlier: str) -> None:
    """Give `path` the present time, once the file system's clock has moved on from that of `earlier`."""
    for _ in range(_CLOCK_TICK_MS):
        if os.stat(path).st_mtime_ns > os.stat(earlier).st_mtime_ns:
            return
        time.sleep(0.001)
        os.utime(path)
