"""Reads and writes HEAD, refs and reflogs as git stores them in files. Among many refs that is quicker than git."""

import os
import re
from collections.abc import Mapping
from typing import NamedTuple

from outrider.host.sandbox.git import plain_files

BRANCHES = "refs/heads/"
STASH = "refs/stash"
SYMBOLIC = "ref: "

_ID = r"[0-9a-f]{40}(?:[0-9a-f]{24})?"
_NAME = r"refs/[^\0- \x7f]+"
_PACKED = re.compile(rf"^({_ID}) ({_NAME})$", re.MULTILINE)
_VALUE = re.compile(rf"{_ID}|{SYMBOLIC}{_NAME}")
_LOG_LINE = re.compile(
    rf"^({_ID}) ({_ID}) [^\0\t\n<>]*<[^\0\t\n<>]*> \d+ [+-]\d{{4}}(?:\t([^\0\n]*))?$", re.MULTILINE
)


class Head(NamedTuple):
    branch: str  # Its full name. It is empty if HEAD is detached.
    commit: str  # It is empty on a branch with no commit yet.


class LogEntry(NamedTuple):
    line: str
    old: str
    new: str
    message: str


def value_in(content: bytes | None) -> str:
    """Return the id or `ref: NAME` that a ref's file holds, or nothing if it holds neither."""
    text = os.fsdecode(content or b"").strip()
    return text if _VALUE.fullmatch(text) else ""


def loose_in(git_folder: str) -> dict[str, str]:
    """Return the value of each ref that has a file of its own."""
    return values_of(plain_files.read_all(git_folder, "refs"))


def values_of(files: Mapping[str, bytes]) -> dict[str, str]:
    values = {name: value_in(content) for name, content in files.items()}
    return {name: value for name, value in values.items() if value and _is_name(name)}


def packed_in(git_folder: str) -> bytes:
    return plain_files.read(git_folder, "packed-refs") or b""


def combined(packed: bytes, loose: Mapping[str, str]) -> dict[str, str]:
    """Return the value of every ref."""
    return {name: object_id for object_id, name in _PACKED.findall(os.fsdecode(packed))} | dict(loose)


def pack(values: Mapping[str, str]) -> bytes:
    """Return a `packed-refs` file with all but the symbolic refs, which it cannot hold."""
    lines = (f"{value} {name}\n" for name, value in sorted(values.items()) if not value.startswith(SYMBOLIC))
    return os.fsencode("".join(lines))


def symbolic_among(values: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in values.items() if value.startswith(SYMBOLIC)}


def head_of(value: str, values: Mapping[str, str]) -> Head:
    """Return where a HEAD with that value leads among these refs."""
    if not value.startswith(SYMBOLIC):
        return Head("", value)
    branch = value.removeprefix(SYMBOLIC)
    commit = values.get(branch, "")
    return Head(branch, values.get(commit.removeprefix(SYMBOLIC), commit))


def log_of(git_folder: str, ref: str) -> list[LogEntry]:
    """Return the well-formed entries of a reflog, oldest first."""
    text = os.fsdecode(plain_files.read(git_folder, f"logs/{ref}") or b"")
    return [LogEntry(found[0], found[1], found[2], found[3] or "") for found in _LOG_LINE.finditer(text)]


def short(name: str) -> str:
    """Return a ref's name as users type it."""
    return name.removeprefix(BRANCHES).removeprefix("refs/tags/")


def _is_name(name: str) -> bool:
    return re.fullmatch(_NAME, name) is not None and not name.endswith(".lock")
