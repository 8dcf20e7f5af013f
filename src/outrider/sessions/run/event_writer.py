"""Writes one run's events: a transaction a batch, with its summary row and its reading position."""

import asyncio
import time
from collections.abc import Callable, Sequence

import msgspec
from msgspec import Struct

from outrider.core.errors import StoreError
from outrider.core.events import CallOpened, Edit, Event, FileDiff, Item, kind_of, note
from outrider.core.redaction import Redactor
from outrider.sessions.changes import edit_events
from outrider.sessions.run.event_redactor import EventRedactor, Scrubbed
from outrider.sessions.run.progress import advanced
from outrider.sessions.store.database import Store
from outrider.sessions.store.rows import RunRow, Tail

# So short a tail tells nothing of a secret, and may be stored. While a longer one is held, nothing commits.
_HARMLESS_CHARS = 4
_HEAVY_EDIT_CHARS = 100_000
_RETRY_S = 0.5


class EventWriter:
    def __init__(
        self, store: Store, run: RunRow, redactor: Redactor, changed: Callable[[Sequence[Event]], None]
    ) -> None:
        self.progress = store.progress(run.number)
        self.scrubber = EventRedactor(redactor, self.progress.tail)
        self.trouble: str | None = None  # Why the store cannot be written just now.
        self._store = store
        self._run = run
        self._changed = changed
        self._pending: list[Scrubbed] = []
        self._cursor: bytes | None = None  # The position after what is pending.
        self._streaming = asyncio.Lock()
        self._busy = False

    @property
    def is_behind(self) -> bool:
        """Whether some of what was read from the stream is not stored yet."""
        return self._busy

    async def record(self, items: Sequence[Item], cursor: Struct) -> None:
        async with self._streaming:
            self._busy = True
            await self._store.open_to_streams.wait()
            if any(isinstance(item, Edit) and _size(item) > _HEAVY_EDIT_CHARS for item in items):
                self._pending += await asyncio.to_thread(self.scrubber.stream, items)
            else:
                self._pending += self.scrubber.stream(items)
            self._cursor = msgspec.json.encode(cursor)
            if len(self.scrubber.tail.text) <= _HARMLESS_CHARS:
                await self._commit_stream()

    async def end_text(self) -> None:
        """The agent has stopped speaking, so store what was held back ahead of whatever comes next."""
        async with self._streaming:
            self._pending += self.scrubber.finish()
            await self._commit_stream()

    async def finish_stream(self) -> None:
        await self.end_text()
        self._cursor = None

    def show_tail(self) -> None:
        """The stream has gone quiet, and a reader should not be left with half a word."""
        tail = self.scrubber.tail
        if not self._busy and tail.shown < len(tail.text):
            try:
                self._commit(self.scrubber.show_tail(), tail=self.scrubber.tail)
            except StoreError:
                self.scrubber.tail = tail

    async def announce(self, *items: Item, also: Callable[[], None] | None = None) -> None:
        """Store events from outside the stream, and whatever `also` writes, in one transaction."""
        # A step that is taken again after a restart would repeat its note.
        told = [*map(note, self.progress.notes), *map(note, self.progress.advice)]
        scrubbed = [pair for item in items for pair in self.scrubber.whole(item) if pair[0] not in told]
        await self._insist(lambda: self._commit(scrubbed, also=also))

    async def _commit_stream(self) -> None:
        if self._pending or self.scrubber.tail.text != self.progress.tail.text:
            await self._insist(lambda: self._commit(self._pending, self._cursor, self.scrubber.tail))
        self._pending, self._busy = [], False

    async def _insist(self, commit: Callable[[], None]) -> None:
        """A full disk pauses the reading, which loses nothing."""
        while True:
            try:
                commit()
            except StoreError as error:
                self.trouble = str(error)
                self._changed(())
                await asyncio.sleep(_RETRY_S)
            else:
                self.trouble = None
                return

    def _commit(
        self,
        scrubbed: list[Scrubbed],
        cursor: bytes | None = None,
        tail: Tail | None = None,
        also: Callable[[], None] | None = None,
    ) -> None:
        store, run, now = self._store, self._run, time.time()
        items = [item for item, _ in scrubbed if not isinstance(item, Edit)]
        stored = [(kind_of(item), body) for item, body in scrubbed if body]
        with store.transaction():
            if also:
                also()
            first_seq = store.events.append(run.session, run.number, now, stored)
            progress = advanced(self.progress, items, first_seq, now)
            progress.tail = tail or progress.tail
            store.save_progress(run.number, progress, cursor)
            self._remember_edits(scrubbed)
        self.progress = progress
        self._changed([item for item in items if not isinstance(item, CallOpened)])

    def _remember_edits(self, scrubbed: list[Scrubbed]) -> None:
        previous = None
        for item, _ in scrubbed:
            if isinstance(item, Edit) or (isinstance(item, FileDiff) and not isinstance(previous, Edit)):
                edit_events.remember(self._store, self._run, item)
            previous = item


def _size(edit: Edit) -> int:
    return len(edit.before or "") + len(edit.after or "")
