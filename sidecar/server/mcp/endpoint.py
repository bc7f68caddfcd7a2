"""`/_sidecar/mcp`: checks the setting, the origin, the key and the size, and then hands the request to the SDK."""

import asyncio
import importlib
from collections.abc import Mapping

from aiohttp import web

from sidecar import jsonio
from sidecar.config import Settings
from sidecar.server.identity import cache_scope, claimed_caller, identify
from sidecar.server.mcp.admission import Admission
from sidecar.server.mcp.tools import API, McpTools
from sidecar.server.relay import BODY_HEADERS, upstream_headers
from sidecar.services import Services
from sidecar.tracing import REQUEST_ID_HEADER, Trace

MCP_PATH = "/_sidecar/mcp"
MAX_BODY_KB = 256

_INVALID_REQUEST = -32600  # JSON-RPC's code
_REFUSALS = {
    "refused": (401, "The model server refused this key. Send the key that you use for it, as a bearer token."),
    "unclear": (403, "The model server did not confirm this key. Send the key that you use for it, as a bearer token."),
    "unavailable": (503, "The model server cannot be reached to check the key. Try again shortly."),
}
# Ollama would refuse a key for its Origin or Host, which are for us to judge here.
_NOT_FOR_THE_MODEL_SERVER = (*BODY_HEADERS, "Origin", "Host", "Accept", "Accept-Encoding", "Content-Type")


class McpEndpoint:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._admission = Admission(services.upstream, services.clock)
        self._sdk_loaded = False

    async def load_sdk(self) -> None:
        """On a thread, since it takes most of a second, and MCP can be switched on while answers stream."""
        if self._services.live.current.mcp and not self._sdk_loaded:
            await asyncio.to_thread(importlib.import_module, "sidecar.server.mcp.sdk")
            self._sdk_loaded = True

    async def handle(self, request: web.Request) -> web.Response:
        settings = self._services.live.current
        if not settings.mcp:
            return _error(404, "MCP is off. Start the sidecar with --mcp, or set mcp: true.")
        origin = request.headers.get("Origin")
        if origin is None:
            return await self._serve(request, settings)
        if origin.lower() not in settings.mcp_origins:
            return _error(403, "This Origin may not call MCP. Add it to mcp_origins.")
        response = _preflight(request) if request.method == "OPTIONS" else await self._serve(request, settings)
        response.headers["Access-Control-Allow-Origin"] = origin
        response.headers["Access-Control-Expose-Headers"] = REQUEST_ID_HEADER
        response.headers["Vary"] = "Origin"
        return response

    async def _serve(self, request: web.Request, settings: Settings) -> web.Response:
        if request.method != "POST":  # there is no session to stream from, or to delete
            return _error(405, "Send MCP requests by POST.", {"Allow": "POST"})
        try:
            body = await request.clone(client_max_size=MAX_BODY_KB * 1024).read()
        except web.HTTPRequestEntityTooLarge:
            return _error(413, f"An MCP request may hold at most {MAX_BODY_KB} kB.")

        credentials = cache_scope(request, settings).credentials
        if refusal := await self._refusal(request, settings, credentials):
            return refusal
        caller = await identify(request, settings, self._services.upstream)
        tools = McpTools(self._services, caller, credentials, request.headers.get("traceparent", ""))

        await self.load_sdk()
        from sidecar.server.mcp import sdk

        response = await sdk.serve_http(tools, request, body)
        if tools.request_id:
            response.headers[REQUEST_ID_HEADER] = tools.request_id
        return response

    async def _refusal(
        self, request: web.Request, settings: Settings, credentials: tuple[str, ...]
    ) -> web.Response | None:
        """A refusal leaves a trace too, so that the admin can see why a client cannot connect."""
        trace = Trace(self._services.clock.time(), API)
        protocol_headers = [name for name in request.headers if name.lower().startswith("mcp-")]
        headers = upstream_headers(request, self._services, (*_NOT_FOR_THE_MODEL_SERVER, *protocol_headers))
        verdict = await self._admission.verdict(headers, credentials)
        if verdict == "accepted":
            return None
        trace.status, message = _REFUSALS[verdict]
        trace.ending = "upstream_error" if verdict == "unavailable" else "refused"
        trace.name_caller(claimed_caller(request, settings))
        trace.seconds = trace.now()
        self._services.finish(trace)
        challenge = {"WWW-Authenticate": "Bearer"} if verdict == "refused" else {}
        return _error(trace.status, message, {REQUEST_ID_HEADER: trace.id, **challenge})


def _preflight(request: web.Request) -> web.Response:
    headers = {
        "Access-Control-Allow-Methods": "POST, GET, DELETE",  # so that a client can read the 405 for the last two
        "Access-Control-Allow-Headers": request.headers.get("Access-Control-Request-Headers", ""),
        "Access-Control-Max-Age": "600",
    }
    return web.Response(status=204, headers=headers)


def _error(status: int, message: str, headers: Mapping[str, str] | None = None) -> web.Response:
    body = {"jsonrpc": "2.0", "id": None, "error": {"code": _INVALID_REQUEST, "message": message}}
    return web.Response(status=status, body=jsonio.dumps(body), headers=headers, content_type="application/json")
