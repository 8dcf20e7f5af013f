"""Erasing what a content store no longer needs. All of it blocks."""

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
from outrider.host.snapshots.git_objects import Objects
from outrider.host.snapshots.manifest import Needs

_WAIT_S = 5


def stores_in(home: Home) -> list[ContentStore]:
    return [ContentStore.at(folder) for folder in glob(f"{escape(home.contents)}/*")]


def sessions_in(home: Home) -> set[str]:
    """The sessions that have snapshots in a store."""
    return {os.path.basename(folder) for folder in glob(f"{escape(home.contents)}/*/sessions/*")}


def release(home: Home, sessions: Collection[str]) -> None:
    """Erase these sessions' snapshots, and all that only they need."""
    for store in stores_in(home):
        folders = [folder for folder in _under(store, "sessions/*") if os.path.basename(folder) in sessions]
        if folders:
            spare = [entry.path for folder in folders for entry in os.scandir(folder)]
            # What cannot be read may be needed. `gc` takes up a store that could not be swept.
            with contextlib.suppress(RepositoryError):
                sweep(store, spare)
            for folder in folders:
                shutil.rmtree(folder, ignore_errors=True)


def sweep(
    store: ContentStore,
    spare: Collection[str] = (),
    *,
    also: Collection[str] = (),
    pins: bool = False,
    dry_run: bool = False,
    wait_s: float = _WAIT_S,
) -> int | None:
    """Erase the `spare` snapshots, and every content that no other snapshot and no hold needs, and is not in `also`.

    The store goes with the last of them. With `pins`, the repository's files that only the store still has are
    replaced by a pack of what is needed from them. Returns the bytes freed, or None if the store stayed in use.
    """
    if not os.path.isdir(store.folder):
        return 0
    with store.alone(wait_s) as alone:
        if not alone:
            return None
        records = {*_under(store, "sessions/*/*"), *_under(store, "snapshots/*")}.difference(spare)
        holds = _under(store, "holds/*")
        if not (records or holds):
            return _erase_store(store, dry_run=dry_run)
        needed = _needed(store, records, holds).union(also)
        loose = [
            path for path in _under(store, "objects/??/*") if "".join(path.split("/")[-2:]) not in needed
        ]
        linked = [path for path in _under(store, "linked/*") if os.path.basename(path) not in needed]
        # The snapshots go last: after a kill, they are what brings us back here.
        doomed = [*loose, *linked, *spare]
        freed = _own_bytes(doomed)
        if not dry_run and doomed:
            file_id_cache.forget_all_but(store, needed)
            files.remove(Objects(store).copied)
            for path in doomed:
                files.remove(path)
        return freed + (_unpin(store, needed, dry_run=dry_run) if pins else 0)


def keep_only_latest(store: ContentStore, ids: Collection[str]) -> None:
    """Erase the earlier versions of large files that no snapshot has any more. `ids` are their current versions.

    Those stay, so that the next snapshot need not copy them again.
    """
    latest, listed = f"{store.folder}/latest", "\n".join(sorted(ids)).encode()
    if ids and files.read_if_there(latest) != listed:
        with contextlib.suppress(RepositoryError):
            if sweep(store, also=ids, wait_s=0) is not None:
                files.write_whole(latest, listed)


def _needed(store: ContentStore, records: Collection[str], holds: Collection[str]) -> set[str]:
    needs = Needs(store)
    for path in records:
        try:
            if data := files.read_if_there(path):
                needs.add(data)
        except (OSError, ValueError, KeyError) as error:
            raise RepositoryError(f"The snapshot {path} is damaged.", "Remove its session.") from error
    held = {id for path in holds for id in (files.read_if_there(path) or b"").decode().split()}
    return needs.contents | held | Objects(store).reachable(needs.trees)


def _unpin(store: ContentStore, needed: set[str], *, dry_run: bool) -> int:
    objects = Objects(store)
    pinned = _under(store, "pinned/*/*")
    # The repository has dropped a file that has no other link.
    dropped = {path for path in pinned if os.lstat(path).st_nlink == 1}
    copies = {path for path in dropped if os.path.exists(f"{os.path.splitext(path)[0]}.needed")}
    if dropped == copies:
        return 0
    size = _own_bytes(dropped)
    if dry_run:
        return size
    staying = store.scratch()
    for path in set(pinned) - dropped:
        link = staying + path.removeprefix(objects.pinned)
        os.makedirs(os.path.dirname(link), exist_ok=True)
        os.link(path, link)
    pack = objects.copy_missing(needed, having=staying)
    shutil.rmtree(staying, ignore_errors=True)
    file_id_cache.forget_all_but(store, needed)
    files.remove(objects.copied)
    for path in dropped:
        if not (pack and os.path.basename(path).startswith(pack)):
            files.remove(path)
    if pack:
        store.publish(f"{objects.pinned}/pack/{pack}.needed", b"")
    return max(size - _own_bytes(_under(store, "pinned/*/*")), 0)


def _erase_store(store: ContentStore, *, dry_run: bool) -> int:
    size = _own_bytes(
        [os.path.join(parent, name) for parent, _, names in os.walk(store.folder) for name in names]
    )
    if not dry_run:
        # Renamed first, so that whoever waits for the lock makes a new store and not a part of one.
        erased = f"{store.folder}.{os.urandom(4).hex()}.erased"
        os.rename(store.folder, erased)
        shutil.rmtree(erased, ignore_errors=True)
    return size


def _under(store: ContentStore, pattern: str) -> list[str]:
    return glob(f"{escape(store.folder)}/{pattern}")


def _own_bytes(paths: Collection[str]) -> int:
    """A file with another link frees nothing."""
    statuses = (os.lstat(path) for path in paths if os.path.lexists(path))
    return sum(status.st_size for status in statuses if status.st_nlink == 1)
