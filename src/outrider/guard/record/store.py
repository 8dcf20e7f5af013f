"""Opens the guard's database and adds entries to its chain, from any number of processes."""

from __future__ import annotations

import json
import os
from contextlib import contextmanager, suppress

from outrider.core.errors import StoreError
from outrider.guard import dialects, hook_events
from outrider.guard.record import Files, chain, new_entry
from outrider.guard.record.new_entry import NewEntry
from outrider.guard.record.schema import FORMATS
from outrider.host import files, sqlite
from outrider.host.paths import Home, cannot_write, private_folder

TYPE_CHECKING = False
if TYPE_CHECKING:
    import sqlite3
    from collections.abc import Iterable, Iterator, Mapping, Sequence
    from typing import Any

    from outrider.guard.entry import Entry
    from outrider.guard.hook_dialect import HookPayload
    from outrider.guard.policy.verdict import Verdict
    from outrider.guard.record.new_entry import Payload

LOG_BYTES = 4 << 20  # The size at which the daemon moves SQLite's log into the database.
_REPEAT_MS = 60_000  # An equal payload that comes later than this is a new call.
_INSERT = f"INSERT INTO entries ({chain.COLUMNS}, hash) VALUES ({'?, ' * len(chain.FIELDS)}?)"
_SUMMARISE = """
    INSERT INTO conversations VALUES (
        :conversation, :run, :workspace, :model, :surface, :ts_ms, :ts_ms,
        :prompt_seq, :reply_seq,
        coalesce(:status, 'created'), 1, :verdict = 'block'
    ) ON CONFLICT DO UPDATE SET
        run = iif(:run = '', run, :run),
        workspace = iif(workspace = '', :workspace, workspace),
        model = iif(:model = '', model, :model),
        surface = iif(surface = '', :surface, surface),
        last_ms = max(last_ms, :ts_ms),
        first_prompt = coalesce(first_prompt, excluded.first_prompt),
        last_reply = coalesce(excluded.last_reply, last_reply),
        status = iif(:ends_session AND status != 'running', status, coalesce(:status, status)),
        entries = entries + 1,
        refused = refused + excluded.refused
"""


