"""Implements MCP's tasks extension: a host that declares it is woken when a run ends or asks a question.

An MCP task is only a wait, so cancelling one stops nothing. Its id is the run's id and the microsecond at which
the wait began, so it outlives this process.
"""

import time
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from mcp import MCPError, types
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from outrider.core.errors import UnknownSession, UsageError
from outrider.core.replies import Result
from outrider.frontends.mcp.tool_server import Context, tool_result
from outrider.frontends.tools import dispatch, wait
from outrider.frontends.tools.replies import sections
from outrider.frontends.tools.tool import ToolCaller

EXTENSION = "io.modelcontextprotocol/tasks"

_POLL_MS = 1000
_MAX_ENDED_TASKS = 500
_MAX_TIME_DIGITS = 16


class TaskParams(types.RequestParams):
    task_id: str


class WaitTasks:
    """Begins, reports and cancels the MCP tasks of one connection."""

    def __init__(self) -> None:
        # An ended task must stay as it was, though its question has since been answered.
        self._ended: dict[str, dict[str, Any]] = {}

    def begin(self, result: Result) -> dict[str, Any]:
        task = _describe_task(
            f"{result.run}-{time.time_ns() // 1000}", "working", sections.one_line_status(result)
        )
        return task | {"resultType": "task"}

    async def get(self, caller: ToolCaller, task_id: str) -> dict[str, Any]:
        if task_id in self._ended:
            return self._ended[task_id]
        result = await _result_of_task(caller, task_id)
        if not wait.has_ended_or_asks(result):
            return _describe_task(task_id, "working", sections.one_line_status(result))
        reply = await dispatch.finish_reply(caller, await wait.reply_for(caller, result))
        completed = _describe_task(task_id, "completed", sections.one_line_status(result))
        return self._remember_ending(completed | {"result": tool_result(reply)})

    async def cancel(self, caller: ToolCaller, task_id: str) -> dict[str, Any]:
        await _result_of_task(caller, task_id)
        self._remember_ending(
            _describe_task(
                task_id, "cancelled", "The wait was cancelled. The run was not: cursor_stop stops it."
            )
        )
        return {}

    def _remember_ending(self, task: dict[str, Any]) -> dict[str, Any]:
        """Store how a task ended, unless it had ended already, and return its first ending."""
        task = self._ended.setdefault(task["taskId"], task)
        if len(self._ended) > _MAX_ENDED_TASKS:
            oldest = next(iter(self._ended))
            del self._ended[oldest]
        return task


def host_supports_tasks(context: Context) -> bool:
    declared = context.session.client_capabilities
    modern = context.protocol_version in MODERN_PROTOCOL_VERSIONS
    return modern and declared is not None and EXTENSION in (declared.extensions or {})


async def _result_of_task(caller: ToolCaller, task_id: str) -> Result:
    run, _, began = task_id.rpartition("-")
    if began.isdecimal() and len(began) <= _MAX_TIME_DIGITS:
        with suppress(UnknownSession, UsageError):
            result = await caller.session(run).status()
            if result.run == run:
                return result
    raise MCPError(types.INVALID_PARAMS, "There is no such task.")


def _describe_task(task_id: str, status: str, message: str) -> dict[str, Any]:
    _, _, began_us = task_id.rpartition("-")
    return {
        "taskId": task_id,
        "status": status,
        "statusMessage": message,
        "createdAt": datetime.fromtimestamp(int(began_us) / 1e6, UTC).isoformat(),
        "lastUpdatedAt": datetime.now(UTC).isoformat(),
        "ttlMs": None,
        "pollIntervalMs": _POLL_MS,
    }
