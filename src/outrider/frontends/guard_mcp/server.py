"""Serves `outrider-witness` or `outrider-context` on stdio."""

from typing import Any

from mcp import types

from outrider.client.aio import AsyncClient
from outrider.core.errors import OutriderError
from outrider.frontends.guard_mcp import context_tools, witness_tools
from outrider.frontends.mcp import base
from outrider.frontends.tools.replies.text import REPLY_BYTES, clipped
from outrider.frontends.tools.tool import Caller, Reply, find

_SERVERS = {
    "witness": (witness_tools.INSTRUCTIONS, witness_tools.TOOLS),
    "context": (context_tools.INSTRUCTIONS, context_tools.TOOLS),
}


async def serve(name: str, workspace: str) -> None:
    instructions, catalogue = _SERVERS[name]
    tools = {tool.name: tool for tool in catalogue}
    # With no environment, this server cannot lend its own to a run that waits for one.
    caller = Caller(AsyncClient(env={}), workspace)

    async def call_tool(context: base.Context, params: types.CallToolRequestParams) -> dict[str, Any]:
        try:
            tool = find(tools, params.name)
            reply = await tool.handler(caller, **tool.check_arguments(params.arguments or {}))
        except OutriderError as error:
            reply = Reply(str(error), refused=True)
        return base.tool_result(reply._replace(text=clipped(reply.text, REPLY_BYTES)))

    await base.run(base.make_server(f"outrider-{name}", instructions, catalogue, call_tool))
