"""Where rescue copies are kept, and for how long.

A copy is a small JSON file that names contents in a repository's content store. Copies of the same files lie
in one folder, as one series. So an edit looks at no other series, and many edits push out only each other.
"""

from __future__ import annotations

import json
import os
import time
from contextlib import suppress
from itertools import pairwise

from outrider.core import limits
from outrider.guard.record import chain
from outrider.host import files
from outrider.host.paths import Home, private_folder

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Collection, Iterable, Iterator
    from typing import Any

    from outrider.host.content_store.store import ContentStore

    # `path`, `mode` and `size`. Unless it is a folder, its `content`'s id. `expected` is the id of what
    # the call will leave there, where that is known.
    SavedFile = dict[str, Any]

_DAY_S = 86400
# The store is tidied once this many units have been added: one for each copy, and one for each 64 KiB.
_UNITS_BETWEEN_TIDYING = 2048
_UNIT_BYTES = 64 * 1024


class RescueCopy:
    """What was saved before one call. Its file's name has all that thinning its series needs."""

    def __init__(self, file: str) -> None:
        self.file = file
        self.series, name = os.path.split(file)
        made_ns, self.id, self.turn, self.digest, _ = name.split(".")
        self.made_ns = int(made_ns)

    def read(self) -> dict[str, Any]:
        """Return its `store`, `files`, `workspace`, `run`, `call`, `decision`, `deleted` and `at`, or nothing."""
        try:
            with open(self.file, "rb") as file:
                return {**json.load(file), "at": os.fstat(file.fileno()).st_mtime}
        except (OSError, ValueError):
            return {}


class RescueStore:
    """All the rescue copies in one home."""

    def __init__(self, home: Home) -> None:
        self._home = home
        self._added = f"{home.rescued}/added"  # It grows by a byte for each unit.
        self._tidied = f"{home.rescued}/tidied"  # Its time is that of the last tidying.

    def add(
        self, store: ContentStore, saved: list[SavedFile], turn: str, about: dict[str, Any]
    ) -> RescueCopy:
        """Store a copy. Call this while `store` is in use. Saving the same again only renews the earlier copy."""
        if not os.path.exists(self._tidied):
            private_folder(self._home.rescued)
            self._mark_tidy()
        series = f"{self._home.rescued}/{_digest(sorted(file['path'] for file in saved))}"
        contents = sorted((file["path"], file["mode"], file.get("content")) for file in saved)
        digest = _digest([contents, about["run"], about["deleted"]])
        earlier = _copies_in(series)
        same = next((copy for copy in earlier if copy.digest == digest), None)
        copy = same or RescueCopy(
            f"{series}/{time.time_ns()}.{os.urandom(4).hex()}.{_digest(turn)}.{digest}.json"
        )
        store.hold(_hold_name(copy), (file["content"] for file in saved if "content" in file))
        store.publish(copy.file, json.dumps({**about, "store": store.folder, "files": saved}).encode())
        if not same:
            versions = [*earlier, copy]
            excess = max(len(versions) - limits.RESCUE_VERSIONS, 0)
            for spare in _least_needed(versions)[:excess]:
                self._drop(spare)
            units = 1 + sum(file["size"] for file in saved) // _UNIT_BYTES
            with open(self._added, "ab", opener=files.private) as added:
                added.write(b"." * units)
        return copy

    def copies(self) -> list[RescueCopy]:
        names = os.listdir(self._home.rescued) if os.path.isdir(self._home.rescued) else []
        return [copy for name in names for copy in _copies_in(f"{self._home.rescued}/{name}")]

    def readable_copies(self) -> Iterator[tuple[RescueCopy, dict[str, Any]]]:
        """Yield each copy that can be read, with what `RescueCopy.read` gives."""
        for copy in self.copies():
            if about := copy.read():
                yield copy, about

    def aside(self, copy: RescueCopy) -> str:
        """Return the folder for files that could not be restored in place. An agent may not read it."""
        return f"{self._home.rescued}/aside/{copy.id}"

    def is_untidy(self) -> bool:
        """Whether it is a day since the last tidying, or much has been added."""
        try:
            added = os.stat(self._added)
            tidied = os.stat(self._tidied)
        except OSError:
            return False
        return added.st_size > _UNITS_BETWEEN_TIDYING or tidied.st_mtime < time.time() - _DAY_S

    def _mark_tidy(self) -> None:
        for path in (self._added, self._tidied):
            with open(path, "wb", opener=files.private):
                os.utime(path)

    def tidy(self) -> None:
        """Erase copies that are too old, and then as many as it takes to come within the limits."""
        if not os.path.isdir(self._home.rescued):
            return
        self._mark_tidy()
        read = {copy: copy.read() for copy in self.copies()}
        oldest = time.time() - limits.RESCUE_DAYS * _DAY_S
        fresh = {copy: about for copy, about in read.items() if about.get("at", 0) >= oldest}
        staying = _within_limits(fresh)
        stores = [about["store"] for about in read.values() if about]
        self._erase([copy for copy in read if copy not in staying], stores)

    def erase_runs(self, runs: Collection[str]) -> None:
        """Erase these runs' copies, except where one is all that is left of a file in the user's folders."""
        theirs = {copy: about for copy, about in self.readable_copies() if about["run"] in runs}
        unwanted = {copy: about for copy, about in theirs.items() if not self._has_missing_file(about)}
        self._erase(unwanted, (about["store"] for about in unwanted.values()))

    def _has_missing_file(self, about: dict[str, Any]) -> bool:
        """Whether a copied file is gone. One in a session's worktree, in the state folder, does not count."""
        own = os.path.realpath(self._home.state) + "/"
        paths = (file["path"] for file in about["files"] if "content" in file)
        return any(not path.startswith(own) and not os.path.lexists(path) for path in paths)

    def _erase(self, copies: Iterable[RescueCopy], stores: Iterable[str]) -> None:
        from outrider.core.errors import RepositoryError
        from outrider.host.content_store import prune
        from outrider.host.content_store.store import ContentStore

        for copy in copies:
            self._drop(copy)
        for folder in set(stores):
            with suppress(RepositoryError):  # `outrider gc` takes up a store that cannot be swept now.
                prune.sweep(ContentStore.at(folder))

    def _drop(self, copy: RescueCopy) -> None:
        """Remove a copy. Its contents go when their store is next swept."""
        from outrider.host.content_store.store import ContentStore

        if about := copy.read():
            ContentStore(about["store"]).release(_hold_name(copy))
        if os.path.isdir(self.aside(copy)):
            import shutil

            shutil.rmtree(self.aside(copy), ignore_errors=True)
        files.remove(copy.file)
        with suppress(OSError):
            os.rmdir(copy.series)


