"""Following one cloud run to its end, through every kind of broken stream, and cancelling it on request.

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
from outrider.runtimes.cloud.api import SILENCE_S, Api, Failure, agent_path
from outrider.runtimes.cloud.create_run import Launch
from outrider.runtimes.cloud.deadline import Deadline
from outrider.runtimes.cloud.stream_parser import ACTIVE, Position, StreamParser

_ENDED = ("FINISHED", "CANCELLED", "ERROR", "EXPIRED")
_BACKGROUND = "the agent's background work; its turn is over"
_NO_STREAM = "the run's stream, which Cursor cannot give just now"
_INCOMPLETE = "Cursor did not give the rest of this run's stream, so some of its events may be missing."
# How long the stream of an ended run may bring nothing new. History can take 35 s to load.
_QUIET_S, _QUIET_WHEN_STOPPED_S = 60, 3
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
    def __init__(self, api: Api, journal: Journal, launch: Launch, position: Position, root: str) -> None:
        self._api = api
        self._journal = journal
        self._position = position
        self._root = root
        self._launch = launch
        self._path = agent_path(launch.agent, "runs", position.run)
        self._result: dict[str, Any] = {}
        self._close: _Close | None = None
        self._cursor_refused = False
        self._retry_after_s = 0
        self._ended = False
        self._news_at = 0.0
        self._alarm = Deadline()

    async def until_ended(self, unwanted: Callable[[], Awaitable[object]]) -> dict[str, Any]:
        """The run as Cursor reports it at its end, once all that its stream holds is stored.

        It is cancelled when `unwanted` returns.
        """
        canceller = asyncio.create_task(self._cancel_once(unwanted))
        try:
            run = await self._follow()
        finally:
            canceller.cancel()
            self._alarm.close()
            self._journal.wait_for(None)
        result, position = self._result, self._position
        told = {"result": result.get("text"), "git": result.get("git"), "error": result.get("error")}
        run = told | {name: value for name, value in run.items() if value}
        if position.ending is None and (run["status"] == "FINISHED" or self._close is not _Close.DONE):
            position.lacking = True
            await self._journal.announce(note(_INCOMPLETE))
        if not position.spoke and (text := string(run.get("result"))):
            # With an ending, no later daemon reads the stream and says this a second time.
            position.spoke, position.ending = True, run["status"]
            await self._journal.record([Content(text)], position, active=False)
        return run

    async def _follow(self) -> dict[str, Any]:
        position, fruitless = self._position, 0
        while True:
            ended, saw = self._ended, False
            if position.ending is None and (ended or self._close is not _Close.EXPIRED):
                self._close, saw = await self._connection()
            run = await backoff.read(self._journal, self._look)
            fruitless = 0 if saw or ended != self._ended else fruitless + 1
            over = self._ended and run["status"] not in ACTIVE
            if over and (position.ending is not None or fruitless >= self._replays(run)):
                return run
            if self._close is _Close.EXPIRED and not self._ended:
                self._journal.wait_for("the run's end; its stream has expired")
            if fruitless or self._retry_after_s:
                self._hear()
                pause_s = max(backoff.pause_s(fruitless), self._retry_after_s)
                await self._alarm.before(self._deadline(pause_s), asyncio.sleep(pause_s))

    async def _look(self) -> dict[str, Any]:
        try:
            run = await self._api.get(self._path, "status")
        except Failure as failure:
            if not (failure.passing and self._journal.stopping.is_set() and self._position.ending):
                raise
            run = {"status": self._position.ending}  # The stream has shown the stop.
        # A status that we do not know counts once the stream has closed the run too.
        closed = self._position.ending is not None
        self._ended |= run["status"] in _ENDED or (closed and run["status"] not in ACTIVE)
        return run

    def _replays(self, run: dict[str, Any]) -> int:
        if self._retry_after_s and self._journal.stopping.is_set():
            return 1
        if self._close is not _Close.BROKEN:
            return _ANSWERED_REPLAYS
        return _BROKEN_REPLAYS if run["status"] == "FINISHED" else _BROKEN_REPLAYS_UNFINISHED

    async def _connection(self) -> tuple[_Close, bool]:
        """How one connection ended, and whether it showed the run: by bringing news, or by lasting.

        If it did not, the run is unseen rather than silent, and its inactivity limit must not fire.
        """
        position = self._position
        parser = StreamParser(position, self._root, self._launch.told, self._launch.steered)
        after = "" if self._cursor_refused else position.resume_id
        await self._api.turn("GET", f"{self._path}/stream")
        before, began, trouble = position.progress, time.monotonic(), _NO_STREAM
        try:
            quiet = await self._read(parser, after)
        except Failure as failure:
            self._cursor_refused = failure.status == 400 and bool(after)
            self._retry_after_s, trouble = failure.retry_after_s, backoff.awaited(failure)
            close = _Close.EXPIRED if failure.status == 410 else _Close.BROKEN
        else:
            self._cursor_refused = parser.error == "invalid_last_event_id"
            self._retry_after_s, self._result = 0, parser.result
            if parser.error is None:
                close = _Close.DONE if parser.done else _Close.QUIET if quiet else _Close.BROKEN
            else:
                close = _Close.EXPIRED if parser.error == "stream_expired" else _Close.BROKEN
        lasted = parser.status is not None and not self._ended and time.monotonic() - began > _LASTING_S
        if not (saw := lasted or position.progress != before):
            self._journal.wait_for(trouble)
        return close, saw

    async def _read(self, parser: StreamParser, after: str) -> bool:
        """Store what one connection brings, and say whether it was left for going quiet."""
        self._hear()
        async with AsyncExitStack() as stack:
            opening = stack.enter_async_context(self._api.stream(f"{self._path}/stream", after))
            if (chunks := await self._alarm.before(self._deadline(SILENCE_S), opening)) is None:
                return True
            while not parser.done and self._position.ending is None:
                deadline = self._deadline(SILENCE_S, ended=parser.status in _ENDED)
                if not (chunk := await self._alarm.before(deadline, anext(chunks, b""))):
                    return chunk is None
                await self._store(parser, chunk)
        return False

    async def _store(self, parser: StreamParser, chunk: bytes) -> None:
        items = await framing.parse(parser, chunk)
        self._journal.wait_for(_BACKGROUND if parser.status == "WAITING_FOR_BACKGROUND_WORK" else None)
        await self._journal.record(items, self._position, active=parser.active, frames=parser.frames)
        # Heartbeats must not hold an ended run open, but a part of a large frame is news.
        if parser.active or not parser.frames:
            self._hear()

    def _hear(self) -> None:
        self._news_at = asyncio.get_running_loop().time()

    def _deadline(self, wait_s: float, *, ended: bool = False) -> float:
        """`wait_s` from now, or sooner once the run has ended: then only news keeps us waiting."""
        if self._ended and self._journal.stopping.is_set():
            return self._news_at + _QUIET_WHEN_STOPPED_S
        deadline = asyncio.get_running_loop().time() + wait_s
        return min(deadline, self._news_at + _QUIET_S) if self._ended or ended else deadline

    async def _cancel_once(self, unwanted: Callable[[], Awaitable[object]]) -> None:
        await unwanted()
        tries = 0
        # A cancel is refused while the run is being created, and can be accepted and yet do nothing.
        while not self._ended:
            retry_after_s = 0
            try:
                await self._api.post(f"{self._path}/cancel", {})
            except Failure as failure:
                retry_after_s = failure.retry_after_s
            with suppress(Failure):
                await self._look()
            tries += 1
            if not self._ended:
                await asyncio.sleep(max(backoff.pause_s(tries), retry_after_s))
        self._alarm.move(self._deadline(SILENCE_S))
