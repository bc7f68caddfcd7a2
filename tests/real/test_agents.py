"""Claude Code, opencode and the Agents SDK, against a scripted model."""

import asyncio
import json
import subprocess
import sys

import pytest

from tests.real import parts, servers
from tests.real.scripted import eager, offers_search, prompt_of, requests_with, with_mcp_tools
from tests.real.web import FACT, QUERY, QUESTION, READABLE, RELEASES, links_in, number_of
from tests.standin import Say

KEY = "sk-only-for-these-tests"
CLAUDE_CODE_SWITCHES = [
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC",
    "CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL",
    "DISABLE_AUTOUPDATER",
    "DISABLE_ERROR_REPORTING",
    "DISABLE_TELEMETRY",
]
OPENCODE_SWITCHES = [
    f"OPENCODE_DISABLE_{name}" for name in ("MODELS_FETCH", "AUTOUPDATE", "DEFAULT_PLUGINS", "LSP_DOWNLOAD", "SHARE")
]


@pytest.fixture
def url(sidecar):
    return str(sidecar.make_url(""))


@pytest.fixture
def run(tmp_path):
    """Runs a command in an empty home, and gives its output."""

    async def run(*command, **environment):
        options = {"env": servers.isolated(tmp_path) | environment, "cwd": tmp_path, "input": "", "timeout": 180}
        result = await asyncio.to_thread(subprocess.run, command, capture_output=True, text=True, **options)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    return run


def answer(prompt):
    if RELEASES.snippet in prompt:
        return Say(f"It is {FACT} [{number_of(RELEASES, prompt)}].")
    return Say("I do not know.")


async def test_claude_code_shows_one_search_although_its_model_skips_the_tool(
    node_project, run, url, model, engine, source
):
    def reply(body):
        """WebSearch is Claude Code's own tool. It sends a second request, in which this model calls nothing."""
        prompt = prompt_of(body)
        if not any(tool["name"] == "WebSearch" for tool in body.get("tools", [])):
            return answer(prompt)
        return Say("Done.") if '"tool_result"' in prompt else Say(calls=[("WebSearch", {"query": QUERY})])

    model.will(reply)
    command = [node_project / "node_modules/.bin/claude", "-p", QUESTION, "--model", "m"]
    command += ["--allowedTools", "WebSearch", "--output-format", "stream-json", "--verbose"]
    environment = {"ANTHROPIC_BASE_URL": url, "ANTHROPIC_AUTH_TOKEN": "none", "ENABLE_TOOL_SEARCH": "false"}
    output = await run(*command, **environment, **dict.fromkeys(CLAUDE_CODE_SWITCHES, "1"))

    events = [json.loads(line) for line in output.splitlines()]
    (result,) = [event["tool_use_result"] for event in events if "tool_use_result" in event]
    assert (events[-1]["result"], result["query"]) == ("Done.", QUERY)
    assert (result["searchCount"], engine.queries) == (1, [QUERY])
    (returned,) = requests_with('"tool_result"', model)[-1:]
    assert FACT in prompt_of(returned)
    assert source in prompt_of(returned)


def opencode_environment(url, **sections):
    provider = {"npm": "@ai-sdk/openai-compatible", "models": {"m": {}}}
    provider["options"] = {"baseURL": f"{url}/v1", "apiKey": KEY}
    config = {"provider": {"sidecar": provider}, "enabled_providers": ["sidecar"], "model": "sidecar/m", **sections}
    return dict.fromkeys(OPENCODE_SWITCHES, "1") | {"OPENCODE_CONFIG_CONTENT": json.dumps(config)}


async def test_opencode_shows_links_and_its_title_job_is_relayed(node_project, run, url, model, engine, source):
    model.will(eager(answer))
    output = await run(node_project / "node_modules/.bin/opencode", "run", QUESTION, **opencode_environment(url))

    assert f"It is {FACT}" in output
    assert [offers_search(job) for job in requests_with("You are a title generator", model)] == [False]
    assert engine.queries == [QUERY]
    assert links_in(output) == [("1", source)]


async def test_the_agents_sdk_has_the_results_in_a_follow_up(run, url, model, engine, source):
    follow_up = "According to source 1, what is its codename?"
    model.will(lambda body: answer(prompt_of(body)) if follow_up in prompt_of(body) else eager(answer)(body))
    output = await run(parts.agents_sdk(), parts.HERE / "agent.py", f"{url}/v1", QUESTION, follow_up)

    assert engine.queries == [QUERY]
    (request,) = requests_with(follow_up, model)
    assert RELEASES.snippet in prompt_of(request)
    assert RELEASES.more in prompt_of(request)
    assert [links_in(text) for text in json.loads(output)] == [[("1", source)]] * 2


@pytest.fixture
async def mcp_url(start, model, source):
    """Of a sidecar that serves MCP, and is the proxy for a model that uses those tools."""
    model.key = KEY
    model.will(with_mcp_tools(source))
    return str((await start(mcp=True)).make_url(""))


@pytest.mark.parametrize("transport", ["http", "stdio"])
async def test_claude_code_searches_and_reads_over_mcp(node_project, run, mcp_url, model, engine, tmp_path, transport):
    claude = node_project / "node_modules/.bin/claude"
    environment = {"ANTHROPIC_BASE_URL": mcp_url, "ANTHROPIC_AUTH_TOKEN": KEY, "ENABLE_TOOL_SEARCH": "false"}
    environment |= dict.fromkeys(CLAUDE_CODE_SWITCHES, "1")
    environment["CLAUDE_CODE_MCP_STARTUP_WAIT_MS"] = "60000"  # else it asks the model after two seconds
    config = tmp_path / "sidecar.yaml"
    config.write_text(json.dumps(READABLE))
    server = {
        "http": ["--transport", "http", "sidecar", f"{mcp_url}/_sidecar/mcp", "-H", f"Authorization: Bearer {KEY}"],
        "stdio": ["sidecar", "--", sys.executable, "-m", "sidecar", "mcp", "--search", engine.url, "--config", config],
    }
    await run(claude, "mcp", "add", *server[transport], **environment)
    options = ["--model", "m", "--max-turns", "5", "--allowedTools", "mcp__sidecar"]
    output = await run(claude, "-p", QUESTION, *options, **environment)

    assert (output.strip(), engine.queries) == (f"It is {FACT}.", [QUERY])
    assert not any(offers_search(seen.json) for seen in model.requests)


async def test_opencode_searches_and_reads_over_mcp(node_project, run, mcp_url, model, engine):
    server = {"type": "remote", "url": f"{mcp_url}/_sidecar/mcp", "headers": {"Authorization": "Bearer {env:KEY}"}}
    environment = opencode_environment(mcp_url, mcp={"sidecar": server})
    output = await run(node_project / "node_modules/.bin/opencode", "run", QUESTION, KEY=KEY, **environment)

    assert f"It is {FACT}." in output
    assert engine.queries == [QUERY]
    assert not any(offers_search(seen.json) for seen in model.requests)
