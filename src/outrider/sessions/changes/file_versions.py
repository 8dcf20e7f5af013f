"""Looks up a file's text before and after a change."""

import functools

from outrider.core.edited_check_scripts import Versions
from outrider.core.limits import MIB
from outrider.host.snapshots.session_snapshots import Snapshots
from outrider.sessions.store import edits
from outrider.sessions.store.database import Store
from outrider.sessions.store.rows import RunRow

_LARGEST_BYTES = MIB  # No script or test is larger.


def in_snapshots(snapshots: Snapshots, before: str, after: str) -> Versions:
    """Look up files in two snapshots. This blocks, as does its result. An absent or huge file has no text."""
    git = snapshots.objects(before, after).git()
    tree_before = snapshots.load(before).tree
    tree_after = snapshots.load(after).tree

    def read(tree: str, path: str) -> str:
        with git.started("cat-file", "blob", f"{tree}:{path}") as child:
            assert child.stdout
            data = child.stdout.read(_LARGEST_BYTES + 1)
        return "" if len(data) > _LARGEST_BYTES else data.decode(errors="replace")

    @functools.cache
    def versions(path: str) -> tuple[str, str]:
        if "\0" in path:
            return "", ""
        return read(tree_before, path), read(tree_after, path)

    return versions


def in_edits(store: Store, run: RunRow) -> Versions:
    """Look up files in what the agent's edits told of, for where git cannot be asked."""
    texts = edits.texts_of(store, run.number)

    def versions(path: str) -> tuple[str, str]:
        edit = texts.get(path)
        if edit is None or not edit.is_exact:
            return "", ""
        return edit.before or "", edit.after or ""

    return versions
