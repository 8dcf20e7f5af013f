"""The project's files: which paths a diff may name, and their text."""

from __future__ import annotations

import os
import re
import stat

from outrider.core.errors import PairError
from outrider.core.limits import MIB, PAIR_FILE_BYTES
from outrider.pair.channel import CHANNELS

_CANNOT_SEND_CURE = "Ask the user to make this change, or make it directly after `..`."
# macOS ignores these marks in a name, and Windows a trailing dot or space.
_IGNORED_MARKS = dict.fromkeys(
    (*range(0x200C, 0x2010), *range(0x202A, 0x202F), *range(0x206A, 0x2070), 0xFEFF)
)


def locate(project: str, name: str) -> str:
    """The real path of the file `name`, from the project's folder. Raises unless a diff may change it."""
    is_utf8 = name == name.encode(errors="replace").decode()
    if re.search(r"[\x00-\x1f\x7f\\]", name) or not is_utf8:
        raise PairError(
            f"The path {name[:200]!a} has a backslash, a control character or a byte that is not UTF-8.",
            "Separate folders with `/`.",
        )
    folder, file_name = os.path.split(os.path.join(project, name))
    full = os.path.normpath(os.path.join(os.path.realpath(folder), file_name))
    path = os.path.relpath(full, project)
    parts = path.split("/")
    if parts[0] == "..":
        raise PairError(f"{name} is outside the project {project}.", "Name a file inside it.")
    for part in parts:
        as_disks_read_it = part.translate(_IGNORED_MARKS).rstrip(". ").lower()
        if as_disks_read_it in (".git", "git~1", CHANNELS):
            raise PairError(
                f"{name} is inside {part}, which no diff may touch.", "Name a file of the project."
            )
    if os.path.islink(full):
        raise PairError(f"{name} is a symlink to {os.readlink(full)}.", "Name the file itself.")
    if os.path.isdir(full) or not file_name:
        raise PairError(f"{name or '.'} is a folder.", "Name each file.")
    return path


def read(folder: str, path: str, what: str = "") -> tuple[str, int] | None:
    """A file's text, a BOM included, and its permissions. None if it is absent. Errors call it `what`."""
    full = os.path.join(folder, path)
    what = what or path
    try:
        mode = os.lstat(full).st_mode
    except FileNotFoundError:
        return None
    except NotADirectoryError:
        raise PairError(f"{what} lies below a file.", "Check the path.") from None
    if not stat.S_ISREG(mode):
        raise PairError(f"{what} is a symlink, a folder or a special file.", "Only plain files can be sent.")
    with open(full, "rb") as file:
        raw = file.read(PAIR_FILE_BYTES + 1)
    if len(raw) > PAIR_FILE_BYTES:
        raise PairError(f"{what} is over {PAIR_FILE_BYTES // MIB} MiB.", _CANNOT_SEND_CURE)
    if b"\0" in raw:
        raise PairError(f"{what} is binary, or UTF-16, which a diff cannot carry.", _CANNOT_SEND_CURE)
    try:
        return raw.decode(), stat.S_IMODE(mode)
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        raise PairError(
            f"{what} is not UTF-8 (line {line}), so a diff would garble it.", _CANNOT_SEND_CURE
        ) from None
