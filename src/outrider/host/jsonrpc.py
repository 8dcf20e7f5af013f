"""JSON-RPC 2.0 over a pair of streams, one message a line. Either side may call the other."""

import asyncio
import itertools
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

import msgspec

from outrider.core import json_text, limits

Handler = Callable[[str, dict[str, Any]], Awaitable[object]]

PARSE_ERROR = -32700
METHOD_NOT_FOUND = -32601
INTERNAL_ERROR = -32603

_CLOSED_MESSAGE = "the other side closed the connection"

log = logging.getLogger(__name__)


class RpcError(Exception):
    """An error reply. A handler raises it to send one, and `call` raises it on getting one."""

    def __init__(self, code: int, message: str, data: object = None) -> None:
        super().__init__(message)
        self.code = code
        self.message = message
        self.data = data


class Endpoint:
    """One side of a connection. Its owner reads the messages, and passes each to `receive`."""

    def __init__(self, transport: asyncio.WriteTransport, handler: Handler) -> None:
        self._transport = transport
        self._handler = handler
        self._ids = itertools.count()
        self._pending_replies: dict[int, asyncio.Future[Any]] = {}
        self._answering: set[asyncio.Task[None]] = set()
        self._closed = False

    async def call(self, method: str, params: object) -> Any:
        """Send a request and return its result."""
        if self._closed:
            raise ConnectionResetError(_CLOSED_MESSAGE)
        request_id = next(self._ids)
        reply = self._pending_replies[request_id] = asyncio.get_running_loop().create_future()
        try:
            self._send({"id": request_id, "method": method, "params": params})
            return await reply
        finally:
            del self._pending_replies[request_id]

    def notify(self, method: str, params: object) -> None:
        self._send({"method": method, "params": params})

    def receive(self, message: dict[str, Any]) -> None:
        """Begin to answer a request, or pass a reply to the `call` that waits for it."""
        if "method" in message:
            answering = asyncio.create_task(self._answer(message))
            self._answering.add(answering)
            answering.add_done_callback(self._answering.discard)
            return
        request_id = message.get("id")
        reply = self._pending_replies.get(request_id) if isinstance(request_id, int) else None
        if reply is None or reply.done():
            return
        if error := json_text.mapping(message.get("error")):
            reply.set_exception(RpcError(error.get("code", 0), str(error.get("message")), error.get("data")))
        else:
            reply.set_result(message.get("result"))

    def close(self) -> None:
        """Cancel the answers under way, make our own waiting calls fail, and close the transport."""
        self._closed = True
        for answering in self._answering:
            answering.cancel()
        for reply in self._pending_replies.values():
            if not reply.done():
                reply.set_exception(ConnectionResetError(_CLOSED_MESSAGE))
        self._transport.close()

    def _send(self, message: dict[str, object]) -> None:
        if not self._transport.is_closing():
            self._transport.write(msgspec.json.encode({"jsonrpc": "2.0", **message}) + b"\n")

    async def _answer(self, request: dict[str, Any]) -> None:
        reply: dict[str, object]
        try:
            params = json_text.mapping(request.get("params"))
            reply = {"result": await self._handler(request["method"], params)}
        except RpcError as error:
            reply = {"error": {"code": error.code, "message": error.message, "data": error.data}}
        except Exception as error:
            log.exception("%s failed", request["method"])
            reply = {"error": {"code": INTERNAL_ERROR, "message": type(error).__name__}}
        if "id" in request:
            self._send({"id": request["id"], **reply})


class StreamEndpoint(Endpoint):
    """An endpoint that reads its own messages from a stream."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, handler: Handler) -> None:
        super().__init__(writer.transport, handler)
        self._reader = reader
        self._writer = writer  # A writer that is collected closes its transport.

    async def serve(self) -> None:
        """Read until the other side leaves."""
        try:
            with suppress(ConnectionError, asyncio.IncompleteReadError, asyncio.LimitOverrunError):
                while True:
                    await self._receive_line(await self._reader.readuntil())
        finally:
            self.close()

    async def _receive_line(self, line: bytes) -> None:
        try:
            message = json_text.mapping(json_text.loads(line))
        except ValueError:
            self._send({"id": None, "error": {"code": PARSE_ERROR, "message": "The line is not JSON."}})
            return
        # Our addition to JSON-RPC: `attached` raw bytes follow the line, and become the parameter `data`.
        size = message.get("attached")
        if isinstance(size, int) and 0 <= size <= limits.REQUEST_BYTES:
            data = await self._reader.readexactly(size)
            message["params"] = json_text.mapping(message.get("params")) | {"data": data}
        self.receive(message)
