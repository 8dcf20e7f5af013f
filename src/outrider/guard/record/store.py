"""Writing the record, from any number of processes."""

from __future__ import annotations

import json
import os
import sqlite3
from contextlib import contextmanager, suppress

from outrider.core.errors import StoreError
from outrider.guard.entry import clean
from outrider.guard.record import Files, chain, new_entry
from outrider.guard.record.new_entry import NewEntry
from outrider.guard.record.schema import FORMATS
from outrider.host import files, sqlite
from outrider.host.paths import Home, cannot_write, private_folder

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator, Mapping, Sequence
    from typing import Any

    from outrider.guard.entry import Entry
    from outrider.guard.policy.verdict import Verdict
    from outrider.guard.record.new_entry import Payload

LOG_BYTES = 4 << 20
_REPEAT_MS = 60_000
_STATUS_AFTER = {"beforeSubmitPrompt": "running", "preToolUse": "running"}
_ENDINGS = {"completed": "completed", "error": "failed"}
_ENDINGS |= dict.fromkeys(("aborted", "window_close", "user_close"), "cancelled")
_INSERT = f"INSERT INTO entries ({chain.COLUMNS}, hash) VALUES ({'?, ' * len(chain.FIELDS)}?)"
_SUMMARISE = """
    INSERT INTO conversations VALUES (
        :conversation, :run, :workspace, :model, :surface, :ts_ms, :ts_ms,
        iif(:event = 'beforeSubmitPrompt', :seq, NULL), iif(:event = 'afterAgentResponse', :seq, NULL),
        coalesce(:status, 'created'), 1, :verdict = 'block'
    ) ON CONFLICT DO UPDATE SET
        run = iif(:run = '', run, :run),
        workspace = iif(workspace = '', :workspace, workspace),
        model = iif(:model = '', model, :model),
        surface = iif(surface = '', :surface, surface),
        last_ms = max(last_ms, :ts_ms),
        first_prompt = coalesce(first_prompt, excluded.first_prompt),
        last_reply = coalesce(excluded.last_reply, last_reply),
        status = iif(:event = 'sessionEnd' AND status != 'running', status, coalesce(:status, status)),
        entries = entries + 1,
        refused = refused + excluded.refused
"""


