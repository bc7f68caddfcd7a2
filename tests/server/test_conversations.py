"""Results last over a call of the client's, for that caller and that conversation only."""

import pytest

from sidecar.engine.history import cache as memory
from tests.completion import QUESTION, complete
from tests.server.support import WEATHER, told, user
from tests.standin import Say, search

ANN = {"Authorization": "Bearer ann", "x-sidecar-conversation": "1"}
LOOK_OUTSIDE = ("weather", {"city": "Oslo"})
MIXED = [Say(calls=[("web_search", {"query": "zorblax"}), LOOK_OUTSIDE])]
IN_TURN = [search("zorblax"), Say(calls=[LOOK_OUTSIDE])]


async def hand_over(sidecar, model, script=IN_TURN, stream=True, messages=QUESTION):
    """Gives the history of the client's next request."""
    model.will(*script)
    calls = (await complete(sidecar, stream, ANN, tools=[WEATHER], messages=messages)).calls
    model.will(Say("See https://example.org/z"))
    result = {"role": "tool", "tool_call_id": calls[0]["id"], "content": "Sunny"}
    return [*messages, {"role": "assistant", "content": None, "tool_calls": calls}, result]


async def has_results(sidecar, upstream, history, headers=ANN, **body):
    await complete(sidecar, headers=headers, tools=[WEATHER], messages=history, **body)
    return b"Zorblax 7.3" in upstream.requests[-1].raw


@pytest.mark.parametrize("script", [MIXED, IN_TURN], ids=["mixed", "in turn"])
async def test_results_come_back_in_their_place_and_can_be_cited(sidecar, model, engine, stream, script):
    history = await hand_over(sidecar, model, script, stream)
    completion = await complete(sidecar, stream, ANN, tools=[WEATHER], messages=history)
    question, searched, found, *theirs = model.requests[-1].json["messages"]
    assert [question, *theirs] == history
    assert searched["tool_calls"][0]["id"] == found["tool_call_id"]
    assert "Zorblax 7.3" in found["content"]
    assert [citation["url"] for citation in completion.annotations] == ["https://example.org/z"]
    assert engine.queries == ["zorblax"]


async def test_they_last_over_further_calls_and_numbers_run_on(sidecar, model, engine):
    history = await hand_over(sidecar, model)
    engine.results = [{"title": "Later", "url": "https://example.org/later", "content": "More."}]
    history = await hand_over(sidecar, model, messages=history)
    await complete(sidecar, headers=ANN, tools=[WEATHER], messages=history)
    first, _, second, _ = told(model.requests[-1])
    assert "[1] Zorblax" in first
    assert "[3] Later" in second


async def test_no_other_caller_or_conversation_gets_them(sidecar, model):
    history = await hand_over(sidecar, model)
    for headers in (
        {},
        {**ANN, "Authorization": "Bearer bob"},
        {**ANN, "x-api-key": "bob"},
        {**ANN, "api-key": "bob"},
        {**ANN, "x-sidecar-user": "bob"},
        {**ANN, "x-sidecar-conversation": "2"},
    ):
        assert not await has_results(sidecar, model, history, headers), headers
    assert not await has_results(sidecar, model, [user("Another question"), *history[1:]])
    assert not await has_results(sidecar, model, [{"role": "system", "content": "Another prompt"}, *history])
    assert await has_results(sidecar, model, history)


async def test_the_memory_expires_and_a_request_works_without_it(sidecar, model, clock):
    history = await hand_over(sidecar, model)
    clock.advance(memory.EXPIRY_S + 1)
    assert not await has_results(sidecar, model, history)
    assert model.requests[-1].json["messages"] == history


async def test_the_memory_is_bounded_and_a_request_works_without_it(start, model, monkeypatch):
    monkeypatch.setattr(memory, "MAX_CHARS", 2000)
    sidecar = await start()
    oldest = await hand_over(sidecar, model)
    await hand_over(sidecar, model, messages=[user("Another question")])
    assert not await has_results(sidecar, model, oldest)
    assert model.requests[-1].json["messages"] == oldest
