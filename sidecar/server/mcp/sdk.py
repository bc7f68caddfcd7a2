"""Serves one caller's tools through the official SDK, which speaks every revision of the protocol."""

import asyncio
from collections.abc import MutableMapping
from importlib.metadata import version
from typing import Any

from aiohttp import web
from mcp import MCPError, types
from mcp.server import Server, ServerRequestContext
from mcp.server.stdio import stdio_server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager

from sidecar.jsonio import as_dict, as_str
from sidecar.server.mcp.tools import McpTools
from sidecar.toolcalls.definitions import NAMES

_NAME = "search-sidecar"
_VERSION = version(_NAME)
_HINTS = types.ToolAnnotations(read_only_hint=True, open_world_hint=True)

_AsgiMessage = MutableMapping[str, Any]


async def serve_stdio(tools: McpTools) -> None:
    """Returns when the client closes standard input."""
    server = _server(tools)
    async with stdio_server() as (reading, writing):
        await server.run(reading, writing, server.create_initialization_options())


async def serve_http(tools: McpTools, request: web.Request, body: bytes) -> web.Response:
    """The SDK is an ASGI application. Each request gets a server of its own, so no state passes between callers."""
    response = web.Response()
    unread: list[_AsgiMessage] = [{"type": "http.request", "body": body}]
    written = bytearray()

    async def receive() -> _AsgiMessage:
        # When the client leaves, aiohttp cancels the handler, so no disconnect needs to be reported.
        return unread.pop() if unread else await asyncio.Future()

    async def send(message: _AsgiMessage) -> None:
        if message["type"] == "http.response.start":
            response.set_status(message["status"])
            response.headers.extend((name.decode(), value.decode()) for name, value in message["headers"])
        else:
            written.extend(message.get("body", b""))

    headers = [(name.lower(), value) for name, value in request.raw_headers]
    scope = {"type": "http", "method": request.method, "path": request.path, "query_string": b"", "headers": headers}
    manager = StreamableHTTPSessionManager(_server(tools), json_response=True, stateless=True)
    async with manager.run():
        await manager.handle_request(scope, receive, send)
    response.body = bytes(written)
    return response


def _server(tools: McpTools) -> Server[Any]:
    async def list_tools(_context: ServerRequestContext[Any], _params: object) -> types.ListToolsResult:
        listed = [
            types.Tool(name=tool.name, description=tool.description, input_schema=tool.parameters, annotations=_HINTS)
            for tool in tools.offered()
        ]
        return types.ListToolsResult(tools=listed)

    async def call_tool(
        context: ServerRequestContext[Any], params: types.CallToolRequestParams
    ) -> types.CallToolResult:
        if params.name not in NAMES:
            raise MCPError(types.INVALID_PARAMS, f"There is no such tool. The tools are {' and '.join(NAMES)}.")
        traceparent = as_str(as_dict(context.meta).get("traceparent"))
        result = await tools.call(params.name, params.arguments or {}, traceparent)
        return types.CallToolResult(content=[types.TextContent(text=result.text)], is_error=result.is_error)

    server: Server[Any] = Server(_NAME, version=_VERSION, on_list_tools=list_tools, on_call_tool=call_tool)
    server.middleware.clear()  # it would export a span of its own beside our trace
    return server
