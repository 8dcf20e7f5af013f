"""Which uncommitted edits are the agent's own, so that it may take them back with git.

When a call is about to write a text that is known beforehand, a line names the file's version before and after.
An edit is the agent's own if such steps lead from a version that git has to the one on disk. Whatever anyone
else changes, before, between or after, breaks that chain. The lines are in a file, so they need no daemon.
"""

from __future__ import annotations

import os
import time
from contextlib import suppress

from outrider.core.errors import StoreError
from outrider.guard.entry import clean, disk
from outrider.guard.entry.blob_ids import ABSENT, Loss, content_of, ids_of
from outrider.guard.record import chain
from outrider.host.files import private
from outrider.host.paths import private_folder

TYPE_CHECKING = False
if TYPE_CHECKING:
    from outrider.guard.entry import Entry
    from outrider.host.paths import Home

_KEPT_S = 30 * 86400
_MOST_BYTES = 256 << 10  # Of a file that is followed. Reading a larger one would slow its edit.


def note(home: Home, author: str, entry: Entry, arguments: object) -> None:
    """Store the steps that a call is about to take. A step that is not stored only costs a hold later."""
    lines = []
    paths = {*entry.dictated, *entry.substituted} if entry.tool == "Shell" else entry.writes[-1:]
    for path in paths:
        exists = disk.lexists(path)
        before = content_of(path, _MOST_BYTES) if exists else b""
        if before is None:
            continue
        after = forecast(entry, path, before, arguments)
        if after is None or len(after) > _MOST_BYTES:
            continue
        starts = ids_of(before) if exists else {ABSENT}
        lines += [f"{_path_key(path)} {end} {start}\n" for end in ids_of(after) for start in starts]
    if not lines:
        return
    file = _steps_file(home, author)
    with suppress(OSError, StoreError):
        if not os.path.exists(file):
            _forget_old(private_folder(os.path.dirname(file)))
        with open(file, "ab", 0, opener=private) as stream:
            stream.write("".join(lines).encode())


def forecast(entry: Entry, path: str, before: bytes, arguments: object) -> bytes | None:
    """Return what the file will hold. A wrong forecast does no harm, since the disk will not bear it out."""
    if path in entry.substituted:
        return _substituted(before, entry.substituted[path])
    if path in entry.dictated:
        text, is_added = entry.dictated[path]
        return before + text.encode() if is_added else text.encode()
    given = arguments if isinstance(arguments, dict) else {}
    content = given.get("content", given.get("contents"))
    if isinstance(content, str):
        return content.encode(errors="replace")
    if old := clean(given.get("old_string")):
        count = -1 if given.get("replace_all") else 1
        return before.replace(old.encode(), clean(given.get("new_string")).encode(), count)
    return None


def _substituted(content: bytes, steps: list[tuple[str, str, bool]]) -> bytes | None:
    for old, new, is_global in steps:
        if len(content) + content.count(old.encode()) * len(new) > _MOST_BYTES:
            return None
        count = -1 if is_global else 1
        content = b"\n".join(line.replace(old.encode(), new.encode(), count) for line in content.split(b"\n"))
    return content


def excuse(home: Home, author: str, entry: Entry) -> None:
    """Take from the entry's effects each command that would discard only what `author` wrote."""
    if not any(entry.losses.values()):
        return
    try:
        with open(_steps_file(home, author), encoding="ascii", errors="replace") as stream:
            lines = [line.split() for line in stream]
    except OSError:
        return
    steps = [words for words in lines if len(words) == 3]  # A full disk cuts lines short.
    for command, losses in entry.losses.items():
        if losses and all(_is_own(loss, steps) for loss in losses):
            for effect in ("git-discard", "git-discard-named"):
                entry.withdraw_effect(effect, command)


def _is_own(loss: Loss, steps: list[list[str]]) -> bool:
    """Whether the steps lead to the lost version from no file, or from a version that git has."""
    name = _path_key(loss.path)
    reached = set(loss.ids)
    for path, after, before in reversed(steps):
        if path == name and after in reached:
            reached.add(before)
    return ABSENT in reached or bool(reached & loss.ids_in_git)


def _path_key(path: str) -> str:
    return chain.digest(os.fsencode(path))[:16]


def _steps_file(home: Home, author: str) -> str:
    return os.path.join(home.state, "edits", chain.digest(author.encode()))


def _forget_old(folder: str) -> None:
    with os.scandir(folder) as files:
        for file in files:
            if file.stat().st_mtime < time.time() - _KEPT_S:
                os.unlink(file.path)
