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

_GONE = "the other side closed the connection"

log = logging.getLogger(__name__)


class RpcError(Exception):
    def __init__(self, code: int, message: str, data: object = None) -> None:
        super().__init__(message)
        self.code = code
        self.message = message
        self.data = data


class Endpoint:
    """One side of a conversation, for an owner who does the reading."""

    def __init__(self, transport: asyncio.WriteTransport, handler: Handler) -> None:
        self._transport = transport
        self._handler = handler
        self._ids = itertools.count()
        self._asked: dict[int, asyncio.Future[Any]] = {}
        self._answering: set[asyncio.Task[None]] = set()
        self._closed = False

    async def call(self, method: str, params: object) -> Any:
        if self._closed:
            raise ConnectionResetError(_GONE)
        number = next(self._ids)
        reply = self._asked[number] = asyncio.get_running_loop().create_future()
        try:
            self._send({"id": number, "method": method, "params": params})
            return await reply
        finally:
            del self._asked[number]

    def notify(self, method: str, params: object) -> None:
        self._send({"method": method, "params": params})

    def receive(self, message: dict[str, Any]) -> None:
        if "method" in message:
            task = asyncio.create_task(self._answer(message))
            self._answering.add(task)
            task.add_done_callback(self._answering.discard)
        elif isinstance(number := message.get("id"), int) and (reply := self._asked.get(number)):
            if reply.done():
                return
            if error := json_text.mapping(message.get("error")):
                reply.set_exception(
                    RpcError(error.get("code", 0), str(error.get("message")), error.get("data"))
                )
            else:
                reply.set_result(message.get("result"))

    def close(self) -> None:
        """Cancel what the other side was waiting for, and fail what we were."""
        self._closed = True
        for task in self._answering:
            task.cancel()
        for reply in self._asked.values():
            if not reply.done():
                reply.set_exception(ConnectionResetError(_GONE))
        self._transport.close()

    def _send(self, message: dict[str, object]) -> None:
        if not self._transport.is_closing():
            self._transport.write(msgspec.json.encode({"jsonrpc": "2.0", **message}) + b"\n")

    async def _answer(self, request: dict[str, Any]) -> None:
        reply: dict[str, object]
        try:
            reply = {
                "result": await self._handler(request["method"], json_text.mapping(request.get("params")))
            }
        except RpcError as error:
            reply = {"error": {"code": error.code, "message": error.message, "data": error.data}}
        except Exception as error:
            log.exception("%s failed", request["method"])
            reply = {"error": {"code": INTERNAL_ERROR, "message": type(error).__name__}}
        if "id" in request:
            self._send({"id": request["id"], **reply})


class Peer(Endpoint):
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, handler: Handler) -> None:
        super().__init__(writer.transport, handler)
        self._reader = reader
        self._writer = writer  # A writer that is collected closes its transport.

    async def serve(self) -> None:
        """Read until the other side leaves."""
        try:
            with suppress(ConnectionError, asyncio.IncompleteReadError, asyncio.LimitOverrunError):
                while True:
                    await self._line(await self._reader.readuntil())
        finally:
            self.close()

    async def _line(self, line: bytes) -> None:
        try:
            message = json_text.mapping(json_text.loads(line))
        except ValueError:
            self._send({"id": None, "error": {"code": PARSE_ERROR, "message": "The line is not JSON."}})
            return
        # Ours alone: that many raw bytes follow the line, and are the parameter `data`.
        if isinstance(size := message.get("attached"), int) and 0 <= size <= limits.REQUEST_BYTES:
            message["params"] = json_text.mapping(message.get("params")) | {
                "data": await self._reader.readexactly(size)
            }
        self.receive(message)
