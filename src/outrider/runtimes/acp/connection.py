"""The conversation with one agent process. Its output goes to the journal, and its requests are answered."""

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
from outrider.runtimes.acp.agent_process import AgentProcess
from outrider.runtimes.acp.agent_requests import Requests, not_offered
from outrider.runtimes.acp.permissions import Restrictions
from outrider.runtimes.acp.tool_calls import Json
from outrider.runtimes.acp.turn_events import TurnState
from outrider.runtimes.framing import Framer, oversized

_CANCEL_TIMEOUT_S = 3
_OTHER_LINES_KEPT = 20
_OTHER_LINE_BYTES = 2000


class _NoCursor(Struct):
    """The reading position of a pipe, which has none to go back to."""


class AcpConnection:
    """Speaks JSON-RPC with one agent, and reads its output in the background."""

    def __init__(
        self,
        process: AgentProcess,
        stdin: asyncio.WriteTransport,
        journal: Journal,
        restrictions: Restrictions,
        on_work: Callable[[], Awaitable[None]],
    ) -> None:
        """`on_work` is awaited before any of the agent's work is stored."""
        self._on_work = on_work
        self.breach: OutriderError | None = None  # Set if the agent acted without asking, against its limits.
        self._process = process
        self._journal = journal
        self._restrictions = restrictions
        self._endpoint = Endpoint(stdin, self._answer)
        self._turn: TurnState | None = None  # Until there is one, updates are the replay of earlier turns.
        self._other_lines: deque[bytes] = deque(maxlen=_OTHER_LINES_KEPT)
        self._storing = asyncio.Lock()
        self._reader = asyncio.create_task(self._read())

    async def call(self, method: str, params: Json) -> Json:
        """Make a request of the agent. Raises RpcError, ConnectionResetError or Stopped."""
        return mapping(await self._journal.unless_stopped(self._endpoint.call(method, params)))

    async def prompt(self, session: str, blocks: list[Json], turn: TurnState) -> Json | None:
        """Send the message, and return the reply that ends the turn, or None if we cancelled the turn."""
        self._turn = turn
        self._process.begin_turn()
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
            await asyncio.wait([reply], timeout=_CANCEL_TIMEOUT_S)
            return None
        finally:
            stopping.cancel()
            reply.cancel()
            await asyncio.gather(reply, return_exceptions=True)

    async def store(self, items: Sequence[Item], frames: Sequence[bytes] = ()) -> None:
        async with self._storing:
            if any(not isinstance(item, Lifecycle) or item.event == "plan" for item in items):
                await self._on_work()
            await self._journal.store_events(items, _NoCursor(), active=True, frames=frames)

    @property
    def error_output(self) -> str:
        """What the agent printed outside the protocol."""
        lines = [line.decode(errors="replace") for line in self._other_lines]
        return "\n".join([*lines, self._process.stderr])

    def hang_up(self) -> None:
        """Fail the call under way, and any later one."""
        self._endpoint.close()

    async def close(self, *, at_rest: bool) -> None:
        """End the agent, and store the last of its output. One that is `at_rest` is only muted."""
        self.hang_up()
        if at_rest and not await asyncio.to_thread(self._process.has_work_running):
            self._process.mute()
        else:
            await self._process.end()
        await self._reader

    async def _answer(self, method: str, params: dict[str, Any]) -> Json:
        if self._turn is None:
            raise not_offered()
        return await Requests(self._journal, self._turn, self._restrictions, self.store).answer(
            method, params
        )

    async def _read(self) -> None:
        lines = Framer(b"\n")
        try:
            while chunk := await self._process.read():
                await self._read_lines(lines.feed(chunk))
                await asyncio.sleep(0)
            await self._read_lines(lines.feed(b"\n"))
        finally:
            self.hang_up()

    async def _read_lines(self, lines: list[bytes | int]) -> None:
        """Turn the agent's lines into events, and pass on its requests and replies."""
        items: list[Item] = []
        for line in lines:
            if isinstance(line, int):
                items.append(oversized(line))
                continue
            message = await asyncio.to_thread(_parse, line) if len(line) > limits.MIB else _parse(line)
            if message.get("method") == "session/update":
                if self._turn:
                    params = mapping(message.get("params"))
                    items += self._turn.update(mapping(params.get("update")))
            elif "method" in message or "id" in message:
                # A decision or a question must come after all that led up to it.
                await self._check_and_store(items)
                items = []
                self._endpoint.receive(message)
            elif line.strip():
                if not line.startswith(b'{"jsonrpc"'):
                    self._other_lines.append(line[:_OTHER_LINE_BYTES])
                items.append(unrecognised(line))
        frames = [line for line in lines if isinstance(line, bytes) and line]
        await self._check_and_store(items, frames if self._turn else [])

    async def _check_and_store(self, items: list[Item], frames: Sequence[bytes] = ()) -> None:
        """Store the events, and hang up if they show a call that the agent should have asked about."""
        while self._turn and self._turn.unasked:
            self.breach = self._restrictions.breach(self._turn.unasked.pop()) or self.breach
        if self.breach:
            self.hang_up()
        await self.store(items, frames)


def _parse(line: bytes) -> Json:
    try:
        return mapping(json_text.loads(line))
    except ValueError:
        return {}
