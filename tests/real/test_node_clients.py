"""openai-node and the Vercel AI SDK, against a scripted model. Their side of each case is in node/."""

import asyncio
import json
import subprocess

import pytest

from tests.standin import Say, search

ANSWER = "Zorblax 7.3 is out."


@pytest.fixture(params=["openai-node", "ai-sdk"])
def run_case(request, node_project, sidecar_before, model):
    command = ["node", node_project / f"{request.param}.js", f"{sidecar_before(model.url)}/v1"]

    async def run(case):
        return json.loads(await asyncio.to_thread(subprocess.check_output, [*command, case], timeout=60))

    return run


async def test_a_stream_is_one_answer_with_a_marker(model, run_case, source):
    model.will(search("zorblax", tokens=(10, 5)), Say(ANSWER, tokens=(30, 7)))
    assert await run_case("streamed") == {
        "text": f"{ANSWER} ([1: 127.0.0.1]({source}))",
        "reasoning": "🔎 web_search: zorblax\n",
        "finish": "stop",
        "tokens": 52,
    }
    assert source in model.requests[1].json["messages"][-1]["content"]


@pytest.mark.parametrize("same_turn", [False, True], ids=["after a search", "beside a search"])
async def test_the_clients_own_tool_runs(model, run_case, same_turn):
    calls = [("web_search", {"query": "zorblax"}), ("install", {"version": "7.3"})]
    turns = [Say(calls=calls)] if same_turn else [Say(calls=[call]) for call in calls]
    model.will(*turns, Say("Installed."))
    assert await run_case("ownTools") == {"text": "Installed.", "installed": ["7.3"]}


async def test_structured_output_holds_only_the_json(model, run_case):
    model.will(search("zorblax", text="Let me look."), Say('{"version": "7.3"}'))
    assert await run_case("structured") == {"version": "7.3"}
    assert model.requests[-1].json["response_format"]["type"] == "json_schema"


async def test_replayed_markers_do_not_reach_the_model(model, run_case):
    model.will(search("zorblax"), Say(ANSWER), Say("You are welcome."))
    result = await run_case("secondTurn")
    assert result["text"] == "You are welcome."
    assert "🔎" in str(result["history"])
    history = str(model.requests[-1].json["messages"])
    assert ANSWER in history
    assert "🔎" not in history
