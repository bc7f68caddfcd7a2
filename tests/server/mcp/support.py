from contextlib import asynccontextmanager

import httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

MCP = "/_sidecar/mcp"
REVISIONS = {"2026-07-28": "auto", "2025-11-25": "legacy"}  # each with the mode in which the SDK's client speaks it
ACCEPT = {"Accept": "application/json, text/event-stream"}


@asynccontextmanager
async def sdk_client(sidecar, mode, headers=None):
    async with (
        httpx2.AsyncClient(headers=headers, trust_env=False) as http,
        Client(streamable_http_client(str(sidecar.make_url(MCP)), http_client=http), mode=mode) as client,
    ):
        yield client


def bearer(key):
    return {"Authorization": f"Bearer {key}"}


async def send(sidecar, method, params=None, headers=None):
    """In the older revision, whose requests need nothing more."""
    body = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params or {}}
    return await sidecar.post(MCP, json=body, headers=ACCEPT | (headers or {}))


async def call(sidecar, name, headers=None, **arguments):
    """The result's text, which starts with "Error: " where the call failed."""
    response = await send(sidecar, "tools/call", {"name": name, "arguments": arguments}, headers)
    result = (await response.json())["result"]
    return ("Error: " if result.get("isError") else "") + result["content"][0]["text"]


async def listed(sidecar):
    return (await (await send(sidecar, "tools/list")).json())["result"]["tools"]
