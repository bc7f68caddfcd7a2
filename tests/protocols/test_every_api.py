"""What holds alike on Responses, Messages and Ollama's own API."""

import asyncio
import json
from pathlib import Path

import pytest

from sidecar.services import SERVICES
from tests.protocols.clients import QUESTION, Failed, Messages, Ollama, Responses, user
from tests.protocols.common import (
    ANSWER,
    FOUND,
    WEATHER,
    engine_down,
    interrupted,
    our_tools,
    streamed,
    tool_names,
    whole,
)
from tests.standin import CUT, Raw, Say, error, search


async def test_an_answer_that_needs_no_search(client, model, engine):
    answer = await client.ask()
    assert (answer.text, answer.tokens, engine.queries) == ("Hello.", (10, 5), [])
    assert [tool_names(seen) for seen in model.requests] == [our_tools(client)]
    assert client.headers["x-sidecar-boons"] == "web_search"


async def test_searches_and_reasoning_over_several_rounds_make_one_answer(client, model, engine):
    model.will(search("a", "b", reasoning="I must look."), search("c"), Say(ANSWER, reasoning="Now I know."))
    answer = await client.ask()
    assert (answer.text, answer.calls, answer.tokens, answer.cut_short) == (ANSWER, [], (30, 15), False)
    assert sorted(engine.queries) == ["a", "b", "c"]
    assert FOUND in model.requests[1].raw
    assert model.requests[2].raw.count(b"I must look.") == 1
    if client.hosted or client.stream:
        assert (answer.queries, answer.reasoning) == (["a", "b", "c"], "I must look.Now I know.")
    else:
        assert answer.reasoning == "Now I know."
    assert answer.cited == (["https://example.org/z"] if client.hosted else [])


@whole
async def test_the_users_limit_and_the_metrics_apply(connect, model, engine):
    client = await connect(users={"identify_by": "header", "rate_limit": "1/hour"})
    model.will(search("a"), search("b"), Say(ANSWER))
    assert ((await client.ask()).text, engine.queries) == (ANSWER, ["a"])
    assert b"rate limit exceeded" in model.requests[-1].raw
    assert (b"too_many_requests" in client.body) == isinstance(client, Messages)
    sample = client.sidecar.app[SERVICES].metrics.registry.get_sample_value
    assert (
        sample("sidecar_requests_total", {"api": client.name, "model": "m", "searched": "true", "outcome": "ok"}) == 1
    )
    assert sample("sidecar_citations_total", {"verdict": "found"}) == 1


async def test_a_failed_search_is_a_sentence_to_the_model(client, model, engine):
    engine.handler = engine_down
    model.will(search("a"), Say(ANSWER))
    answer = await client.ask()
    assert (answer.text, answer.cited) == (ANSWER, [])
    assert b"answer from what you know" in model.requests[1].raw


async def test_a_model_that_never_stops_searching_is_made_to_answer(connect, model, engine):
    client = await connect(web_search={"max_searches_per_request": 2})
    model.will(lambda body: search(f"q{len(model.requests)}") if body.get("tools") else Say(ANSWER))
    answer = await client.ask()
    assert (answer.text, answer.cut_short, engine.queries) == (ANSWER, False, ["q1", "q2"])
    assert FOUND in model.requests[-1].raw


async def test_a_call_left_as_text_is_run_and_not_shown(client, model, engine):
    model.will(Say('<tool_call>{"name": "web_search", "arguments": {"query": "a"}}</tool_call>'), Say(ANSWER))
    assert ((await client.ask()).text, engine.queries) == (ANSWER, ["a"])


@pytest.mark.parametrize("mixed", [True, False], ids=["in one round", "in the next round"])
async def test_results_last_past_a_call_of_the_clients_tool(client, model, engine, mixed):
    ours = ("web_search", {"query": "a"})
    first = Say("Let me look.", [ours, WEATHER] if mixed else [ours])
    model.will(first, *([] if mixed else [Say(calls=[WEATHER])]), Say(ANSWER))
    answer = await client.ask(own_tool=True)
    [(call_id, *call)] = answer.calls
    assert tuple(call) == WEATHER

    later = await client.ask([user(QUESTION), *answer.items, client.result(call_id, "Rain.")], own_tool=True)
    assert (later.text, engine.queries) == (ANSWER, ["a"])
    sent = model.requests[-1].raw
    assert [sent.count(text) for text in (b"Let me look.", FOUND, b"Rain.")] == [1, 1, 1]
    assert sent.index(FOUND) < sent.index(b"Rain.")
    assert later.cited == (["https://example.org/z"] if client.hosted else [])


