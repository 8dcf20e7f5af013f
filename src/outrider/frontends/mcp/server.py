"""The server behind `outrider mcp`, which offers the catalogue's tools and MCP's tasks extension."""

import itertools
import os
from typing import Any

from mcp import MCPError, types

from outrider.core.errors import OutriderError
from outrider.core.replies import Event, Result
from outrider.core.summaries import summarise_event
from outrider.frontends.mcp import tasks, tool_server
from outrider.frontends.mcp.tool_server import Context
from outrider.frontends.tools import dispatch, environment
from outrider.frontends.tools.catalogue import INSTRUCTIONS, TOOLS
from outrider.frontends.tools.tool import ToolCaller, ToolReply

_PROGRESS_CHARS = 120


class HostConnection:
    """One host's connection. `defaults` are the options of the sessions that it creates."""

    def __init__(self, defaults: dict[str, str]) -> None:
        self._folder = os.environ.get("CLAUDE_PROJECT_DIR") or os.getcwd()
        self._defaults = defaults
        self._progress_seq: dict[str, int] = {}
        self._tasks = tasks.WaitTasks()

    async def serve(self) -> None:
        server = tool_server.make_server("outrider", INSTRUCTIONS, TOOLS.values(), self._call_tool)
        server.extensions = {tasks.EXTENSION: {}}
        for method in ("tasks/get", "tasks/cancel"):
            server.add_request_handler(method, tasks.TaskParams, self._get_or_cancel_task)
        await tool_server.run(server)

    async def _call_tool(self, context: Context, params: types.CallToolRequestParams) -> dict[str, Any]:
        try:
            reply = await dispatch.call(self._caller(context), params.name, params.arguments or {})
        except OutriderError as error:  # The settings, which say what a run's environment holds, are wrong.
            reply = ToolReply(str(error), refused=True)
        if reply.started and tasks.host_supports_tasks(context):
            return self._tasks.begin(reply.started)
        return tool_server.tool_result(reply)

    async def _get_or_cancel_task(self, context: Context, params: tasks.TaskParams) -> dict[str, Any]:
        handler = self._tasks.get if context.method == "tasks/get" else self._tasks.cancel
        try:
            return await handler(self._caller(context), params.task_id)
        except OutriderError as error:  # Not INVALID_PARAMS, which would say that the task is gone.
            raise MCPError(types.INTERNAL_ERROR, str(error)) from None

    def _caller(self, context: Context) -> ToolCaller:
        """Identify the caller. Its name survives a restart, so the host finds its sessions and unread results."""
        meta: dict[str, Any] = dict(context.meta or {})
        handshake = context.session.client_params
        host = handshake.client_info.name if handshake else "host"
        steps = itertools.count(1)

        async def progress(result: Result, events: list[Event]) -> None:
            if events:
                latest = events[-1]
                summary = summarise_event(latest.kind, latest, _PROGRESS_CHARS)
                await context.session.report_progress(next(steps), None, summary)

        conversation = meta.get("threadId") or self._folder
        return ToolCaller(
            environment.client_for(f"mcp:{host}:{conversation}"),
            self._folder,
            self._defaults,
            progress=progress if meta.get("progress_token") is not None else None,
            progress_seq=self._progress_seq,
        )