class Record:
    """One connection, opened on first use, for one thread at a time.

    It waits `wait_s` for another writer. If it is `tended`, someone else moves its log into the file.
    """

    def __init__(self, home: Home, wait_s: float = 1, *, tended: bool = False) -> None:
        self.home = home
        self.files = Files(home)
        # Why the last `add` stored nothing, not even for later.
        self.trouble = ""
        self._wait_s = wait_s
        self._tended = tended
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
            if self._tended:
                self._db.execute("PRAGMA wal_autocheckpoint = 0")
                self._db.execute(f"PRAGMA journal_size_limit = {LOG_BYTES}")
        return self._db

    @property
    def exists(self) -> bool:
        return os.path.exists(self.files.database)

    def rows(self, query: str, values: Sequence[object] | Mapping[str, object] = ()) -> list[Any]:
        """Reading makes no database where there is none."""
        with sqlite.explained(self.files.database):
            return self.db.execute(query, values).fetchall() if self.exists else []

    def last_seq(self) -> int:
        return max((seq or 0 for (seq,) in self.rows("SELECT max(seq) FROM entries")), default=0)

    def close(self) -> None:
        if self._db is not None:
            self._db.close()
            self._db = None

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """May be nested, so that an act commits together with the rows that it changes."""
        if self.db.in_transaction:
            yield
        else:
            with sqlite.transaction(self.db, self.files.database):
                yield

    def add(self, payload: Payload, entry: Entry, verdict: Verdict | None = None, **details: Any) -> str:
        """Store a call or an event, and return its id. Never raises. `drafts.of_call` names the details."""
        try:
            draft = new_entry.of_call(payload, entry, verdict, **details)
        except Exception as error:  # noqa: BLE001 - trouble with the record never changes a verdict
            self.trouble = f"The call could not be recorded ({type(error).__name__})."
            return new_entry.entry_id(payload, entry)
        self.keep(draft)
        return draft.id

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
        draft = new_entry.of_act(event, about, details or {}, head, secrets)
        self.write(draft)
        return draft.id

    def keep(self, draft: NewEntry) -> None:
        """Write it, or else leave it in a file for `catch_up`. Never raises."""
        self.trouble = ""
        try:
            self.write(draft)
        except (StoreError, sqlite3.Error):
            name = f"{draft.head['ts_ms']}-{draft.id}-{draft.head['verdict']}.json"
            saved = chain.encode((draft.head, draft.title, draft.body.decode(), draft.call))
            try:
                files.write_whole(os.path.join(private_folder(self.files.deferred), name), saved.encode())
            except StoreError as error:
                self.trouble = str(error)

    def write(self, draft: NewEntry) -> None:
        """Raises StoreError."""
        with self.transaction():
            if self._repeats(draft):
                return
            db, head = self.db, draft.head
            last = db.execute("SELECT seq, hash FROM entries ORDER BY seq DESC LIMIT 1").fetchone()
            before, previous = last or (0, chain.START)
            row = {"seq": before + 1, **head}
            values = [row[name] for name in chain.FIELDS]
            db.execute(_INSERT, (*values, chain.link(previous, values)))
            db.execute(
                "INSERT OR REPLACE INTO bodies VALUES (?, ?, ?)", (row["seq"], draft.title, draft.body)
            )
            if head["conversation"] and head["source"] != "act":
                _summarise(db, row, draft.body)

    def catch_up(self) -> None:
        """Write what was deferred."""
        folder = self.files.deferred
        for name in sorted(os.listdir(folder)) if os.path.isdir(folder) else ():
            path = os.path.join(folder, name)
            if name.endswith(".json") and (saved := files.read_if_there(path)):
                try:
                    head, title, body, call = json.loads(saved)
                    self.write(NewEntry(head, title, body.encode(), call))
                except (ValueError, TypeError, KeyError):
                    os.replace(path, f"{path}.damaged")
                files.remove(path)

    def _repeats(self, draft: NewEntry) -> bool:
        """Without a call's id, an equal payload is a new call once something else has happened to its subject."""
        earlier = self.db.execute(
            "SELECT seq, ts_ms FROM entries INDEXED BY entries_id"
            " WHERE id = :id AND verdict = :verdict AND rule = :rule AND run = :run"
            " ORDER BY abs(ts_ms - :ts_ms) LIMIT 1",
            draft.head,
        ).fetchone()
        if earlier is None or draft.call:
            return earlier is not None
        seq, ts_ms = earlier
        if abs(draft.head["ts_ms"] - ts_ms) > _REPEAT_MS:
            return False
        return not self.db.execute(
            "SELECT 1 FROM entries JOIN bodies USING (seq)"
            " WHERE conversation = :conversation AND seq > :since AND ts_ms < :ts_ms AND title = :title LIMIT 1",
            {**draft.head, "since": seq, "title": draft.title},
        ).fetchone()

    def _create(self) -> None:
        """Whole or not at all, since fifty hooks may be the first."""
        private_folder(self.files.folder)
        draft = f"{self.files.database}.{os.urandom(4).hex()}.tmp"
        try:
            sqlite.connect(draft, FORMATS).close()
            with suppress(FileExistsError):
                os.link(draft, self.files.database)
        except OSError as error:
            raise cannot_write(self.files.database, error) from None
        finally:
            files.remove(draft)


def _inode(path: str) -> int | None:
    try:
        return os.stat(path).st_ino
    except OSError:
        return None


def ending(payload: Mapping[str, object]) -> str:
    """The status after a hook that ends a turn, a session or a subagent."""
    return _ENDINGS.get(str(payload.get("status") or payload.get("reason")), "unknown")


def _summarise(db: sqlite3.Connection, row: dict[str, Any], body: bytes) -> None:
    event = row["event"]
    status = (
        ending(json.loads(body)["payload"]) if event in ("stop", "sessionEnd") else _STATUS_AFTER.get(event)
    )
    db.execute(_SUMMARISE, {**row, "status": status})
    if event == "subagentStop":  # It comes in the parent's conversation. The child's own has no ending.
        payload = json.loads(body)["payload"]
        child = clean(payload.get("child_conversation_id"))
        db.execute("UPDATE conversations SET status = ? WHERE id = ?", (ending(payload), child))
