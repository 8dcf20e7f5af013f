"""Follows one cloud run to its end, through every kind of broken stream, and cancels it on request.

Read a connection to its end, ask how the run stands, and go round again until the run has ended and its
stream has given its `result`. A stream that never does is given up in time, with a note.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack, suppress
from enum import Enum, auto
from typing import Any

from outrider.core.events import Content, note
from outrider.core.json_text import string
from outrider.core.runtime import Journal
from outrider.runtimes import framing
from outrider.runtimes.cloud import backoff
from outrider.runtimes.cloud.api import SILENCE_S, Api, FailedRequest, agent_path
from outrider.runtimes.cloud.create_run import SendIntent
from outrider.runtimes.cloud.reusable_timeout import ReusableTimeout
from outrider.runtimes.cloud.stream_parser import ACTIVE, CloudPosition, CloudStreamParser

_ENDED = ("FINISHED", "CANCELLED", "ERROR", "EXPIRED")
_BACKGROUND = "the agent's background work; its turn is over"
_NO_STREAM = "the run's stream, which Cursor cannot give just now"
_INCOMPLETE = "Cursor did not give the rest of this run's stream, so some of its events may be missing."
# How long the stream of an ended run may bring nothing new. History can take 35 s to load.
_QUIET_S = 60
_QUIET_WHEN_STOPPED_S = 3
_LASTING_S = 20  # A live run's connection that stays open so long would have shown any news.
# A replay of an ended run can stop short, and asking again helps. This many in a row may bring nothing:
_ANSWERED_REPLAYS = 3
_BROKEN_REPLAYS = 20  # Over two minutes.
_BROKEN_REPLAYS_UNFINISHED = 6  # A run that failed may never have had a stream.


class _Close(Enum):
    """How a connection ended."""

    DONE = auto()
    QUIET = auto()
    EXPIRED = auto()
    BROKEN = auto()


class StreamReader:
    """Stores the stream of one of Cursor's runs, over as many connections as that takes."""

    def __init__(
        self, api: Api, journal: Journal, intent: SendIntent, position: CloudPosition, root: str
    ) -> None:
        self._api = api
        self._journal = journal
        self._position = position
        self._root = root
        self._intent = intent
        self._path = agent_path(intent.agent, "runs", position.run)
        self._result: dict[str, Any] = {}
        self._close: _Close | None = None  # How the last connection ended.
        self._resume_id_refused = False  # Cursor refused our `Last-Event-ID`.
        self._retry_after_s = 0
        self._ended = False  # Cursor's API has said that the run is over.
        self._active_at = 0.0
        self._timeout = ReusableTimeout()

    async def until_ended(self, wait_for_cancel: Callable[[], Awaitable[object]]) -> dict[str, Any]:
        """Return the run as Cursor reports it at its end, once all that its stream holds is stored.

        The run is cancelled when `wait_for_cancel` returns.
        """
        canceller = asyncio.create_task(self._cancel_when_asked(wait_for_cancel))
        try:
            run = await self._follow()
        finally:
            canceller.cancel()
            self._timeout.close()
            self._journal.wait_for(None)
        result = self._result
        position = self._position
        from_stream = {"result": result.get("text"), "git": result.get("git"), "error": result.get("error")}
        run = from_stream | {name: value for name, value in run.items() if value}
        if position.ending is None and (run["status"] == "FINISHED" or self._close is not _Close.DONE):
            position.incomplete = True
            await self._journal.announce(note(_INCOMPLETE))
        text = string(run.get("result"))
        if text and not position.spoke:
            # With an ending, no later daemon reads the stream and says this a second time.
            position.spoke = True
            position.ending = run["status"]
            await self._journal.store_events([Content(text)], position, active=False)
        return run

    async def _follow(self) -> dict[str, Any]:
        position = self._position
        fruitless = 0  # Rounds in a row that showed nothing of the run.
        while True:
            had_ended = self._ended
            saw_run = False
            if position.ending is None and (had_ended or self._close is not _Close.EXPIRED):
                self._close, saw_run = await self._read_connection()
            run = await backoff.retry_read(self._journal, self._fetch_run)
            if saw_run or had_ended != self._ended:
                fruitless = 0
            else:
                fruitless += 1
            is_over = self._ended and run["status"] not in ACTIVE
            if is_over and (position.ending is not None or fruitless >= self._most_replays(run)):
                return run
            if self._close is _Close.EXPIRED and not self._ended:
                self._journal.wait_for("the run's end; its stream has expired")
            if fruitless or self._retry_after_s:
                self._note_activity()
                pause_s = max(backoff.pause_s(fruitless), self._retry_after_s)
                await self._timeout.before(self._deadline(pause_s), asyncio.sleep(pause_s))

    async def _fetch_run(self) -> dict[str, Any]:
        try:
            run = await self._api.get(self._path, "status")
        except FailedRequest as failure:
            if not (failure.is_temporary and self._journal.stopping.is_set() and self._position.ending):
                raise
            run = {"status": self._position.ending}  # The stream has shown the stop.
        # A status that we do not know counts once the stream has closed the run too.
        closed = self._position.ending is not None
        self._ended |= run["status"] in _ENDED or (closed and run["status"] not in ACTIVE)
        return run

    def _most_replays(self, run: dict[str, Any]) -> int:
        """Return how many fruitless replays of an ended run's stream to try before giving it up."""
        if self._retry_after_s and self._journal.stopping.is_set():
            return 1
        if self._close is not _Close.BROKEN:
            return _ANSWERED_REPLAYS
        return _BROKEN_REPLAYS if run["status"] == "FINISHED" else _BROKEN_REPLAYS_UNFINISHED

    async def _read_connection(self) -> tuple[_Close, bool]:
        """Read one connection. Return how it ended, and whether it showed the run: by news, or by lasting.

        If it did not, the run is unseen rather than silent, and its inactivity limit must not fire.
        """
        position = self._position
        parser = CloudStreamParser(position, self._root, self._intent.stored_steers)
        after = "" if self._resume_id_refused else position.resume_id
        await self._api.wait_out_pause("GET", f"{self._path}/stream")
        progress_before = position.progress
        began = time.monotonic()
        waiting_reason = _NO_STREAM
        try:
            went_quiet = await self._read(parser, after)
        except FailedRequest as failure:
            self._resume_id_refused = failure.status == 400 and bool(after)
            self._retry_after_s = failure.retry_after_s
            waiting_reason = backoff.waiting_reason(failure)
            close = _Close.EXPIRED if failure.status == 410 else _Close.BROKEN
        else:
            self._resume_id_refused = parser.error == "invalid_last_event_id"
            self._retry_after_s = 0
            self._result = parser.result
            close = _how_it_closed(parser, went_quiet=went_quiet)
        lasted = parser.status is not None and not self._ended and time.monotonic() - began > _LASTING_S
        saw_run = lasted or position.progress != progress_before
        if not saw_run:
            self._journal.wait_for(waiting_reason)
        return close, saw_run

    async def _read(self, parser: CloudStreamParser, after: str) -> bool:
        """Store what one connection brings, and say whether it was left for going quiet."""
        self._note_activity()
        async with AsyncExitStack() as stack:
            connecting = stack.enter_async_context(self._api.stream(f"{self._path}/stream", after))
            chunks = await self._timeout.before(self._deadline(SILENCE_S), connecting)
            if chunks is None:
                return True
            while not parser.done and self._position.ending is None:
                deadline = self._deadline(SILENCE_S, ended=parser.status in _ENDED)
                chunk = await self._timeout.before(deadline, anext(chunks, b""))
                if chunk is None:
                    return True
                if not chunk:
                    break
                await self._store(parser, chunk)
        return False

    async def _store(self, parser: CloudStreamParser, chunk: bytes) -> None:
        items = await framing.parse(parser, chunk)
        self._journal.wait_for(_BACKGROUND if parser.status == "WAITING_FOR_BACKGROUND_WORK" else None)
        await self._journal.store_events(items, self._position, active=parser.active, frames=parser.frames)
        # Heartbeats must not hold an ended run open, but a part of a large frame is news.
        if parser.active or not parser.frames:
            self._note_activity()

    def _note_activity(self) -> None:
        self._active_at = asyncio.get_running_loop().time()

    def _deadline(self, wait_s: float, *, ended: bool = False) -> float:
        """Return the time `wait_s` from now, or sooner if the run has ended: then only news keeps us waiting."""
        if self._ended and self._journal.stopping.is_set():
            return self._active_at + _QUIET_WHEN_STOPPED_S
        deadline = asyncio.get_running_loop().time() + wait_s
        return min(deadline, self._active_at + _QUIET_S) if self._ended or ended else deadline

    async def _cancel_when_asked(self, wait_for_cancel: Callable[[], Awaitable[object]]) -> None:
        await wait_for_cancel()
        tries = 0
        # A cancel is refused while the run is being created, and can be accepted and yet do nothing.
        while not self._ended:
            retry_after_s = 0
            try:
                await self._api.post(f"{self._path}/cancel", {})
            except FailedRequest as failure:
                retry_after_s = failure.retry_after_s
            with suppress(FailedRequest):
                await self._fetch_run()
            tries += 1
            if not self._ended:
                await asyncio.sleep(max(backoff.pause_s(tries), retry_after_s))
        self._timeout.reschedule(self._deadline(SILENCE_S))


def _how_it_closed(parser: CloudStreamParser, *, went_quiet: bool) -> _Close:
    if parser.error == "stream_expired":
        return _Close.EXPIRED
    if parser.error is not None:
        return _Close.BROKEN
    if parser.done:
        return _Close.DONE
    return _Close.QUIET if went_quiet else _Close.BROKEN
