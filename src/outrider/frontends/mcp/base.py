"""Any set of tools as an MCP server on stdio, in both eras of the protocol."""

from collections.abc import Awaitable, Callable, Iterable
from typing import Any

from mcp import types
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server

from outrider.core.version import VERSION
from outrider.frontends.mcp.stdio import transport
from outrider.frontends.tools.tool import Reply, Tool

Context = ServerRequestContext[Any, Any]
Answer = Callable[[Context, types.CallToolRequestParams], Awaitable[dict[str, Any]]]

# Whether a tool of that effect only reads, can destroy, is safe to repeat, and reaches beyond Outrider.
_HINTS = {
    "reads": (True, False, True, False),
    "records": (False, False, False, False),
    "stops": (False, True, True, False),
    "moves": (False, True, False, False),
    "fetches": (False, True, True, True),
    "works": (False, True, False, True),
}


def server_of(name: str, instructions: str, tools: Iterable[Tool], answer: Answer) -> Server[Any]:
    async def listed(context: Context, params: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=[_described(tool) for tool in tools])

    server: Server[Any] = Server(name, version=VERSION, instructions=instructions, on_list_tools=listed)
    server.middleware.clear()  # It only opens a trace span, which nothing here collects.
    server.add_request_handler("tools/call", types.CallToolRequestParams, answer)
    return server


async def run(server: Server[Any]) -> None:
    async with transport() as (reader, writer):
        await server.run(reader, writer, server.create_initialization_options())


def tool_result(reply: Reply) -> dict[str, Any]:
    content = [{"type": "text", "text": reply.text}]
    return {"resultType": "complete", "content": content, "isError": reply.refused}


def _described(tool: Tool) -> types.Tool:
    reads, destroys, repeats, reaches = _HINTS[tool.effect]
    hints = types.ToolAnnotations(
        read_only_hint=reads, destructive_hint=destroys, idempotent_hint=repeats, open_world_hint=reaches
    )
    return types.Tool(
        name=tool.name, description=tool.description, input_schema=tool.schema(), annotations=hints
    )
