"""A file's text before and after a change."""

import functools

from outrider.core.check_scripts import Versions
from outrider.host.snapshots import Snapshots
from outrider.sessions.store.database import Store
from outrider.sessions.store.rows import RunRow

_LARGEST_BYTES = 1 << 20


def in_snapshots(snapshots: Snapshots, before: str, after: str) -> Versions:
    """Blocks, as does its result. A file that is absent, or is larger than any script or test, has no text."""
    git = snapshots.objects(before, after).git()
    trees = snapshots.load(before).tree, snapshots.load(after).tree

    def text(tree: str, path: str) -> str:
        with git.started("cat-file", "blob", f"{tree}:{path}") as child:
            assert child.stdout
            data = child.stdout.read(_LARGEST_BYTES + 1)
        return "" if len(data) > _LARGEST_BYTES else data.decode(errors="replace")

    @functools.cache
    def versions(path: str) -> tuple[str, str]:
        return ("", "") if "\0" in path else (text(trees[0], path), text(trees[1], path))

    return versions


def in_edits(store: Store, run: RunRow) -> Versions:
    """Where git cannot be asked: the texts that the agent's edits told of."""
    query = "SELECT path, before, after FROM edits WHERE run = ? AND exact"
    texts = {
        path: (before or "", after or "") for path, before, after in store.db.execute(query, (run.number,))
    }
    return lambda path: texts.get(path, ("", ""))
