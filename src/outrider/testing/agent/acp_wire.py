"""The stand-in's side of JSON-RPC. Like Cursor, it numbers its requests from 0."""

import itertools
import queue
from typing import Any

from outrider.testing.agent.invocation import Invocation
from outrider.testing.agent.line_writer import LineWriter
from outrider.testing.agent.print_output import Json

METHOD_NOT_FOUND = -32601
INVALID_PARAMS = -32602
AUTHENTICATION_REQUIRED = -32000


class Refusal(Exception):
    """A JSON-RPC error."""

    def __init__(self, code: int, message: str, detail: str) -> None:
        self.error = {"code": code, "message": message, "data": {"message": detail}}


def invalid(detail: str) -> Refusal:
    return Refusal(INVALID_PARAMS, "Invalid params", detail)


class AcpWire:
    """Sends JSON-RPC messages on stdout, and matches the client's answers to our requests."""

    def __init__(self, invocation: Invocation) -> None:
        self._lines = LineWriter(invocation.options.die_mid_line)
        self._ids = itertools.count()
        self._waiting: dict[int, queue.SimpleQueue[Json]] = {}

    def send(self, **message: Any) -> None:
        self._lines.write({"jsonrpc": "2.0", **message}, is_last="stopReason" in message.get("result", ()))

    def update(self, session: str, kind: str, /, **fields: Any) -> None:
        update = {"sessionUpdate": kind, **fields}
        self.send(method="session/update", params={"sessionId": session, "update": update})

    def ask(self, method: str, params: Json) -> Json:
        """Send a request, and return the `outcome` of the answer, which is empty if that is an error."""
        number = next(self._ids)
        self._waiting[number] = queue.SimpleQueue()
        reply = self._waiting[number]
        self.send(id=number, method=method, params=params)
        outcome: Json = reply.get().get("result", {}).get("outcome", {})
        return outcome

    def answered(self, message: Json) -> None:
        """Hand the client's answer to the thread that waits for it."""
        if reply := self._waiting.pop(message.get("id", -1), None):
            reply.put(message)


def text_block(text: str) -> Json:
    return {"type": "text", "text": text}
