"""The guard's own database. `store.Record` writes it; this module only says where its files are."""

from __future__ import annotations

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from outrider.host.paths import Home


class Files:
    """The paths of the record's files."""

    def __init__(self, home: Home) -> None:
        self.folder = home.record
        self.database = os.path.join(home.record, "guard.db")
        self.deferred = os.path.join(home.record, "deferred")  # Entries that could not be written at once.
        self.key = os.path.join(home.record, "key")
        self.head = os.path.join(home.record, "head.json")
        self.signing = os.path.join(home.record, "signing")  # A lock.
        self.index = os.path.join(home.record, "search")
        self.indexing = os.path.join(home.record, "indexing")  # A lock.
