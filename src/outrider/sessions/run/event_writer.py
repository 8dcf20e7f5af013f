"""Writes one run's events: one transaction for each batch, with the run's summary row and reading position."""

import asyncio
import time
from collections.abc import Callable, Sequence

import msgspec
from msgspec import Struct

from outrider.core.errors import StoreError
from outrider.core.events import CallOpened, Edit, Event, FileDiff, Item, kind_of, note
from outrider.core.redaction import Redactor
from outrider.sessions.run.event_redactor import EventRedactor, Redacted
from outrider.sessions.run.progress import progress_after
from outrider.sessions.store import edits
from outrider.sessions.store.database import Store
from outrider.sessions.store.rows import RunRow, Tail

# So short a tail tells nothing of a secret, and may be stored. While a longer one is held, nothing commits.
_HARMLESS_CHARS = 4
# An edit of more than this is redacted and compared in a thread, so that the daemon goes on answering.
_LARGE_EDIT_CHARS = 100_000
_RETRY_S = 0.5


class EventWriter:
    """Redacts and stores what one run's agent streams, and what Outrider itself has to say of the run."""

    def __init__(
        self, store: Store, run: RunRow, redactor: Redactor, on_change: Callable[[Sequence[Event]], None]
    ) -> None:
        self.progress = store.progress(run.number)
        self.event_redactor = EventRedactor(redactor, self.progress.tail)
        self.store_error: str | None = None  # Why the store cannot be written just now.
        self.is_behind = False  # Some of what was read from the stream is not stored yet.
        self._store = store
        self._run = run
        self._on_change = on_change
        self._pending: list[Redacted] = []
        self._cursor: bytes | None = None  # The reading position after what is pending.
        self._stream_lock = asyncio.Lock()

    async def write_batch(self, items: Sequence[Item], cursor: Struct) -> None:
        """Store a batch from the agent's stream with the position after it, unless its end must be held back."""
        async with self._stream_lock:
            self.is_behind = True
            await self._store.open_to_streams.wait()
            redact = self.event_redactor.stream
            has_snapshots = self._run.start_snapshot is not None
            if _has_large_edit(items):
                self._pending += await asyncio.to_thread(redact, items, with_fingerprints=has_snapshots)
            else:
                self._pending += redact(items, with_fingerprints=has_snapshots)
            self._cursor = msgspec.json.encode(cursor)
            if len(self.event_redactor.tail.text) <= _HARMLESS_CHARS:
                await self._commit_pending()

    async def end_text(self) -> None:
        """Store what was held back, ahead of whatever comes next. The agent has stopped speaking."""
        async with self._stream_lock:
            self._pending += self.event_redactor.finish()
            await self._commit_pending()

    async def finish_stream(self) -> None:
        """Store the rest of one attempt's stream."""
        await self.end_text()
        self._cursor = None

    def show_tail(self) -> None:
        """Store the held text after all: the stream is quiet, and a reader should not be left with half a word."""
        tail = self.event_redactor.tail
        if self.is_behind or tail.shown >= len(tail.text):
            return
        shown = self.event_redactor.show_tail()
        try:
            self._commit(shown, tail=self.event_redactor.tail)
        except StoreError:
            self.event_redactor.tail = tail

    async def announce(self, *items: Item, also: Callable[[], None] | None = None) -> None:
        """Store events from outside the stream, and whatever `also` writes, in one transaction."""
        # A step that is taken again after a restart would repeat its note.
        stored_notes = [*map(note, self.progress.notes), *map(note, self.progress.advice)]
        batch = []
        for item in items:
            for redacted, body in self.event_redactor.whole(item):
                if redacted not in stored_notes:
                    batch.append((redacted, body))
        await self._retry_until_stored(lambda: self._commit(batch, also=also))

    async def _commit_pending(self) -> None:
        if self._pending or self.event_redactor.tail.text != self.progress.tail.text:
            await self._retry_until_stored(
                lambda: self._commit(self._pending, self._cursor, self.event_redactor.tail)
            )
        self._pending = []
        self.is_behind = False

    async def _retry_until_stored(self, commit: Callable[[], None]) -> None:
        """Wait for room on a full disk. That pauses the reading, which loses nothing."""
        while True:
            try:
                commit()
            except StoreError as error:
                self.store_error = str(error)
                self._on_change(())
                await asyncio.sleep(_RETRY_S)
            else:
                self.store_error = None
                return

    def _commit(
        self,
        batch: list[Redacted],
        cursor: bytes | None = None,
        tail: Tail | None = None,
        also: Callable[[], None] | None = None,
    ) -> None:
        store = self._store
        run = self._run
        now = time.time()
        items = [item for item, _ in batch if not isinstance(item, Edit)]
        encoded = [(kind_of(item), body) for item, body in batch if body]
        with store.transaction():
            if also:
                also()
            first_seq = store.events.append(run.session, run.number, now, encoded)
            progress = progress_after(self.progress, items, first_seq, now)
            if tail is not None:
                progress.tail = tail
            store.save_progress(run.number, progress, cursor)
            self._store_edits(batch)
        self.progress = progress
        self._on_change([item for item in items if not isinstance(item, CallOpened)])

    def _store_edits(self, batch: list[Redacted]) -> None:
        """Note each edited file. A FileDiff counts only if it was not made from the Edit before it."""
        previous: Item | None = None
        for item, _ in batch:
            if type(item) is Edit or (type(item) is FileDiff and type(previous) is not Edit):
                edits.add(self._store, self._run, item)
            previous = item


def _has_large_edit(items: Sequence[Item]) -> bool:
    for item in items:
        if type(item) is Edit and len(item.before or "") + len(item.after or "") > _LARGE_EDIT_CHARS:
            return True
    return False
