"""The files in which git keeps a merge, a rebase or their like while it is unfinished."""

import os
import shutil

from outrider.host.files import remove, write_whole
from outrider.host.sandbox.git import plain_files

# These hold ids and messages only, so they can be brought out.
_PLAIN = (
    *("MERGE_HEAD", "MERGE_MSG", "MERGE_MODE", "MERGE_AUTOSTASH", "SQUASH_MSG"),
    *("CHERRY_PICK_HEAD", "REVERT_HEAD", "REBASE_HEAD"),
)
# These hold commands that git would run, so they are never brought out.
_SCRIPTED = ("rebase-merge", "rebase-apply", "sequencer")
NAMES = (*_PLAIN, *_SCRIPTED)


def state_of(git_folder: str) -> dict[str, bytes]:
    """Return the content of each such file, by its path."""
    found: dict[str, bytes] = {}
    for name in set(NAMES).intersection(plain_files.names_in(git_folder)):
        if name in _SCRIPTED:
            found |= plain_files.read_all(git_folder, name)
        else:
            content = plain_files.read(git_folder, name)
            if content is not None:
                found[name] = content
    return found


def scripted_part(state: dict[str, bytes]) -> dict[str, bytes]:
    return {path: content for path, content in state.items() if path not in _PLAIN}


def of_rebase(state: dict[str, bytes], name: str) -> str:
    """Return one fact about the rebase in `state`, such as its `head-name`, or nothing."""
    content = state.get(f"rebase-merge/{name}") or state.get(f"rebase-apply/{name}") or b""
    return os.fsdecode(content).strip()


def bring(start: dict[str, bytes], end: dict[str, bytes], real: str) -> None:
    """Make the real folder follow what happened inside, between the states `start` and `end`."""
    for name in _PLAIN:
        if name not in end:
            if name in start:
                remove(f"{real}/{name}")
        elif end[name] != start.get(name):
            write_whole(f"{real}/{name}", end[name])
    if scripted_part(start) and scripted_part(start) != scripted_part(end):
        for name in _SCRIPTED:
            shutil.rmtree(f"{real}/{name}", ignore_errors=True)
