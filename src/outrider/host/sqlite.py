"""Opens SQLite files, which are private, in WAL mode, and upgraded by numbered migrations."""

from __future__ import annotations

import os
from contextlib import closing, contextmanager, suppress

from outrider.core.errors import StoreError
from outrider.host.files import private
from outrider.host.paths import cannot_write

TYPE_CHECKING = False
if TYPE_CHECKING:
    import sqlite3
    from collections.abc import Iterator, Sequence
else:
    # The package adds only conversions of dates, and loading those costs a hook a twentieth of its time.
    import _sqlite3 as sqlite3

Error = sqlite3.Error

_LONGEST_PATH = 500
_PRIMARY_CODE_MASK = 0xFF  # Turns an extended result code into its primary one.


def connect(path: str, migrations: Sequence[str]) -> sqlite3.Connection:
    """Open `path` at format `len(migrations)`. A newer file is refused untouched."""
    if len(os.fsencode(os.path.realpath(path))) > _LONGEST_PATH:
        raise StoreError(f"{path} is too long a path for SQLite.", "Set OUTRIDER_HOME to a shorter one.")
    try:
        # Not opened if it is there: closing any descriptor would drop this process's locks on the file.
        if not os.path.exists(path):
            os.close(private(path, os.O_CREAT | os.O_RDWR))
    except OSError as error:
        raise cannot_write(path, error) from None
    with explained(path):
        db = sqlite3.connect(path, isolation_level=None, check_same_thread=False, timeout=10)
        version = db.execute("PRAGMA user_version").fetchone()[0]
        if version > len(migrations):
            db.close()
            raise StoreError(
                f"{path} was written by a newer Outrider (format {version}, not {len(migrations)}).",
                "Upgrade Outrider, or set OUTRIDER_HOME to another folder.",
            )
        if version == 0:
            db.execute("PRAGMA auto_vacuum = INCREMENTAL")
        db.execute("PRAGMA journal_mode = WAL")
        db.execute("PRAGMA synchronous = NORMAL")
        db.execute("PRAGMA journal_size_limit = 16777216")
        for number, script in enumerate(migrations[version:], version + 1):
            db.executescript(f"BEGIN IMMEDIATE; {script}; PRAGMA user_version = {number}; COMMIT")
    return db


@contextmanager
def transaction(db: sqlite3.Connection, path: str) -> Iterator[None]:
    """Run the block as one write transaction. A commit survives a kill, and after `flush` a power cut too."""
    with explained(path):
        try:
            db.execute("BEGIN IMMEDIATE")
            yield
            db.execute("COMMIT")
        finally:
            if db.in_transaction:
                db.execute("ROLLBACK")


def flush(path: str) -> None:
    """Blocks until all commits so far are on the disk. SQLite holds no lock on the log, so this is safe."""
    with suppress(FileNotFoundError), open(f"{path}-wal", "rb") as log:
        os.fsync(log.fileno())


def checkpoint(path: str) -> int:
    """Move the log into the file without holding up a writer, and return the log's length in pages. Blocks."""
    # If this fails, as on a full disk, a later checkpoint does the work.
    with suppress(sqlite3.Error), closing(reader(path, mode="rw")) as db:
        _, log_pages, _ = db.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchone()
        return int(log_pages)
    return 0


def reader(path: str, mode: str = "ro") -> sqlite3.Connection:
    """Open a further connection, for slow work in a thread."""
    escaped = path.replace("%", "%25").replace("?", "%3f").replace("#", "%23")
    return sqlite3.connect(f"file:{escaped}?mode={mode}", uri=True, isolation_level=None, timeout=10)


@contextmanager
def explained(path: str) -> Iterator[None]:
    """Turn the failures that are the machine's, not ours, into a StoreError."""
    try:
        yield
    except sqlite3.DatabaseError as error:
        code = getattr(error, "sqlite_errorcode", 0) & _PRIMARY_CODE_MASK
        if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
            raise StoreError(
                f"{path} is damaged: {error}.", "Restore it, or move it away to start anew."
            ) from None
        if code in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR):
            raise StoreError(
                f"Cannot write to {path}: the disk is full or failing ({error}).",
                "Free some space; nothing stored is damaged.",
            ) from None
        if code in (sqlite3.SQLITE_READONLY, sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_BUSY):
            raise cannot_write(path, OSError(str(error))) from None
        raise
