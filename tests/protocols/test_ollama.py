import json

import pytest

from tests.protocols.clients import QUESTION, Failed, Ollama, user
from tests.protocols.common import ANSWER, interrupted, streamed, whole
from tests.standin import Say, search


@pytest.fixture
def dialect():
    return Ollama


@streamed
async def test_a_request_that_does_not_say_is_streamed_with_markers_on_thinking(client, model):
    model.will(search("a"), Say(ANSWER))
    response = await client.sidecar.post(client.path, json=client.request())
    lines = [json.loads(line) async for line in response.content]
    assert response.content_type == "application/x-ndjson"
    assert lines[0]["message"] == {"role": "assistant", "content": "", "thinking": "🔎 web_search: a\n"}
    assert lines[-1]["total_duration"] == 2000
    *_, call, result = model.requests[1].json["messages"]
    assert call["tool_calls"][0]["function"] == {"name": "web_search", "arguments": {"query": "a"}}
    assert (result["role"], result["tool_name"]) == ("tool", "web_search")


@streamed
async def test_replayed_markers_never_reach_the_model(client, model):
    model.will(search("a", reasoning="Hm."), Say(ANSWER))
    answer = await client.ask()
    await client.ask([user(QUESTION), *answer.items, user("Sure?")])
    assert model.requests[-1].json["messages"][-2]["thinking"].strip() == "Hm."


@whole
async def test_what_search_would_spoil_is_relayed_untouched(client, model):
    own_search = {"type": "function", "function": {"name": "web_search"}}
    prefill = [user(QUESTION), {"role": "assistant", "content": "It is"}]
    for change in (
        {"messages": []},
        {"messages": prefill},
        {"format": "json"},
        {"logprobs": True},
        {"tools": [own_search]},
    ):
        sent = json.dumps(client.request() | change, indent=3).encode()
        response = await client.sidecar.post(client.path, data=sent)
        await response.read()
        assert (model.requests[-1].raw, response.headers.get("x-sidecar-boons")) == (sent, None)


async def test_a_model_that_searches_on_request_does_so_under_its_online_name(connect, model, engine):
    client = await connect(models={"m": {"web_search": "on_request"}})
    await client.ask()
    assert not model.requests[0].json.get("tools")
    model.will(search("a"), Say(ANSWER))
    assert (await client.ask(model="m:online")).text == ANSWER
    assert (engine.queries, model.requests[-1].json["model"]) == (["a"], "m")


@streamed
async def test_an_error_line_keeps_its_words(client, model):
    model.will(interrupted(Say(ANSWER), client, b"lax ", b'{"error":"Out of memory"}\n'))
    with pytest.raises(Failed, match=r"^Out of memory$"):
        await client.ask()
