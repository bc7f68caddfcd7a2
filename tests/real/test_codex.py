"""The Codex CLI's built-in search, against a scripted model."""

import asyncio
import json
import subprocess

import pytest

from tests.real.servers import isolated
from tests.real.web import QUESTION
from tests.standin import Say, search

ANSWER = "Zorblax 7.3 is out."
CONFIG = """
model = "m"
model_provider = "sidecar"
web_search = "{mode}"
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false
otel = {{ exporter = "none", trace_exporter = "none", metrics_exporter = "none" }}

[features]
apps = false
plugins = false
remote_plugin = false
daemon_auto_start = false
daemon_updates = false
in_app_updates = false

[model_providers.sidecar]
name = "sidecar"
base_url = "{url}/v1"
wire_api = "responses"
"""


@pytest.fixture(params=["cached", "live"])
def codex(request, node_project, sidecar_before, model, tmp_path_factory):
    """Runs `codex exec` in each search mode, with an empty home. Gives the items that it completed."""
    home = tmp_path_factory.mktemp("codex")
    (home / "config.toml").write_text(CONFIG.format(mode=request.param, url=sidecar_before(model.url)))
    environment = isolated(home) | {"CODEX_HOME": home}
    program = node_project / "node_modules/.bin/codex"

    async def run(*arguments):
        command = [program, "exec", "--strict-config", "--skip-git-repo-check", "--json", *arguments]
        options = {"env": environment, "cwd": home, "input": "", "capture_output": True, "text": True}
        result = await asyncio.to_thread(subprocess.run, command, timeout=60, **options)
        assert result.returncode == 0, result.stdout + result.stderr
        events = [json.loads(line) for line in result.stdout.splitlines()]
        assert events[-1]["type"] == "turn.completed"
        return {event["item"]["type"]: event["item"] for event in events if event["type"] == "item.completed"}

    return run


async def test_codex_shows_the_search_and_resumes_after_it(model, codex, source):
    model.will(search("zorblax"), Say(ANSWER), Say("You are welcome."))

    items = await codex(QUESTION)
    assert items["web_search"]["query"] == "zorblax"
    assert items["agent_message"]["text"] == f"{ANSWER} ([1: 127.0.0.1]({source}))"
    assert source in model.requests[1].json["input"][-1]["output"]

    items = await codex("resume", "--last", "Thank you.")
    assert items["agent_message"]["text"] == "You are welcome."
    replayed = model.requests[2].json["input"]
    assert ANSWER in str(replayed)
    assert "web_search_call" not in {item.get("type") for item in replayed}
