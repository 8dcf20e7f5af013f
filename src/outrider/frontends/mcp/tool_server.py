"""Serves any set of tools as an MCP server on stdio, with both the older and the newer protocol versions."""

from collections.abc import Awaitable, Callable, Iterable
from typing import Any, NamedTuple

from mcp import types
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server

from outrider.core.version import VERSION
from outrider.frontends.mcp.stdio import transport
from outrider.frontends.tools.tool import Effect, Tool, ToolReply

Context = ServerRequestContext[Any, Any]
CallHandler = Callable[[Context, types.CallToolRequestParams], Awaitable[dict[str, Any]]]


class _Hints(NamedTuple):
    """What a host is told about a tool, so that it can decide whether to ask the user."""

    read_only: bool = False
    destructive: bool = False
    safe_to_repeat: bool = False
    reaches_outside: bool = False  # It acts beyond Outrider.


_HINTS = {
    Effect.READS: _Hints(read_only=True, safe_to_repeat=True),
    Effect.STORES: _Hints(),
    Effect.STOPS_RUNS: _Hints(destructive=True, safe_to_repeat=True),
    Effect.CHANGES_FILES: _Hints(destructive=True),
    Effect.FETCHES_AND_MERGES: _Hints(destructive=True, safe_to_repeat=True, reaches_outside=True),
    Effect.RUNS_AGENT: _Hints(destructive=True, reaches_outside=True),
}


def make_server(name: str, instructions: str, tools: Iterable[Tool], call_tool: CallHandler) -> Server[Any]:
    async def list_tools(context: Context, params: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=[_describe(tool) for tool in tools])

    server: Server[Any] = Server(name, version=VERSION, instructions=instructions, on_list_tools=list_tools)
    server.middleware.clear()  # It only opens a trace span, which nothing here collects.
    server.add_request_handler("tools/call", types.CallToolRequestParams, call_tool)
    return server


async def run(server: Server[Any]) -> None:
    async with transport() as (reader, writer):
        await server.run(reader, writer, server.create_initialization_options())


def tool_result(reply: ToolReply) -> dict[str, Any]:
    """Put a reply in the form of MCP's answer to `tools/call`."""
    content = [{"type": "text", "text": reply.text}]
    return {"resultType": "complete", "content": content, "isError": reply.refused}


def _describe(tool: Tool) -> types.Tool:
    hints = _HINTS[tool.effect]
    annotations = types.ToolAnnotations(
        read_only_hint=hints.read_only,
        destructive_hint=hints.destructive,
        idempotent_hint=hints.safe_to_repeat,
        open_world_hint=hints.reaches_outside,
    )
    return types.Tool(
        name=tool.name, description=tool.description, input_schema=tool.schema(), annotations=annotations
    )