class Record:
    """One connection, opened on first use, for one thread at a time.

    It waits `wait_s` for another writer. With `is_log_tended`, someone else moves its log into the file.
    """

    def __init__(self, home: Home, wait_s: float = 1, *, is_log_tended: bool = False) -> None:
        self.home = home
        self.files = Files(home)
        # Why the last `add` stored nothing, not even for later.
        self.last_error = ""
        self._wait_s = wait_s
        self._is_log_tended = is_log_tended
        self._db: sqlite3.Connection | None = None
        self._inode: int | None = None

    def __enter__(self) -> Record:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def db(self) -> sqlite3.Connection:
        # If the file was moved away, what we wrote there would be lost.
        if self._db and not self._db.in_transaction and self._inode != _inode(self.files.database):
            self.close()
        if self._db is None:
            if not self.exists:
                self._create()
            self._inode = _inode(self.files.database)
            self._db = sqlite.connect(self.files.database, FORMATS)
            self._db.execute(f"PRAGMA busy_timeout = {int(self._wait_s * 1000)}")
            self._db.execute("PRAGMA secure_delete = ON")
            if self._is_log_tended:
                self._db.execute("PRAGMA wal_autocheckpoint = 0")
                self._db.execute(f"PRAGMA journal_size_limit = {LOG_BYTES}")
        return self._db

    @property
    def exists(self) -> bool:
        return os.path.exists(self.files.database)

    def rows(self, query: str, values: Sequence[object] | Mapping[str, object] = ()) -> list[Any]:
        """Return a query's rows. Reading makes no database where there is none."""
        with sqlite.explained(self.files.database):
            return self.db.execute(query, values).fetchall() if self.exists else []

    def named_rows(self, query: str, *values: object) -> list[dict[str, Any]]:
        """Return a query's rows, each by its columns' names."""
        cursor = self.db.execute(query, values)
        names = [column[0] for column in cursor.description]
        return [dict(zip(names, row, strict=True)) for row in cursor]

    def last_hash(self) -> str | None:
        rows = self.rows("SELECT hash FROM entries ORDER BY seq DESC LIMIT 1")
        return rows[0][0] if rows else None

    def last_seq(self) -> int:
        rows = self.rows("SELECT coalesce(max(seq), 0) FROM entries")
        return int(rows[0][0]) if rows else 0

    def close(self) -> None:
        if self._db is not None:
            self._db.close()
            self._db = None

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Transactions may be nested, so that an act commits together with the rows that it changes."""
        if self.db.in_transaction:
            yield
        else:
            with sqlite.transaction(self.db, self.files.database):
                yield

    def add(self, payload: Payload, entry: Entry, verdict: Verdict | None = None, **details: Any) -> str:
        """Store a call or an event, and return its id. Never raises. `new_entry.of_call` names the details."""
        try:
            new = new_entry.of_call(payload, entry, verdict, **details)
        except Exception as error:  # noqa: BLE001 - trouble with the record never changes a verdict
            self.last_error = f"The call could not be recorded ({type(error).__name__})."
            return new_entry.entry_id(payload, entry)
        self.write_or_defer(new)
        return new.id

    def act(
        self,
        event: str,
        about: str = "",
        details: Mapping[str, object] | None = None,
        *,
        conversation: str = "",
        workspace: str = "",
        rule: str = "",
        secrets: Iterable[str] = (),
    ) -> str:
        """Store an approval, an exception, a lock or the like. `about` is a decision's id. Raises StoreError."""
        head = {"conversation": conversation, "workspace": workspace, "rule": rule}
        new = new_entry.of_act(event, about, details or {}, head, secrets)
        self.write(new)
        return new.id

    def write_or_defer(self, new: NewEntry) -> None:
        """Write an entry, or else leave it in a file for `catch_up`. Never raises."""
        self.last_error = ""
        try:
            self.write(new)
        except (StoreError, sqlite.Error):
            name = f"{new.head['ts_ms']}-{new.id}-{new.head['verdict']}.json"
            saved = chain.encode((new.head, new.title, new.body.decode(), new.has_call_id))
            try:
                files.write_whole(os.path.join(private_folder(self.files.deferred), name), saved.encode())
            except StoreError as error:
                self.last_error = str(error)

    def write(self, new: NewEntry) -> None:
        """Add an entry to the chain, unless it repeats one. Raises StoreError."""
        with self.transaction():
            if self._is_repeat(new):
                return
            db = self.db
            head = new.head
            last = db.execute("SELECT seq, hash FROM entries ORDER BY seq DESC LIMIT 1").fetchone()
            last_seq, last_hash = last or (0, chain.START)
            row = {"seq": last_seq + 1, **head}
            values = [row[name] for name in chain.FIELDS]
            db.execute(_INSERT, (*values, chain.link(last_hash, values)))
            db.execute("INSERT OR REPLACE INTO bodies VALUES (?, ?, ?)", (row["seq"], new.title, new.body))
            if head["conversation"] and head["source"] != "act":
                _update_conversation(db, row, new.body)

    def catch_up(self) -> None:
        """Write the entries that `write_or_defer` has left in files."""
        folder = self.files.deferred
        for name in sorted(os.listdir(folder)) if os.path.isdir(folder) else ():
            path = os.path.join(folder, name)
            saved = files.read_if_there(path) if name.endswith(".json") else None
            if saved:
                try:
                    head, title, body, has_call_id = json.loads(saved)
                    self.write(NewEntry(head, title, body.encode(), has_call_id))
                except (ValueError, TypeError, KeyError):
                    os.replace(path, f"{path}.damaged")
                files.remove(path)

    def _is_repeat(self, new: NewEntry) -> bool:
        """Whether the same delivery is in the chain already.

        Without a call's id, an equal payload is a new call once something else has happened to its subject.
        """
        earlier = self.db.execute(
            "SELECT seq, ts_ms FROM entries INDEXED BY entries_id"
            " WHERE id = :id AND verdict = :verdict AND rule = :rule AND run = :run"
            " ORDER BY abs(ts_ms - :ts_ms) LIMIT 1",
            new.head,
        ).fetchone()
        if earlier is None or new.has_call_id:
            return earlier is not None
        seq, ts_ms = earlier
        if abs(new.head["ts_ms"] - ts_ms) > _REPEAT_MS:
            return False
        return not self.db.execute(
            "SELECT 1 FROM entries JOIN bodies USING (seq)"
            " WHERE conversation = :conversation AND seq > :since AND ts_ms < :ts_ms AND title = :title LIMIT 1",
            {**new.head, "since": seq, "title": new.title},
        ).fetchone()

    def _create(self) -> None:
        """Make the database whole or not at all, since fifty hooks may be the first."""
        private_folder(self.files.folder)
        temporary = f"{self.files.database}.{os.urandom(4).hex()}.tmp"
        try:
            sqlite.connect(temporary, FORMATS).close()
            with suppress(FileExistsError):
                os.link(temporary, self.files.database)
        except OSError as error:
            raise cannot_write(self.files.database, error) from None
        finally:
            files.remove(temporary)


def _inode(path: str) -> int | None:
    try:
        return os.stat(path).st_ino
    except OSError:
        return None


def _update_conversation(db: sqlite3.Connection, row: dict[str, Any], body: bytes) -> None:
    """Bring the summary of the entry's conversation up to date."""
    kind = dialects.kind_of(row["event"])
    status = None
    if kind in (hook_events.PROMPT, hook_events.TOOL_GATE):
        status = "running"
    elif kind in (hook_events.TURN_END, hook_events.SESSION_END):
        status = _payload_of(row, body).ending()
    changes = {
        "status": status,
        "prompt_seq": row["seq"] if kind == hook_events.PROMPT else None,
        "reply_seq": row["seq"] if kind == hook_events.REPLY else None,
        "ends_session": kind == hook_events.SESSION_END,
    }
    db.execute(_SUMMARISE, row | changes)
    # This comes in the parent's conversation. The subagent's own has no ending.
    if kind == hook_events.SUBAGENT_END:
        payload = _payload_of(row, body)
        values = (payload.ending(), payload.child_conversation())
        db.execute("UPDATE conversations SET status = ? WHERE id = ?", values)


def _payload_of(row: dict[str, Any], body: bytes) -> HookPayload:
    return dialects.stored_payload(row | json.loads(body))