async def test_a_model_that_refuses_tools_still_answers(client, model):
    model.will(lambda body: error(400, {"error": "m does not support tools"}) if body.get("tools") else Say(ANSWER))
    assert [(await client.ask()).text for _ in range(2)] == [ANSWER, ANSWER]
    assert [tool_names(seen) for seen in model.requests] == [our_tools(client), [], []]


async def test_a_server_that_refuses_tool_results_gets_them_as_text_on_later_turns_too(client, model):
    def strict(body):
        if any(mark in json.dumps(body) for mark in ('"tool_result"', '"function_call_output"', '"role": "tool"')):
            return error(400, {"error": "Conversation roles must alternate"})
        return Say(ANSWER)

    model.will(search("a"), strict)
    answer = await client.ask()
    assert answer.text == ANSWER
    assert FOUND in model.requests[-1].raw
    assert (await client.ask([user(QUESTION), *answer.items, user("Sure?")])).text == ANSWER
    assert FOUND in model.requests[-1].raw


async def test_an_empty_answer_after_a_search_is_asked_again(client, model):
    model.will(search("a"), Say(reasoning="Hm."), Say(ANSWER))
    assert (await client.ask()).text == ANSWER


async def test_the_servers_own_refusal_reaches_the_client_and_nothing_is_searched(client, model, engine):
    model.key = "another"
    with pytest.raises(Failed, match="Wrong key") as failure:
        await client.ask(**({"tool_choice": client.force} if client.hosted else {}))
    assert (failure.value.status, engine.queries) == (401, [])


async def test_a_server_that_goes_down_after_the_search_is_an_error(client, model):
    model.will(search("a"), error(503, {"error": "Loading"}))
    with pytest.raises(Failed, match="Loading") as failure:
        await client.ask()
    assert failure.value.status == (None if client.stream else 503)


@streamed
async def test_a_stream_that_dies_is_an_error_and_is_not_repeated(client, model):
    model.will(search("a"), interrupted(Say(ANSWER), client, b"lax ", 0.01, CUT))
    with pytest.raises(Failed, match="ended before it was complete"):
        await client.ask()
    assert len(model.requests) == 2


async def test_the_token_limit_covers_all_rounds(client, model):
    model.will(search("a", tokens=(10, 30)), Say("Zorblax is", tokens=(10, 20), cut_short=True))
    answer = await client.ask(limit=50)
    assert (answer.text, answer.tokens, answer.cut_short) == ("Zorblax is", (20, 50), True)
    assert client.limited(20).items() <= model.requests[1].json.items()

    model.will(search("a", tokens=(10, 50)))
    assert (await client.ask(limit=50)).cut_short
    assert len(model.requests) == 3


@streamed
async def test_a_slow_search_is_bridged_by_keep_alives(client, model, engine, monkeypatch):
    monkeypatch.setattr("sidecar.server.stream.KEEP_ALIVE_S", 0.01)
    engine.handler = lambda request: asyncio.sleep(0.1)
    model.will(search("a"), Say(ANSWER))
    assert (await client.ask()).text == ANSWER
    beats = {Responses: b"event: keepalive", Messages: b"event: ping", Ollama: b'"content":""},"done":false'}
    assert beats[type(client)] in client.body


@streamed
async def test_the_search_and_the_tokens_show_as_they_happen(client, model, engine):
    searching, speaking = asyncio.Event(), asyncio.Event()

    async def wait(request):
        await searching.wait()

    engine.handler = wait
    model.will(search("tides"), interrupted(Say(ANSWER), client, b"lax ", speaking))
    response = await client.sidecar.post(client.path, json=client.request(stream=True))
    for awaited, gate in ((b"tides", searching), (b"lax ", speaking)):
        await asyncio.wait_for(response.content.readuntil(awaited), 10)
        gate.set()
    assert b"7.3 " in await response.read()


@streamed
@pytest.mark.parametrize(
    ("server", "dialect"),
    [
        ("llama.cpp", Responses),
        ("llama.cpp", Messages),
        ("ollama", Responses),
        ("ollama", Messages),
        ("ollama", Ollama),
        ("vllm", Responses),
        ("vllm", Messages),
    ],
)
async def test_the_streams_of_real_servers(client, model, engine, server):
    engine.results[0]["url"] = "https://example.org/zorblax"
    folder = Path(__file__).parent / "captures"
    captures = [(folder / f"{server}-{client.name}-{part}.txt").read_bytes() for part in ("call", "answer")]
    model.will(*(Raw([capture]) for capture in captures))
    answer = await client.ask()
    assert answer.queries == engine.queries
    assert "Zorblax" in answer.queries[0]
    assert "7.3" in answer.text
    assert answer.tokens[1] > 60
    assert answer.cited == [url for url in [engine.results[0]["url"]] if client.hosted and url in answer.text]
