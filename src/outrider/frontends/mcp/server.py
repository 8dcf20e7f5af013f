"""`outrider mcp`: the catalogue, and the tasks extension."""

import itertools
import os
from typing import Any

from mcp import MCPError, types

from outrider.core.errors import OutriderError
from outrider.core.replies import Event, Result
from outrider.core.summaries import gist
from outrider.frontends.mcp import base, tasks
from outrider.frontends.mcp.base import Context
from outrider.frontends.tools import dispatch, environment
from outrider.frontends.tools.catalogue import INSTRUCTIONS, TOOLS
from outrider.frontends.tools.tool import Caller, Reply


class Service:
    def __init__(self, defaults: dict[str, str]) -> None:
        self._folder = os.environ.get("CLAUDE_PROJECT_DIR") or os.getcwd()
        self._defaults = defaults
        self._shown: dict[str, int] = {}
        self._tasks = tasks.Tasks()

    async def serve(self) -> None:
        server = base.server_of("outrider", INSTRUCTIONS, TOOLS.values(), self._call)
        server.extensions = {tasks.EXTENSION: {}}
        for method in ("tasks/get", "tasks/cancel"):
            server.add_request_handler(method, tasks.Named, self._task)
        await base.run(server)

    async def _call(self, context: Context, params: types.CallToolRequestParams) -> dict[str, Any]:
        try:
            reply = await dispatch.call(self._caller(context), params.name, params.arguments or {})
        except OutriderError as error:  # The settings, which say what a run's environment holds.
            reply = Reply(str(error), refused=True)
        if reply.started and tasks.wanted(context):
            return self._tasks.begin(reply.started)
        return base.tool_result(reply)

    async def _task(self, context: Context, params: tasks.Named) -> dict[str, Any]:
        act = self._tasks.get if context.method == "tasks/get" else self._tasks.cancel
        try:
            return await act(self._caller(context), params.task_id)
        except OutriderError as error:  # Not INVALID_PARAMS, which would say that the task is gone.
            raise MCPError(types.INTERNAL_ERROR, str(error)) from None

    def _caller(self, context: Context) -> Caller:
        """Its name is the same after a restart, so that the host finds its sessions and unread results."""
        meta: dict[str, Any] = dict(context.meta or {})
        greeting = context.session.client_params
        host = greeting.client_info.name if greeting else "host"
        steps = itertools.count(1)

        async def progress(result: Result, events: list[Event]) -> None:
            for event in events[-1:]:
                await context.session.report_progress(next(steps), None, gist(event.kind, event, 120))

        return Caller(
            environment.client(f"mcp:{host}:{meta.get('threadId') or self._folder}"),
            self._folder,
            self._defaults,
            progress=progress if meta.get("progress_token") is not None else None,
            shown=self._shown,
        )
