"""Replies recorded from llama.cpp and Ollama, each running SmolLM2, replayed byte for byte."""

import json
from pathlib import Path

import pytest

from tests.completion import complete
from tests.standin import Raw, error, search
from tests.upstream.wire import ANSWER, TEXT, WITH_USAGE, assert_acceptable, forms

pytestmark = pytest.mark.asyncio(loop_scope="module")

each_server = pytest.mark.parametrize("server", ["llama.cpp", "ollama"])
QUERY = "latest version of Zorblax"


def recorded(name, status=200):
    data = (Path(__file__).parent / "captures" / name).read_bytes()
    frames = [line + b"\n\n" for line in data.splitlines() if line]
    return Raw(frames) if name.endswith(".sse") else error(status, data)


@each_server
@pytest.mark.parametrize(
    "name, queries", [("tool-call", [QUERY]), ("parallel-calls", ["weather in Oslo", "weather in Lima"])]
)
async def test_a_streamed_search_and_its_answer(sidecar, model, engine, server, name, queries):
    answer = recorded(f"{server}-answer.sse")
    *events, last = [json.loads(frame.removeprefix(b"data: ")) for frame in answer.chunks[:-1]]
    model.will(recorded(f"{server}-{name}.sse"), answer)
    completion = await complete(sidecar, **WITH_USAGE)
    assert completion.markers == [f"🔎 web_search: {query}" for query in queries]
    assert sorted(engine.queries) == sorted(queries)
    assert completion.text == "".join(event["choices"][0]["delta"].get("content") or "" for event in events)
    assert (completion.finish, completion.usage) == ("stop", last["usage"])
    assert_acceptable(model.requests[1].json)


@pytest.mark.parametrize("name", ["llama.cpp-tool-call", "ollama-tool-call", "llama.cpp-call-as-text"])
async def test_a_search_in_a_body(sidecar, model, engine, name):
    model.will(recorded(f"{name}.json"), ANSWER)
    completion = await complete(sidecar, stream=False)
    assert (completion.text, engine.queries, completion.usage["completion_tokens"]) == (TEXT, [QUERY], 37 + 5)
    assert_acceptable(model.requests[1].json)


@each_server
async def test_a_call_cut_off_by_the_limit(sidecar, model, engine, server):
    model.will(recorded(f"{server}-truncated-call.sse"), ANSWER)
    assert (await complete(sidecar, max_tokens=22)).text == TEXT
    assert (forms(model), engine.queries) == (["tool", "plain"], [])


async def test_a_full_context(sidecar, model):
    model.will(search("x"), recorded("llama.cpp-context-overflow.json", 400), ANSWER)
    assert (await complete(sidecar)).text == TEXT
