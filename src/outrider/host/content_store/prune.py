"""Erases what a content store no longer needs. Everything here blocks."""

import contextlib
import os
import shutil
from collections.abc import Collection
from glob import escape, glob

from outrider.core.errors import RepositoryError
from outrider.host import files
from outrider.host.content_store.store import ContentStore
from outrider.host.paths import Home
from outrider.host.snapshots import file_id_cache
from outrider.host.snapshots.git_objects import StoreObjects
from outrider.host.snapshots.manifest import NeededObjects

_WAIT_S = 5


def stores_in(home: Home) -> list[ContentStore]:
    return [ContentStore.at(folder) for folder in glob(f"{escape(home.contents)}/*")]


def sessions_in(home: Home) -> set[str]:
    """Return the sessions that have snapshots in a store."""
    return {os.path.basename(folder) for folder in glob(f"{escape(home.contents)}/*/sessions/*")}


def release(home: Home, sessions: Collection[str]) -> None:
    """Erase these sessions' snapshots, and every content that only they need."""
    for store in stores_in(home):
        folders = [folder for folder in _glob_in(store, "sessions/*") if os.path.basename(folder) in sessions]
        if folders:
            unwanted = [entry.path for folder in folders for entry in os.scandir(folder)]
            # A damaged snapshot may need any content, so its store is left for `gc` to sweep later.
            with contextlib.suppress(RepositoryError):
                sweep(store, unwanted)
            for folder in folders:
                shutil.rmtree(folder, ignore_errors=True)


def sweep(
    store: ContentStore,
    unwanted: Collection[str] = (),
    *,
    also: Collection[str] = (),
    pins: bool = False,
    dry_run: bool = False,
    wait_s: float = _WAIT_S,
) -> int | None:
    """Erase the snapshot files `unwanted`, and every content that no other snapshot and no hold needs.

    The contents in `also` stay too. The whole store is erased with its last snapshot or hold. With `pins`, the
    repository's object files that only the store still has are replaced by a pack of what is needed from them.
    Returns the bytes freed, or None if the store stayed in use.
    """
    if not os.path.isdir(store.folder):
        return 0
    with store.alone(wait_s) as is_locked:
        if not is_locked:
            return None
        snapshot_files = {*_glob_in(store, "sessions/*/*"), *_glob_in(store, "snapshots/*")}.difference(
            unwanted
        )
        holds = _glob_in(store, "holds/*")
        if not (snapshot_files or holds):
            return _erase_store(store, dry_run=dry_run)
        needed = _needed_ids(store, snapshot_files, holds).union(also)
        loose = [path for path in _glob_in(store, "objects/??/*") if _loose_object_id(path) not in needed]
        linked = [path for path in _glob_in(store, "linked/*") if os.path.basename(path) not in needed]
        # The snapshots go last, so that after a kill the next `gc` sees that this store needs a sweep.
        to_erase = [*loose, *linked, *unwanted]
        freed = _freeable_bytes(to_erase)
        if not dry_run and to_erase:
            file_id_cache.forget_all_but(store, needed)
            files.remove(StoreObjects(store).last_copied_path)
            for path in to_erase:
                files.remove(path)
        if pins:
            freed += _unpin(store, needed, dry_run=dry_run)
        return freed


def keep_only_latest(store: ContentStore, ids: Collection[str]) -> None:
    """Erase the earlier versions of large files that no snapshot has any more.

    `ids` are their current versions, which stay so that the next snapshot need not copy them again.
    """
    latest = f"{store.folder}/latest"
    listed = "\n".join(sorted(ids)).encode()
    if ids and files.read_if_there(latest) != listed:
        with contextlib.suppress(RepositoryError):
            if sweep(store, also=ids, wait_s=0) is not None:
                files.write_whole(latest, listed)


def _loose_object_id(path: str) -> str:
    """Return the id of a loose object, which is its folder's name followed by its own."""
    return "".join(path.split("/")[-2:])


def _needed_ids(store: ContentStore, snapshot_files: Collection[str], holds: Collection[str]) -> set[str]:
    needs = NeededObjects(store)
    for path in snapshot_files:
        try:
            if data := files.read_if_there(path):
                needs.add(data)
        except (OSError, ValueError, KeyError) as error:
            raise RepositoryError(f"The snapshot {path} is damaged.", "Remove its session.") from error
    held: set[str] = set()
    for path in holds:
        held.update((files.read_if_there(path) or b"").decode().split())
    return needs.contents | held | StoreObjects(store).reachable(needs.trees)


def _unpin(store: ContentStore, needed: set[str], *, dry_run: bool) -> int:
    """Replace the pinned files that the repository has dropped with a pack of what is needed from them.

    Returns the bytes freed.
    """
    objects = StoreObjects(store)
    pinned = _glob_in(store, "pinned/*/*")
    # A file with no other link is one that the repository has dropped.
    dropped = {path for path in pinned if os.lstat(path).st_nlink == 1}
    # A pack that an earlier call made has no other link either, and is marked.
    own_packs = {path for path in dropped if os.path.exists(f"{os.path.splitext(path)[0]}.needed")}
    if dropped == own_packs:
        return 0
    size = _freeable_bytes(dropped)
    if dry_run:
        return size
    still_shared = store.scratch()
    for path in set(pinned) - dropped:
        link = still_shared + path.removeprefix(objects.pinned)
        os.makedirs(os.path.dirname(link), exist_ok=True)
        os.link(path, link)
    pack = objects.copy_missing(needed, having=still_shared)
    shutil.rmtree(still_shared, ignore_errors=True)
    file_id_cache.forget_all_but(store, needed)
    files.remove(objects.last_copied_path)
    for path in dropped:
        if not (pack and os.path.basename(path).startswith(pack)):
            files.remove(path)
    if pack:
        store.publish(f"{objects.pinned}/pack/{pack}.needed", b"")
    return max(size - _freeable_bytes(_glob_in(store, "pinned/*/*")), 0)


def _erase_store(store: ContentStore, *, dry_run: bool) -> int:
    """Erase a whole store, and return the bytes freed."""
    paths: list[str] = []
    for parent, _, names in os.walk(store.folder):
        paths += (os.path.join(parent, name) for name in names)
    size = _freeable_bytes(paths)
    if not dry_run:
        # Renamed first, so that whoever waits for the lock makes a new store and not a part of one.
        erased = f"{store.folder}.{os.urandom(4).hex()}.erased"
        os.rename(store.folder, erased)
        shutil.rmtree(erased, ignore_errors=True)
    return size


def _glob_in(store: ContentStore, pattern: str) -> list[str]:
    return glob(f"{escape(store.folder)}/{pattern}")


def _freeable_bytes(paths: Collection[str]) -> int:
    """Count the bytes that erasing these files would free. A file with another link frees nothing."""
    statuses = (os.lstat(path) for path in paths if os.path.lexists(path))
    return sum(status.st_size for status in statuses if status.st_nlink == 1)
