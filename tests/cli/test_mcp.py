import asyncio
import signal
import sys

import pytest
from mcp import Client, StdioServerParameters

from tests.cli.conftest import announced
from tests.server.mcp.support import MCP, REVISIONS

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("revision", REVISIONS)
async def test_the_command_serves_the_tools_with_no_model_server(engine, tmp_path, revision):
    arguments = ["-m", "sidecar", "mcp", "--search", engine.url, "--data-dir", str(tmp_path)]
    # The process reads its results' pages, so they must not lead outside.
    engine.results = [{"title": "Zorblax", "url": f"{engine.url}/z", "content": "Zorblax 7.3 is out."}]
    server = StdioServerParameters(command=sys.executable, args=arguments)
    async with Client(server, mode=REVISIONS[revision]) as client:
        assert client.protocol_version == revision
        result = await client.call_tool("web_search", {"query": "zorblax"})
    assert "Zorblax 7.3 is out." in result.content[0].text


async def test_with_no_provider_it_names_the_fix_and_keeps_standard_output_clean(launch):
    process = await launch("mcp")
    output, errors = await process.communicate()
    assert (process.returncode, output) == (1, b"")
    assert b"--search" in errors


async def test_the_flag_serves_them_on_the_proxy_port(launch, model, engine):
    summary, url, _ = await announced(await launch("serve", "--upstream", model.url, "--search", engine.url, "--mcp"))
    assert f"{url}{MCP}" in summary
    async with Client(f"{url}{MCP}") as client:
        assert [tool.name for tool in (await client.list_tools()).tools] == ["web_search", "web_fetch"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
async def test_a_signal_ends_it_although_its_input_is_open(launch, engine, number):
    process = await launch("mcp", "--search", engine.url)
    process.stdin.write(b'{"jsonrpc": "2.0", "id": 1, "method": "ping"}\n')
    await process.stdout.readline()
    process.send_signal(number)
    async with asyncio.timeout(20):
        assert await process.wait() == 0
