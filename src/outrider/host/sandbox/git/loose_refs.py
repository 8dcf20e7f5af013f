"""Reads the refs of a real repository that have a file each. After years of fetching there can be thousands.

Git writes a ref by renaming a file, which changes the time of its folder. So a folder's refs are remembered,
and read again only when that time has changed.
"""

import hashlib
import json
import os
import time
from contextlib import suppress
from typing import NamedTuple

from outrider.core.errors import StoreError
from outrider.host.files import read_if_there, write_whole
from outrider.host.sandbox.git import plain_files, refs

_WORTH_REMEMBERING = 200  # Refs that had to be read.
_COARSEST_CLOCK_NS = 2_000_000_000


class _Folder(NamedTuple):
    changed_ns: int  # 0 if it was changed so lately that another change could have the same time.
    subfolders: list[str]
    values: dict[str, str]


def of_repository(common: str, caches: str) -> dict[str, str]:
    """Return the value of each. `caches` is a folder that lasts and that no sandbox can write, or nothing."""
    root = os.path.dirname(os.path.realpath(f"{common}/refs"))
    cache = f"{caches}/refs-{hashlib.sha256(os.fsencode(root)).hexdigest()[:16]}.json"
    stored = json.loads((caches and read_if_there(cache)) or b"{}")
    folders: dict[str, _Folder] = {}
    values: dict[str, str] = {}
    read_anew = 0
    waiting = ["refs"]
    for name in waiting:
        with suppress(FileNotFoundError):  # Git removes a folder with its last ref.
            changed_ns = os.stat(f"{root}/{name}").st_ctime_ns
            folder = _Folder(*stored.get(name, (0, [], {})))
            if folder.changed_ns != changed_ns:
                folder = _read(root, name, changed_ns)
                read_anew += len(folder.values)
            folders[name] = folder
            values |= folder.values
            waiting += folder.subfolders
    if caches and read_anew >= _WORTH_REMEMBERING:
        with suppress(StoreError):
            write_whole(cache, json.dumps(folders).encode())
    return values


def _read(root: str, name: str, changed_ns: int) -> _Folder:
    is_settled = time.time_ns() - changed_ns > _COARSEST_CLOCK_NS
    with os.scandir(f"{root}/{name}") as entries:
        subfolders = [f"{name}/{entry.name}" for entry in entries if entry.is_dir(follow_symlinks=False)]
    values = refs.values_of(plain_files.read_all(root, name, depth=0))
    return _Folder(changed_ns if is_settled else 0, subfolders, values)
