"""Replies recorded from llama.cpp and Ollama, each running SmolLM2, and from vLLM's front end."""

import json
from pathlib import Path

import pytest

from tests.completion import complete
from tests.protocols.chat.wire import ANSWER, TEXT, WITH_USAGE, assert_acceptable, forms
from tests.standin import Raw, error, search

pytestmark = pytest.mark.asyncio(loop_scope="module")

QUERY = "latest version of Zorblax"


def recorded(name, status=200):
    data = (Path(__file__).parent / "captures" / name).read_bytes()
    frames = [line + b"\n\n" for line in data.splitlines() if line]
    return Raw(frames) if name.endswith(".sse") else error(status, data)


def events_in(stream):
    return [json.loads(frame.removeprefix(b"data: ")) for frame in stream.chunks[:-1]]


@pytest.mark.parametrize("server", ["llama.cpp", "ollama", "vllm"])
@pytest.mark.parametrize(
    "name, queries", [("tool-call", [QUERY]), ("parallel-calls", ["weather in Oslo", "weather in Lima"])]
)
async def test_a_streamed_search_and_its_answer(sidecar, model, engine, server, name, queries):
    call, answer = recorded(f"{server}-{name}.sse"), recorded(f"{server}-answer.sse")
    *events, last = events_in(answer)
    hidden = events_in(call)[-1].get("usage", {})
    model.will(call, answer)
    completion = await complete(sidecar, **WITH_USAGE)
    assert completion.markers == [f"🔎 web_search: {query}" for query in queries]
    assert sorted(engine.queries) == sorted(queries)
    written = "".join(event["choices"][0]["delta"].get("content") or "" for event in events)
    added_link = " ([1: example.org](https://example.org/z))" if server == "vllm" else ""  # the others name the URL
    assert completion.text == written + added_link
    assert completion.finish == "stop"
    for count in "prompt_tokens", "completion_tokens", "total_tokens":
        assert completion.usage[count] == hidden.get(count, 0) + last["usage"][count]
    assert_acceptable(model.requests[1].json)


@pytest.mark.parametrize(
    "name, tokens",
    [("llama.cpp-tool-call", 37), ("ollama-tool-call", 37), ("llama.cpp-call-as-text", 37), ("vllm-tool-call", 47)],
)
async def test_a_search_in_a_body(sidecar, model, engine, name, tokens):
    model.will(recorded(f"{name}.json"), ANSWER)
    completion = await complete(sidecar, stream=False)
    assert (completion.text, engine.queries, completion.usage["completion_tokens"]) == (TEXT, [QUERY], tokens + 5)
    assert_acceptable(model.requests[1].json)


@pytest.mark.parametrize("server", ["llama.cpp", "ollama"])
async def test_a_call_cut_off_by_the_limit(sidecar, model, engine, server):
    model.will(recorded(f"{server}-truncated-call.sse"), ANSWER)
    assert (await complete(sidecar, max_tokens=22)).text == TEXT
    assert (forms(model), engine.queries) == (["tool", "plain"], [])


async def test_a_call_that_spends_the_clients_whole_limit(sidecar, model, engine):
    model.will(recorded("vllm-truncated-call.sse"), ANSWER)
    completion = await complete(sidecar, max_tokens=29)
    assert (completion.finish, completion.reasoning, engine.queries) == ("length", "I need to search.", [])


async def test_a_server_that_refuses_tools(sidecar, model):
    model.will(recorded("vllm-tools-refused.json", 400), ANSWER)
    assert (await complete(sidecar)).text == TEXT
    assert "tools" not in model.requests[1].json


@pytest.mark.parametrize("server", ["llama.cpp", "vllm"])
async def test_a_full_context(sidecar, model, server):
    model.will(search("x"), recorded(f"{server}-context-overflow.json", 400), ANSWER)
    assert (await complete(sidecar)).text == TEXT
