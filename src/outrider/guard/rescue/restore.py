"""Lists rescue copies, and puts one back without overwriting newer work."""

from __future__ import annotations

import os
import stat
import time
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from outrider.core import limits
from outrider.core.errors import OutriderError, UsageError
from outrider.core.wording import one_line
from outrider.guard.entry.checkouts import checkout_of
from outrider.guard.rescue.git_index import is_in_index
from outrider.guard.rescue.make_copies import FROM_GIT
from outrider.guard.rescue.storage import RescueCopy, RescueStore
from outrider.host import files
from outrider.host.content_store.store import ContentStore, id_of
from outrider.host.paths import Home, private_folder

if TYPE_CHECKING:
    from outrider.guard.rescue.storage import SavedFile

# A file that was written later than this after the copy is not taken for the call's own work.
_CALL_S = 60
_SHORTEST_ID = 4


def listed(home: Home) -> list[dict[str, Any]]:
    """Describe the copies, newest first. `superseded` marks a copy between the first and the last of the same files."""
    copies = RescueStore(home)
    if copies.is_untidy():
        copies.tidy()
    oldest = time.time() - limits.RESCUE_DAYS * 86400
    found = [(copy, about) for copy, about in copies.readable_copies() if about["at"] >= oldest]
    found.sort(key=lambda pair: (-pair[1]["at"], -pair[0].made_ns))
    firsts = {copy.series: copy for copy, _ in found}
    lasts = {copy.series: copy for copy, _ in reversed(found)}
    return [
        {
            "id": copy.id,
            **{name: about[name] for name in ("at", "workspace", "call", "decision", "deleted")},
            "run": about["run"] or None,
            "files": sorted(file["path"] for file in about["files"] if "content" in file),
            "bytes": sum(file["size"] for file in about["files"]),
            "superseded": copy not in (firsts[copy.series], lasts[copy.series]),
        }
        for copy, about in found
    ]


def restore(home: Home, name: str, *, force: bool = False) -> dict[str, Any]:
    """Put a copy's files back.

    Returns the paths that were `restored` or `unchanged`, and for each that has newer work, where its copy is.
    With `force` newer work is replaced too. Whatever is replaced is first kept, as the copy `replaced`.
    """
    copies = RescueStore(home)
    copy = _find(copies, name)
    about = copy.read()
    store = ContentStore.at(about["store"])
    saved = [file for file in about["files"] if "content" in file]
    with store.in_use():
        present = {file["path"]: _on_disk(store, file["path"]) for file in saved}
        unchanged = [file for file in saved if present[file["path"]] == file["content"]]
        wanted = [file for file in saved if present[file["path"]] != file["content"]]
        replacing = {}  # The id of each version that may be replaced, by its path.
        for file in wanted:
            present_id = present[file["path"]]
            if present_id and (force or _is_the_calls_work(file, present_id, about["at"])):
                replacing[file["path"]] = present_id
        replaced = _copy_replaced(copies, store, list(replacing), about)
        folders = [file for file in about["files"] if "content" not in file]
        for folder in sorted(folders, key=_path_of):
            _make_folder(folder)
        aside = {}
        for file in wanted:
            if not _put_in_place(store, file, replacing.get(file["path"])):
                aside[file["path"]] = _put_aside(store, file, copies.aside(copy))
    return {
        "id": copy.id,
        "restored": sorted(file["path"] for file in wanted if file["path"] not in aside),
        "unchanged": sorted(map(_path_of, unchanged)),
        "aside": aside,
        "replaced": replaced,
    }


def _path_of(file: SavedFile) -> str:
    return str(file["path"])


def _find(copies: RescueStore, name: str) -> RescueCopy:
    name = name.strip().lower()
    candidates = copies.copies() if len(name) >= _SHORTEST_ID else []
    found = [copy for copy in candidates if copy.id.startswith(name) and copy.read()]
    if len(found) != 1:
        how_many = "Several" if found else "No"
        raise UsageError(
            f"{how_many} rescue copies have the id {one_line(name, 40)!r}.",
            "`outrider guard restore` lists them. Give an id, or four or more of its first characters.",
        )
    return found[0]


