"""The tasks extension: a host that declares it is woken when a run ends or asks.

A task is a wait, so cancelling one stops nothing. Its id holds the run's, so it outlives this process.
"""

import time
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from mcp import MCPError, types
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from outrider.core.errors import UnknownSession, UsageError
from outrider.core.replies import Result
from outrider.frontends.mcp.base import Context, tool_result
from outrider.frontends.tools import dispatch, wait
from outrider.frontends.tools.replies import sections
from outrider.frontends.tools.tool import Caller

EXTENSION = "io.modelcontextprotocol/tasks"

_POLL_MS = 1000
_REMEMBERED = 500


class Named(types.RequestParams):
    task_id: str


class Tasks:
    def __init__(self) -> None:
        # An ended task must stay as it was, though its question has since been answered.
        self._ended: dict[str, dict[str, Any]] = {}

    def begin(self, result: Result) -> dict[str, Any]:
        task = _task(f"{result.run}-{time.time_ns() // 1000}", "working", sections.brief(result))
        return task | {"resultType": "task"}

    async def get(self, caller: Caller, name: str) -> dict[str, Any]:
        if name in self._ended:
            return self._ended[name]
        result = await _result(caller, name)
        if not wait.is_ripe(result):
            return _task(name, "working", sections.brief(result))
        reply = await dispatch.finished(caller, await wait.reply_for(caller, result))
        return self._end(_task(name, "completed", sections.brief(result)) | {"result": tool_result(reply)})

    async def cancel(self, caller: Caller, name: str) -> dict[str, Any]:
        await _result(caller, name)
        self._end(_task(name, "cancelled", "The wait was cancelled. The run was not: cursor_stop stops it."))
        return {}

    def _end(self, task: dict[str, Any]) -> dict[str, Any]:
        task = self._ended.setdefault(task["taskId"], task)
        if len(self._ended) > _REMEMBERED:
            del self._ended[next(iter(self._ended))]
        return task


def wanted(context: Context) -> bool:
    declared = context.session.client_capabilities
    modern = context.protocol_version in MODERN_PROTOCOL_VERSIONS
    return modern and declared is not None and EXTENSION in (declared.extensions or {})


async def _result(caller: Caller, name: str) -> Result:
    run, _, began = name.rpartition("-")
    if began.isdecimal() and len(began) < 17:
        with suppress(UnknownSession, UsageError):
            if (result := await caller.session(run).status()).run == run:
                return result
    raise MCPError(types.INVALID_PARAMS, "There is no such task.")


def _task(name: str, status: str, message: str) -> dict[str, Any]:
    return {
        "taskId": name,
        "status": status,
        "statusMessage": message,
        "createdAt": datetime.fromtimestamp(int(name.rpartition("-")[2]) / 1e6, UTC).isoformat(),
        "lastUpdatedAt": datetime.now(UTC).isoformat(),
        "ttlMs": None,
        "pollIntervalMs": _POLL_MS,
    }
