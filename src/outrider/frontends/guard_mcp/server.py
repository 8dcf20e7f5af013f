"""Serves `outrider-witness` or `outrider-context` on stdio."""

from typing import Any

from mcp import types

from outrider.client.aio import AsyncClient
from outrider.core.errors import OutriderError
from outrider.frontends.guard_mcp import explain_guard_tools, past_conversation_tools
from outrider.frontends.mcp import tool_server
from outrider.frontends.tools.replies.text import REPLY_BYTES, clipped
from outrider.frontends.tools.tool import ToolCaller, ToolReply, find

_SERVERS = {
    "witness": (explain_guard_tools.INSTRUCTIONS, explain_guard_tools.TOOLS),
    "context": (past_conversation_tools.INSTRUCTIONS, past_conversation_tools.TOOLS),
}


async def serve(name: str, workspace: str) -> None:
    instructions, catalogue = _SERVERS[name]
    tools = {tool.name: tool for tool in catalogue}
    # With no environment, this server cannot lend its own to a run that waits for one.
    caller = ToolCaller(AsyncClient(env={}), workspace)

    async def call_tool(context: tool_server.Context, params: types.CallToolRequestParams) -> dict[str, Any]:
        try:
            tool = find(tools, params.name)
            reply = await tool.handler(caller, **tool.check_arguments(params.arguments or {}))
        except OutriderError as error:
            reply = ToolReply(str(error), refused=True)
        return tool_server.tool_result(reply._replace(text=clipped(reply.text, REPLY_BYTES)))

    await tool_server.run(tool_server.make_server(f"outrider-{name}", instructions, catalogue, call_tool))
