"""What `doctor` asks of the guard's database. These queries neither make it nor change it."""

import os
import time
from contextlib import closing
from typing import Any, NamedTuple

from outrider.guard.record import Files
from outrider.host import sqlite
from outrider.host.paths import Home


class LastCall(NamedTuple):
    """When a hook last reported, and from which program."""

    ts_ms: int
    surface: str
    version: str


def last_hook_call(home: Home) -> LastCall | None:
    row = _first_row(
        home,
        "SELECT ts_ms, surface, cursor_version FROM entries WHERE source = 'hook' AND cursor_version != ''"
        " ORDER BY seq DESC LIMIT 1",
    )
    return LastCall(*row) if row else None


def count_exceptions_in_force(home: Home) -> int:
    query = (
        "SELECT count(*) FROM grants WHERE kind = 'exception' AND state = 'granted'"
        " AND used IS NULL AND expires > ?"
    )
    row = _first_row(home, query, time.time())
    return int(row[0]) if row else 0


def _first_row(home: Home, query: str, *values: object) -> Any:
    path = Files(home).database
    if not os.path.exists(path):
        return None
    with sqlite.explained(path), closing(sqlite.reader(path)) as db:
        return db.execute(query, values).fetchone()
