"""The conversation with one agent process: its output goes to the journal, its requests to their answers."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from msgspec import Struct

from outrider.core import json_text, limits
from outrider.core.errors import OutriderError
from outrider.core.events import Item, Lifecycle, unrecognised
from outrider.core.json_text import mapping
from outrider.core.runtime import Journal
from outrider.host.jsonrpc import Endpoint
from outrider.runtimes.acp.agent_process import Child
from outrider.runtimes.acp.agent_requests import Requests, not_offered
from outrider.runtimes.acp.permissions import Fence
from outrider.runtimes.acp.tool_calls import Json
from outrider.runtimes.acp.turn_events import Turn
from outrider.runtimes.framing import Framer, oversized

_CANCEL_S = 3
_STRAY_LINES = 20
_STRAY_BYTES = 2000


class _NoCursor(Struct):
    """A pipe has no position to go back to."""


class Connection:
    def __init__(
        self,
        child: Child,
        stdin: asyncio.WriteTransport,
        journal: Journal,
        fence: Fence,
        working: Callable[[], Awaitable[None]],
    ) -> None:
        """`working` is awaited before any of the agent's work is stored."""
        self._working = working
        self.breach: OutriderError | None = None
        self._child = child
        self._journal = journal
        self._fence = fence
        self._endpoint = Endpoint(stdin, self._answer)
        self._turn: Turn | None = None  # Until there is one, updates are the replay of earlier turns.
        self._stray: deque[bytes] = deque(maxlen=_STRAY_LINES)
        self._recording = asyncio.Lock()
        self._reader = asyncio.create_task(self._read())

    async def call(self, method: str, params: Json) -> Json:
        """Raises RpcError, ConnectionResetError or Stopped."""
        return mapping(await self._journal.unless_stopped(self._endpoint.call(method, params)))

    async def prompt(self, session: str, blocks: list[Json], turn: Turn) -> Json | None:
        """How the turn ended, or None if we cancelled it."""
        self._turn = turn
        self._child.begin_turn()
        reply = asyncio.create_task(
            self._endpoint.call("session/prompt", {"sessionId": session, "prompt": blocks})
        )
        stopping = asyncio.create_task(self._journal.stopping.wait())
        try:
            await asyncio.wait((reply, stopping), return_when=asyncio.FIRST_COMPLETED)
            if reply.done():
                return mapping(reply.result())
            turn.cancelled = True
            self._endpoint.notify("session/cancel", {"sessionId": session})
            await asyncio.wait([reply], timeout=_CANCEL_S)
            return None
        finally:
            stopping.cancel()
            reply.cancel()
            await asyncio.gather(reply, return_exceptions=True)

    async def record(self, items: Sequence[Item], frames: Sequence[bytes] = ()) -> None:
        async with self._recording:
            if any(not isinstance(item, Lifecycle) or item.event == "plan" for item in items):
                await self._working()
            await self._journal.record(items, _NoCursor(), active=True, frames=frames)

    @property
    def complaints(self) -> str:
        """What the agent printed outside the protocol."""
        return "\n".join((*(line.decode(errors="replace") for line in self._stray), self._child.complaints))

    def hang_up(self) -> None:
        """Fail the call under way, and any later one."""
        self._endpoint.close()

    async def close(self, *, at_rest: bool) -> None:
        """End the agent, and store the last of its output. One that is `at_rest` is only muted."""
        self.hang_up()
        if at_rest and not await asyncio.to_thread(self._child.has_work_running):
            self._child.mute()
        else:
            await self._child.end()
        await self._reader

    async def _answer(self, method: str, params: dict[str, Any]) -> Json:
        if self._turn is None:
            raise not_offered()
        return await Requests(self._journal, self._turn, self._fence, self.record).answer(method, params)

    async def _read(self) -> None:
        lines = Framer(b"\n")
        try:
            while chunk := await self._child.read():
                await self._take(lines.feed(chunk))
                await asyncio.sleep(0)
            await self._take(lines.feed(b"\n"))
        finally:
            self.hang_up()

    async def _take(self, lines: list[bytes | int]) -> None:
        items: list[Item] = []
        for line in lines:
            if isinstance(line, int):
                items.append(oversized(line))
                continue
            message = await asyncio.to_thread(_parse, line) if len(line) > limits.MIB else _parse(line)
            if message.get("method") == "session/update":
                if self._turn:
                    items += self._turn.update(mapping(mapping(message.get("params")).get("update")))
            elif "method" in message or "id" in message:
                # A decision or a question must come after all that led up to it.
                await self._store(items)
                items = []
                self._endpoint.receive(message)
            elif line.strip():
                if not line.startswith(b'{"jsonrpc"'):
                    self._stray.append(line[:_STRAY_BYTES])
                items.append(unrecognised(line))
        await self._store(items, [line for line in lines if isinstance(line, bytes) and line and self._turn])

    async def _store(self, items: list[Item], frames: Sequence[bytes] = ()) -> None:
        while self._turn and self._turn.unasked:
            self.breach = self._fence.breach(self._turn.unasked.pop()) or self.breach
        if self.breach:
            self.hang_up()
        await self.record(items, frames)


def _parse(line: bytes) -> Json:
    try:
        return mapping(json_text.loads(line))
    except ValueError:
        return {}
