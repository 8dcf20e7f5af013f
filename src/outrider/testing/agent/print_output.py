"""Writes print mode's output: every event as stream-json, or only the end as `json` or `text`."""

import time
from typing import Any

from outrider.testing.agent.config import new_id
from outrider.testing.agent.invocation import STDOUT, Invocation, write
from outrider.testing.agent.line_writer import LineWriter

Json = dict[str, Any]


def now_ms() -> int:
    return time.time_ns() // 1_000_000


class PrintOutput:
    """The output of one run.

    A segment is what the agent says between two calls. Cursor sends it whole, even after sending its deltas.
    """

    def __init__(self, invocation: Invocation, chat: str) -> None:
        self.chat = chat
        self.opened = False
        self.finished = False
        self.model_calls = 0
        self.usage = {"inputTokens": 12, "outputTokens": 185, "cacheReadTokens": 17000, "cacheWriteTokens": 0}
        self._invocation = invocation
        self._format = invocation.args.get("--output-format", "text")
        self._partial = "--stream-partial-output" in invocation.args
        self._request = new_id()
        self._started_ms = now_ms()
        options = invocation.options
        self._lines = LineWriter(options.die_mid_line, mirror_stderr=options.mirror_stderr)
        self._pending: list[str] = []  # The deltas of the current segment.
        self._segments: list[str] = []

    def send(self, event: Json) -> None:
        is_result = event.get("type") == "result"
        if is_result:
            self.finished = True
        if self._format == "stream-json" or (is_result and self._format == "json"):
            self._lines.write(event, is_last=is_result)
        elif is_result:
            text = self._segments[-1] if self._segments else event.get("result", "")
            write(STDOUT, text + "\n")

    def event(self, kind: str, subtype: str, **fields: Any) -> None:
        self.send(
            {"type": kind, "subtype": subtype, **fields, "session_id": self.chat, "timestamp_ms": now_ms()}
        )

    def open(self) -> None:
        """Send the first two events, unless they have been sent."""
        if self.opened:
            return
        self.opened = True
        invocation = self._invocation
        self.send(
            {
                "type": "system",
                "subtype": "init",
                "apiKeySource": invocation.key_source,
                "cwd": str(invocation.root),
                "session_id": self.chat,
                "model": invocation.model_name,
                "permissionMode": "default",
            }
        )
        self._message("user", invocation.prompt)

    def delta(self, text: str) -> None:
        self._pending.append(text)
        if self._partial:
            self._message("assistant", text, timestamp_ms=now_ms())

    def call(self, subtype: str, call: str, tool_call: Json) -> None:
        if subtype == "started":
            self.end_segment()
        self.event("tool_call", subtype, call_id=call, tool_call=tool_call, model_call_id=self._model_call)

    def query(self, query_type: str) -> None:
        """Send a question that the CLI answers itself. The segment before it has the markers of a delta."""
        if self._partial:
            self._segment(timestamp_ms=now_ms())
        self.end_segment()
        self.event("interaction_query", "request", query_type=query_type, query={"id": 0})
        self.event("interaction_query", "response", query_type=query_type, response={"id": 0})

    def retry(self, attempt: int) -> None:
        self.event("connection", "reconnecting", attempt=attempt, endpoint_url="https://agent.invalid")
        self.event("retry", "starting", attempt=attempt, is_resume=False)
        self.event("connection", "reconnected")

    def end_segment(self) -> None:
        self._segment(model_call_id=self._model_call, timestamp_ms=now_ms())

    def result(self) -> None:
        self._segment()
        elapsed_ms = now_ms() - self._started_ms
        self.send(
            {
                "type": "result",
                "subtype": "success",
                "duration_ms": elapsed_ms,
                "duration_api_ms": elapsed_ms,
                "is_error": False,
                "result": "".join(self._segments),
                "session_id": self.chat,
                "request_id": self._request,
                "usage": self.usage,
            }
        )

    @property
    def _model_call(self) -> str:
        return f"{self._request}-{self.model_calls}-mock"

    def _segment(self, **markers: object) -> None:
        if self._pending:
            self._segments.append("".join(self._pending))
            self._pending.clear()
            self._message("assistant", self._segments[-1], **markers)

    def _message(self, role: str, text: str, **markers: object) -> None:
        message = {"role": role, "content": [{"type": "text", "text": text}]}
        self.send({"type": role, "message": message, "session_id": self.chat, **markers})