def _on_disk(store: ContentStore, path: str) -> str | None:
    """Return the id of the file or link at `path`. None if there is none, or none that can be read."""
    with suppress(OSError):
        if os.path.islink(path) or os.path.isfile(path):
            return id_of(path, store.algorithm)
    return None


def _is_the_calls_work(file: SavedFile, present: str, copied_at: float) -> bool:
    """Whether what is there now is just what the call put there."""
    path = file["path"]
    expected = file.get("expected")
    if expected == present:
        return True
    status = os.lstat(path)
    if status.st_ctime > copied_at + _CALL_S:
        return False
    checkout = checkout_of(path) if expected == FROM_GIT else None
    return status.st_size == 0 or bool(checkout and is_in_index(checkout.top, path))


def _copy_replaced(
    copies: RescueStore, store: ContentStore, paths: list[str], about: dict[str, Any]
) -> str | None:
    """Make a rescue copy of the files that restoring will replace, and return its id."""
    saved: list[SavedFile] = []
    for path in paths:
        status = os.lstat(path)
        if status.st_size:
            saved.append(
                {
                    "path": path,
                    "mode": status.st_mode,
                    "size": status.st_size,
                    "content": store.add_file(path),
                }
            )
    if not saved:
        return None
    details = {
        "workspace": about["workspace"],
        "run": "",
        "call": "guard restore",
        "decision": "",
        "deleted": False,
    }
    return copies.add(store, saved, f"restore {time.time_ns()}", details).id


def _leads_elsewhere(path: str) -> bool:
    """Whether a folder on the way has become a link, so that a file would land somewhere else."""
    folder = os.path.dirname(path)
    return os.path.realpath(folder) != folder


def _make_folder(folder: SavedFile) -> None:
    with suppress(OSError):
        if not _leads_elsewhere(folder["path"]):
            os.makedirs(folder["path"], stat.S_IMODE(folder["mode"]) | 0o700)


def _put_in_place(store: ContentStore, file: SavedFile, replacing: str | None) -> bool:
    """Restore one file, or return False if something else is there. `replacing` is the id of what may go."""
    path = file["path"]
    if _leads_elsewhere(path) or (os.path.lexists(path) and not replacing):
        return False
    temporary = f"{os.path.dirname(path)}/.outrider-{os.urandom(4).hex()}.tmp"
    try:
        os.makedirs(os.path.dirname(path), exist_ok=True)
        _write(store, file, temporary)
        # Writing takes time, and a save may have come meanwhile.
        if os.path.lexists(path) and (not replacing or _on_disk(store, path) != replacing):
            return False
        os.replace(temporary, path)
    except OSError:
        return False
    finally:
        with suppress(OSError):
            os.unlink(temporary)
    return True


def _put_aside(store: ContentStore, file: SavedFile, folder: str) -> str:
    """Write a file's copy under `folder`, and return its path there."""
    path = folder + file["path"]
    try:
        private_folder(os.path.dirname(path))
        if not os.path.lexists(path):  # The user may have edited an earlier one.
            _write(store, file, f"{path}.tmp")
            os.replace(f"{path}.tmp", path)
    except OSError as error:
        raise OutriderError(
            f"{file['path']} could not be restored: {error}.",
            "Check the free space and the permissions, then restore it again.",
        ) from error
    return str(path)


def _write(store: ContentStore, file: SavedFile, path: str) -> None:
    files.remove(path)
    if stat.S_ISLNK(file["mode"]):
        os.symlink(store.read(file["content"]), path)
        return
    with open(path, "xb", opener=files.private) as target:
        store.copy_to(file["content"], target)
        target.flush()
        os.fchmod(target.fileno(), stat.S_IMODE(file["mode"]))
