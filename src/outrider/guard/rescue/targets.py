"""From the dangers of a call to the files and folders on disk that they stand for."""

from __future__ import annotations

import os

from outrider.guard.entry import dangers
from outrider.guard.entry.dangers import Danger, is_pattern
from outrider.guard.entry.places import within

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from outrider.guard.entry import Entry

UNKNOWN = "…"
_FINDERS = ("find", "fd", "fdfind")
_LISTERS = (*_FINDERS, "xargs", "parallel", "grep", "rg", "git", "ls")


class Target:
    """A file or a folder that the call destroys.

    With `names`, only what lies under the folder and has a name that fits that glob.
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


def targets_of(entry: Entry) -> Iterator[Target]:
    finders = [command for command in entry.commands if command.program in _FINDERS]
    searches = any("-empty" not in command.args for command in finders)
    lists = any(command.program in _LISTERS for command in entry.commands)
    for at, danger in enumerate(entry.dangers):
        if danger.kind in (dangers.GIT_RESET, dangers.GIT_CLEAN):
            from outrider.guard.rescue import asking_git

            deleted = danger.kind == dangers.GIT_CLEAN
            yield from (Target(path, deleted=deleted) for path in asking_git.discarded_by(danger))
        elif danger.kind == dangers.MOVE:
            if _is_destroyed_later(danger.other, entry.dangers[at + 1 :]):
                yield from _expanded(Danger(dangers.DELETE, danger.path), searches=searches, lists=lists)
        elif danger.kind == dangers.COPY and not is_pattern(danger.path + danger.other):
            yield from _collisions(danger.other, danger.path)
        else:
            yield from _expanded(danger, searches=searches, lists=lists)


def _is_destroyed_later(path: str, later: list[Danger]) -> bool:
    from fnmatch import fnmatchcase

    def covers(danger: Danger) -> bool:
        if danger.kind == dangers.GIT_CLEAN:
            return within(path, danger.path)
        return within(path, danger.path) or within(danger.path, path) or fnmatchcase(path, danger.path)

    return any(covers(danger) for danger in later if danger.kind != dangers.GIT_RESET)


def _collisions(source: str, target: str) -> Iterator[Target]:
    """The files at or under `target` that a copy of `source` would replace."""
    if not os.path.isdir(target) or os.path.islink(target):
        yield Target(target, deleted=False, replacement=source)
    elif os.path.isdir(source):
        for name in set(names_in(source)).intersection(names_in(target)):
            yield from _collisions(f"{source}/{name}", f"{target}/{name}")


def _expanded(danger: Danger, *, searches: bool, lists: bool) -> Iterator[Target]:
    """`searches` says that the call runs `find`, whose paths stand for all that lies below them too."""
    deleted = danger.kind in (dangers.DELETE, dangers.UNLINK)
    if danger.kind == dangers.UNPACK:
        yield Target(danger.path, deleted=False, sure=False)
        return
    folder, unknown, rest = f"{danger.path}/".partition(f"/{UNKNOWN}/")
    if unknown:
        # Output that is sent to an unknown name is an ordinary call, and nearly always makes a new file.
        if deleted or lists:
            names = os.path.basename(rest.rstrip("/")).replace(UNKNOWN, "*")
            for path in _matches(folder, hidden=False):
                yield Target(path, deleted=deleted, sure=searches, names=names)
        return
    takes_folders = danger.kind == dangers.DELETE or searches
    for path in _matches(danger.path, hidden=searches):
        if takes_folders or os.path.islink(path) or not os.path.isdir(path):
            yield Target(path, deleted=deleted, sure=UNKNOWN not in danger.path)


def _matches(pattern: str, *, hidden: bool) -> list[str]:
    """A name may look like a glob, as `[id].tsx` does, so both readings count."""
    found = [pattern] if os.path.lexists(pattern) else []
    if is_pattern(pattern):
        from glob import glob

        found += glob(pattern.replace(UNKNOWN, "*").replace("[^", "[!"), include_hidden=hidden)
    return found


def names_in(folder: str) -> list[str]:
    try:
        return os.listdir(folder)
    except OSError:
        return []
