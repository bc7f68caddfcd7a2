"""Who may call the tools over HTTP, and in which revision of the protocol."""

import asyncio
import subprocess
import sys

import pytest
from aiohttp import web
from mcp import MCPError

from sidecar.tracing import REQUEST_ID_HEADER
from tests.server.mcp.support import ACCEPT, MCP, REVISIONS, bearer, call, sdk_client, send
from tests.server.support import until

SEARCH = {"name": "web_search", "arguments": {"query": "zorblax"}}


@pytest.mark.parametrize("revision", REVISIONS)
async def test_the_sdks_client_searches_and_reads(pages, start, model, revision):
    model.key = "the-right-key"
    pages.html["/z"] = "<title>Zorblax</title><p>The codename of Zorblax 7.3 is Pale Heron.</p>"
    async with sdk_client(await start(mcp=True), REVISIONS[revision], bearer(model.key)) as client:
        assert client.protocol_version == revision
        tools = (await client.list_tools()).tools
        found = await client.call_tool("web_search", {"query": "zorblax codename"})
        read = await client.call_tool("web_fetch", {"url": "https://example.org/z"})
        with pytest.raises(MCPError, match="The tools are web_search and web_fetch"):
            await client.call_tool("browse", {})

    assert [(tool.name, tool.annotations.read_only_hint) for tool in tools] == [
        ("web_search", True),
        ("web_fetch", True),
    ]
    for result in found, read:
        assert not result.is_error
        assert "https://example.org/z\n" in result.content[0].text
        assert "Pale Heron" in result.content[0].text
    assert model.requests == []


async def test_it_is_off_by_default_and_says_how_to_turn_it_on(sidecar, engine):
    response = await send(sidecar, "tools/call", SEARCH)
    assert (response.status, engine.queries) == (404, [])
    assert "--mcp" in (await response.json())["error"]["message"]


@pytest.mark.slow
def test_the_sdk_is_not_imported_while_it_is_off():
    code = "import sys, sidecar.app, sidecar.cli.serve; print([name for name in sys.modules if name[:3] == 'mcp'])"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"


@pytest.mark.parametrize("headers", [{}, bearer("a-wrong-key")])
async def test_a_key_that_the_model_server_refuses_gets_nothing(start, model, engine, traces, headers):
    model.key = "the-right-key"
    sidecar = await start(mcp=True)
    assert "Zorblax 7.3" in await call(sidecar, "web_search", bearer(model.key), query="first")

    for method in "tools/list", "tools/call":
        response = await send(sidecar, method, SEARCH, headers)
        assert (response.status, response.headers["WWW-Authenticate"]) == (401, "Bearer")
    assert engine.queries == ["first"]
    assert (traces[-1].id, traces[-1].ending) == (response.headers[REQUEST_ID_HEADER], "refused")


async def test_nobody_gets_in_while_the_model_server_is_down(start, model, engine):
    sidecar = await start(mcp=True)
    await model.server.close()
    assert ((await send(sidecar, "tools/call", SEARCH)).status, engine.queries) == (503, [])


async def test_where_the_check_is_unclear_one_token_proves_each_key(start, model, engine):
    proofs = []

    async def router(request):
        body, key = await request.json(), request.headers["Authorization"]
        if not body:
            return web.json_response({"error": "missing field"}, status=422)
        proofs.append((key, body["max_tokens"]))
        return web.json_response({}, status={"Bearer good": 200, "Bearer bad": 401}.get(key, 500))

    model.routes["/v1/chat/completions"] = router
    sidecar = await start(mcp=True)
    keys = ["good", "bad", "odd", "good"]
    assert [(await send(sidecar, "tools/call", SEARCH, bearer(key))).status for key in keys] == [200, 401, 403, 200]
    assert proofs == [("Bearer good", 1), ("Bearer bad", 1), ("Bearer odd", 1)]
    assert len(engine.queries) == 2


@pytest.mark.parametrize("origin", ["https://other.example", "http://localhost:8081", "null", ""])
async def test_an_origin_that_is_not_listed_is_refused(start, engine, origin):
    sidecar = await start(mcp=True, mcp_origins=["http://localhost:8080"])
    response = await send(sidecar, "tools/call", SEARCH, {"Origin": origin})
    assert (response.status, engine.queries) == (403, [])
    assert "Access-Control-Allow-Origin" not in response.headers


async def test_a_listed_origin_may_call_at_any_host_name(start, model):
    model.key = "the-right-key"
    sidecar = await start(mcp=True, mcp_origins=["https://Chat.example:443/"])
    browser = {"Origin": "https://chat.example", "Host": "search.corp.example"}
    preflight = await sidecar.options(MCP, headers=browser | {"Access-Control-Request-Headers": "authorization"})
    response = await send(sidecar, "tools/call", SEARCH, browser | bearer(model.key))

    assert (preflight.status, preflight.headers["Access-Control-Allow-Headers"]) == (204, "authorization")
    assert (response.status, response.headers["Access-Control-Allow-Origin"]) == (200, "https://chat.example")


@pytest.mark.parametrize(
    ("body", "status"),
    [(b"", 400), (b"{", 400), (b"[]", 400), (b"\xff", 400), (b"[" * 100_000, 400), (b" " * 300_000, 413)],
    ids=["empty", "cut", "batch", "not_text", "deep", "large"],
)
async def test_a_bad_body_gets_an_error_of_the_protocol(start, body, status):
    sidecar = await start(mcp=True)
    response = await sidecar.post(MCP, data=body, headers=ACCEPT | {"Content-Type": "application/json"})
    assert response.status == status
    assert (await response.json())["error"]["message"]


async def test_there_is_no_stream_and_no_session(start):
    sidecar = await start(mcp=True)
    assert [(await sidecar.request(method, MCP, headers=ACCEPT)).status for method in ("GET", "DELETE")] == [405, 405]


async def test_a_call_ends_when_its_client_leaves(start, engine, traces):
    engine.handler = lambda request: asyncio.Event().wait()
    sidecar = await start(mcp=True)
    calling = asyncio.create_task(send(sidecar, "tools/call", SEARCH))
    await until(lambda: engine.queries)
    calling.cancel()
    await until(lambda: traces)
    assert (traces[0].ending, traces[0].lookups[0].status) == ("cancelled", "cancelled")
