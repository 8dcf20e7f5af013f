"""Works out a run's change from its edit events, where git cannot say what changed."""

import asyncio
from typing import NamedTuple

from outrider.core.diff.unified import unified
from outrider.sessions.store import edits
from outrider.sessions.store.database import Store
from outrider.sessions.store.edits import EditTexts
from outrider.sessions.store.rows import ChangedFile


class NetEdits(NamedTuple):
    files: list[ChangedFile]
    patch: str  # It lacks the files whose text is not known.


async def net_edits(store: Store, *runs: int) -> NetEdits:
    """Compare each file before the first edit in these runs with that file after the last."""
    by_path: dict[str, EditTexts] = {}
    for run in runs:
        for path, later in edits.texts_of(store, run).items():
            earlier = by_path.get(path, later)
            by_path[path] = EditTexts(earlier.is_exact and later.is_exact, earlier.before, later.after)
    if not by_path:
        return NetEdits([], "")
    return await asyncio.to_thread(_compare, by_path)


def _compare(by_path: dict[str, EditTexts]) -> NetEdits:
    files = []
    patches = []
    for path in sorted(by_path):
        is_exact, before, after = by_path[path]
        if is_exact:
            if before != after:
                change, patch = unified(path, before, after)
                files.append(ChangedFile(*change))
                patches.append(patch)
        elif before is not None:
            status = "D" if after is None else "M"
            files.append(ChangedFile(path, status, None, None))
        elif after is not None:
            files.append(ChangedFile(path, "A", None, None))
    return NetEdits(files, "".join(patches))