def _copies_in(series: str) -> list[RescueCopy]:
    """Return a series' copies, oldest first."""
    try:
        names = [name for name in os.listdir(series) if name.endswith(".json") and name.count(".") == 4]
    except OSError:
        return []
    return [RescueCopy(f"{series}/{name}") for name in sorted(names)]


def _least_needed(series: list[RescueCopy]) -> list[RescueCopy]:
    """Return the copies between a series' first and last, in the order in which they may go.

    The first copy of each turn holds what a person had left there. The later ones hold the agent's own steps.
    """
    pairs = list(pairwise(series[:-1]))
    repeats = [copy for before, copy in pairs if copy.turn == before.turn]
    return repeats + [copy for before, copy in pairs if copy.turn != before.turn]


def _within_limits(copies: dict[RescueCopy, dict[str, Any]]) -> set[RescueCopy]:
    """Choose what stays: a series' first before any repeat, a deletion before an edit, the new before the old."""
    firsts = {copy.series: copy for copy in sorted(copies, key=lambda copy: -copy.made_ns)}

    def rank(copy: RescueCopy) -> tuple[bool, bool, float]:
        is_repeat = firsts[copy.series] is not copy
        is_edit = not copies[copy]["deleted"]
        return is_repeat, is_edit, -copies[copy]["at"]

    staying: set[RescueCopy] = set()
    counted: set[str] = set()
    total = 0
    for copy in sorted(copies, key=rank)[: limits.RESCUE_COPIES]:
        sizes = {file["content"]: file["size"] for file in copies[copy]["files"] if "content" in file}
        added = sum(size for content, size in sizes.items() if content not in counted)
        if total + added <= limits.RESCUE_TOTAL_BYTES:
            staying.add(copy)
            counted.update(sizes)
            total += added
    return staying


def _hold_name(copy: RescueCopy) -> str:
    return f"rescue-{copy.id}"


def _digest(value: object) -> str:
    return chain.digest(json.dumps(value).encode())[:20]
