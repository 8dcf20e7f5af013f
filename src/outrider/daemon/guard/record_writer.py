"""Writes the guard's record for the daemon, signs it, and expires its old bodies."""

import asyncio
import logging
import os
import sqlite3
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import TYPE_CHECKING, Any, TypeVar

from outrider.core.errors import BrokenRecord, OutriderError, StoreError
from outrider.daemon.service_host import ServiceHost
from outrider.guard.entry import Entry
from outrider.guard.policy.verdict import Verdict
from outrider.guard.record import new_entry
from outrider.guard.record.store import LOG_BYTES, Record
from outrider.host import sqlite
from outrider.host.paths import Home
from outrider.host.settings import user_settings

if TYPE_CHECKING:
    from outrider.guard.record.new_entry import Payload

_SIGN_EVERY_S = 0.2
_EXPIRE_EVERY_S = 6 * 3600

T = TypeVar("T")

log = logging.getLogger(__name__)


class RecordWriter:
    """Writes for the daemon's callers, and signs whatever anyone has written."""

    def __init__(self, daemon: ServiceHost) -> None:
        self._home = daemon.home
        self._record = Record(daemon.home, is_log_tended=True)
        self._thread = ThreadPoolExecutor(1, "record")
        self._record_on_loop: Record | None = None  # A connection that never waits for another writer.
        # Its own thread and connection, so that no hook waits for the disk to be flushed.
        self._signer = _Signer(daemon.home)
        self._signer_thread = ThreadPoolExecutor(1, "signer")
        self._background_jobs = [
            asyncio.create_task(self._keep_signing()),
            asyncio.create_task(self._keep_expiring()),
        ]

    async def add(
        self, payload: "Payload", entry: Entry, verdict: Verdict | None = None, **details: Any
    ) -> str:
        """As `Record.add`. Once this returns, the entry survives a kill."""
        # A thread must win the interpreter back from a busy loop after every statement, at 5 ms a time.
        # So a small entry is written here, if no other writer is in the way.
        if self._record_on_loop and new_entry.is_small(payload):
            with suppress(StoreError, sqlite3.Error):
                new = new_entry.of_call(payload, entry, verdict, **details)
                self._record_on_loop.write(new)
                return new.id
        return await self.use(lambda record: self._add(record, payload, entry, verdict, details))

    async def use(self, job: Callable[[Record], T]) -> T:
        """Run `job` in the record's thread. It goes on if its caller leaves."""
        return await asyncio.shield(asyncio.wrap_future(self._thread.submit(job, self._record)))

    async def use_apart(self, job: Callable[[Record], T]) -> T:
        """Run a slow `job` with a connection of its own, where it holds up no hook."""

        def work() -> T:
            with Record(self._home, wait_s=10) as record:
                return job(record)

        return await asyncio.to_thread(work)

    @property
    def busy(self) -> bool:
        return False

    async def close(self) -> None:
        for job in self._background_jobs:
            job.cancel()
        await self.use(Record.close)
        await asyncio.wrap_future(self._signer_thread.submit(self._signer.sign_new_entries))

    async def _keep_signing(self) -> None:
        # Hooks that write by themselves tell nobody, so we look.
        while True:
            await asyncio.wrap_future(self._signer_thread.submit(self._signer.sign_new_entries))
            await asyncio.sleep(_SIGN_EVERY_S)

    async def _keep_expiring(self) -> None:
        while True:
            try:
                await self.use_apart(_expire)
            except (OutriderError, sqlite3.Error) as error:
                log.warning("old bodies did not expire: %s", error)
            await asyncio.sleep(_EXPIRE_EVERY_S)

    def _add(
        self,
        record: Record,
        payload: "Payload",
        entry: Entry,
        verdict: Verdict | None,
        details: dict[str, Any],
    ) -> str:
        entry_id = record.add(payload, entry, verdict, **details)
        if record.last_error:
            log.warning("entry %s is not in the record: %s", entry_id, record.last_error)
        elif self._record_on_loop is None:
            with suppress(StoreError, sqlite3.Error):
                on_loop = Record(record.home, wait_s=0, is_log_tended=True)
                on_loop.last_seq()  # Opens it, off the loop.
                self._record_on_loop = on_loop
        return entry_id


class _Signer:
    """Signs the chain's head whenever it has moved. It logs each error once."""

    def __init__(self, home: Home) -> None:
        self._record = Record(home, wait_s=0.1, is_log_tended=True)
        self._signed_hash: str | None = None
        self._last_error = ""

    def sign_new_entries(self) -> None:
        record = self._record
        try:
            with suppress(StoreError):  # Another writer is in the way; deferred entries keep until next time.
                record.catch_up()
            tail = record.last_hash()
            if tail and tail != self._signed_hash:
                from outrider.guard.record.signing import sign

                self._signed_hash = tail
                if os.path.getsize(f"{record.files.database}-wal") > LOG_BYTES:
                    sqlite.checkpoint(record.files.database)
                sign(record)
        except (OutriderError, OSError, sqlite3.Error) as error:
            if not isinstance(error, BrokenRecord):
                self._signed_hash = None
            if self._last_error != str(error):
                self._last_error = str(error)
                log.warning("the record is not signed: %s", error)


def _expire(record: Record) -> None:
    if days := user_settings(record.home).record_keep_days:
        from outrider.guard.record.expiry import expire_before

        expire_before(record, time.time() - days * 86400)
