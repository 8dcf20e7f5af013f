"""Finds the files and folders on disk that a call's dangers stand for."""

from __future__ import annotations

import os
import re

from outrider.guard.entry import dangers, disk
from outrider.guard.entry.dangers import UNKNOWN, Danger, FindCommand, is_pattern
from outrider.guard.entry.paths import within

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from outrider.guard.entry import Entry

_FD = {"fd", "fdfind"}
_LISTERS = {*_FD, "find", "xargs", "parallel", "grep", "rg", "git", "ls"}
# With one of these in the call, only a part of what a search finds may be destroyed.
_FILTERS = {"grep", "egrep", "rg", "awk", "head", "tail"}
# What shells match and Python's `glob` does not: `!(keep)` and its like, and `[[:digit:]]`.
_SHELL_PATTERNS = r"[!@+*?]\([^/]*\)|\[[^/\[\]]*\[:[^/]*\]"


class Target:
    """A file or a folder that the call destroys.

    With `names`, only what lies under the folder and has a name that fits that glob.
    With `search`, only what that matches. Once it has been asked, those paths are `found`.
    A target that is not `sure` may well be left alone, so its size holds no call.
    `replacement` is the file whose content will take its place, if that is known.
    """

    def __init__(
        self, path: str, *, deleted: bool, sure: bool = True, names: str = "", replacement: str = ""
    ) -> None:
        self.path = path
        self.deleted = deleted
        self.sure = sure
        self.names = names
        self.replacement = replacement
        self.search: FindCommand | None = None
        self.takes_folders = True
        self.found: set[str] | None = None
        self._on_the_way: set[str] = set()  # What was found, and the folders above it.

    @property
    def is_whole(self) -> bool:
        return not self.names and self.found is None

    def ask_find(self) -> None:
        """Set `found`. Where `find` cannot be asked, a search that goes by no name is only a guess."""
        if self.search is None:
            return
        from outrider.guard.rescue import find_matches

        self.found = find_matches.matches(self.search, self.path)
        if self.found is None and self.names == "*":
            self.sure = False
        for path in self.found or ():
            while path not in self._on_the_way:
                self._on_the_way.add(path)
                path = os.path.dirname(path)

    def may_reach(self, path: str) -> bool:
        """Whether it may destroy this, or anything under it."""
        return self.found is None or path in self._on_the_way

    def picks(self, path: str, *, is_folder: bool) -> bool:
        """Whether it destroys this, and all that is under it."""
        if self.found is not None:
            return path in self.found and (self.takes_folders or not is_folder)
        from fnmatch import fnmatchcase

        # In either case, since `find` has -iname too.
        return fnmatchcase(os.path.basename(path).lower(), self.names.lower())


def targets_of(entry: Entry) -> Iterator[Target]:
    programs = {command.program for command in entry.commands}
    for position, danger in enumerate(entry.dangers):
        if danger.kind in (dangers.GIT_RESET, dangers.GIT_CLEAN):
            from outrider.guard.rescue import git_queries

            deleted = danger.kind == dangers.GIT_CLEAN
            yield from (Target(path, deleted=deleted) for path in git_queries.discarded_by(danger))
        elif danger.kind == dangers.MOVE:
            if _is_destroyed_later(danger.other, entry.dangers[position + 1 :]):
                yield from _expanded(Danger(dangers.DELETE, danger.path, search=danger.search), programs)
        elif danger.kind == dangers.COPY and not is_pattern(danger.path + danger.other):
            yield from _collisions(danger.other, danger.path)
        else:
            yield from _expanded(danger, programs)


def _is_destroyed_later(path: str, later: list[Danger]) -> bool:
    from fnmatch import fnmatchcase

    def covers(danger: Danger) -> bool:
        if danger.kind == dangers.GIT_CLEAN:
            return within(path, danger.path)
        reach, _ = _split_at_any_depth(danger.path)
        return within(path, reach) or within(reach, path) or fnmatchcase(path, _as_glob(reach))

    return any(covers(danger) for danger in later if danger.kind != dangers.GIT_RESET)


def _collisions(source: str, target: str) -> Iterator[Target]:
    """Yield the files at or under `target` that a copy of `source` would replace."""
    if not disk.isdir(target) or disk.islink(target):
        yield Target(target, deleted=False, replacement=source)
    elif disk.isdir(source):
        for name in set(names_in(source)).intersection(names_in(target)):
            yield from _collisions(f"{source}/{name}", f"{target}/{name}")
    elif not disk.lexists(source):  # An earlier part of the call makes it.
        yield Target(target, deleted=False, sure=False)


def _expanded(danger: Danger, programs: set[str]) -> Iterator[Target]:
    """Yield what a danger's path or pattern stands for. `programs` are all that the call runs."""
    deleted = danger.kind in (dangers.DELETE, dangers.UNLINK)
    folder, names = _split_at_any_depth(danger.path)
    if danger.kind == dangers.UNPACK:
        yield Target(danger.path, deleted=False, sure=False)
    elif danger.search and not is_pattern(danger.search.folder):
        target = Target(danger.search.folder, deleted=deleted, sure=not programs & _FILTERS, names=names)
        target.search = danger.search
        target.takes_folders = danger.kind == dangers.DELETE and "-delete" not in danger.search.expression
        yield target
    elif not names:
        # What a search gives stands for all that lies below it too.
        is_searched = bool(danger.search or programs & _FD)
        hidden = is_searched or bool(programs & {"shopt", "setopt"})
        is_exact = UNKNOWN not in danger.path and not re.search(_SHELL_PATTERNS, danger.path)
        takes_folders = danger.kind == dangers.DELETE or is_searched
        for path in _matches(danger.path, hidden=hidden):
            if takes_folders or disk.islink(path) or not disk.isdir(path):
                yield Target(path, deleted=deleted, sure=is_exact)
    # Output that is sent to an unknown name is an ordinary call, and nearly always makes a new file.
    elif danger.kind != dangers.OVERWRITE or programs & _LISTERS or UNKNOWN not in danger.path:
        is_by_name = names != "*" and bool(danger.search or programs & _FD)
        for path in _matches(folder, hidden=False):
            yield Target(path, deleted=deleted, sure=is_by_name or UNKNOWN not in danger.path, names=names)


def _split_at_any_depth(path: str) -> tuple[str, str]:
    """For a path that may reach to any depth, return the folder above that part and a glob for the last name."""
    found = re.search(rf"/(?:{UNKNOWN}|\*\*)(?:/|$)", path)
    if found is None:
        return path, ""
    last_name = os.path.basename(path[found.end() :].rstrip("/"))
    return path[: found.start()], _as_glob(last_name) or "*"


def _matches(pattern: str, *, hidden: bool) -> list[str]:
    """Return the paths that fit. A name may look like a glob, as `[id].tsx` does, so both readings count."""
    found = [pattern] if disk.lexists(pattern) else []
    if is_pattern(pattern):
        from glob import glob

        found += glob(_as_glob(pattern), include_hidden=hidden)
    return found


def _as_glob(pattern: str) -> str:
    """Return a glob that fits at least as much."""
    return re.sub(_SHELL_PATTERNS, "*", pattern).replace(UNKNOWN, "*").replace("[^", "[!")


def names_in(folder: str) -> list[str]:
    try:
        return disk.listdir(folder)
    except OSError:
        return []
