"""What the round after a search must look like."""

import itertools
import re

import pytest

from tests.completion import QUESTION, complete
from tests.protocols.chat.wire import (
    ANSWER,
    FOUND,
    TEXT,
    X,
    Y,
    assert_acceptable,
    calls,
    deltas,
    either,
    entry,
    fallbacks,
    form,
    forms,
    of_role,
    offers_search,
    streamed_and_not,
    table,
)
from tests.standin import Say, error, search

pytestmark = pytest.mark.asyncio(loop_scope="module")

CALL = calls(entry(0, "a", "web_search", X))


async def echoed_turn(sidecar, model, reply, stream=True):
    model.will(reply, ANSWER)
    assert (await complete(sidecar, stream)).text == TEXT
    assert_acceptable(model.requests[1].json)
    return of_role(model.requests[1].json, "assistant")[0]


@streamed_and_not
async def test_ids_are_the_servers_or_nine_alphanumerics(sidecar, model, stream):
    message = calls(entry(0, "functions.web_search:0", "web_search", X), entry(1, "", "web_search", Y))
    kept, invented = (await echoed_turn(sidecar, model, either(message), stream))["tool_calls"]
    assert kept["id"] == "functions.web_search:0"
    assert re.fullmatch("[a-zA-Z0-9]{9}", invented["id"])


async def test_an_id_is_not_used_twice_across_rounds(sidecar, model):
    model.will(either(CALL), either(calls(entry(0, "a", "web_search", Y))), ANSWER)
    await complete(sidecar)
    assert_acceptable(model.requests[2].json)


async def test_an_id_in_the_clients_history_is_not_used_again(sidecar, model):
    earlier = [
        {"role": "assistant", "content": None, **calls(entry(None, "a", "now", "{}"))},
        {"role": "tool", "tool_call_id": "a", "name": "now", "content": "Noon."},
    ]
    model.will(either(CALL), ANSWER)
    await complete(sidecar, messages=[*QUESTION, *earlier], tools=[{"type": "function", "function": {"name": "now"}}])
    assert_acceptable(model.requests[1].json)


@streamed_and_not
@table(
    "fields",
    {
        "reasoning_content": {"reasoning_content": "Hm."},
        "empty reasoning_content": {"reasoning_content": ""},
        "reasoning": {"reasoning": "Hm."},
        "no reasoning": {},
        "both fields": {"reasoning": "Hm.", "reasoning_content": "Hm."},
        "think tags": {"content": "<think>Hm.</think>"},
    },
)
async def test_reasoning_goes_back_as_it_came(sidecar, model, fields, stream):
    model.will(either({**CALL, **fields}), ANSWER)
    await complete(sidecar, stream)
    (turn,) = of_role(model.requests[1].json, "assistant")
    assert {**turn, "tool_calls": None} == {"role": "assistant", "content": None, "tool_calls": None, **fields}


async def test_signed_thinking_goes_back_merged(sidecar, model):
    head = {"type": "reasoning.text", "index": 0}
    opaque = [{"type": "reasoning.encrypted", "index": 1, "data": data} for data in ("AA", "BB")]
    details = [{**head, "text": "Let"}, {**head, "text": " me."}, {**head, "signature": "sig"}, *opaque]
    turn = await echoed_turn(sidecar, model, deltas(*({"reasoning_details": [detail]} for detail in details), CALL))
    assert turn["reasoning_details"] == [{**head, "text": "Let me.", "signature": "sig"}, *opaque]


SIGNED = {"extra_content": {"google": {"thought_signature": "abc"}}}


@table(
    "fragments",
    {
        "on the call": [entry(0, "a", "web_search", X, **SIGNED)],
        "in a delta of its own": [entry(0, "a", "web_search", X), {"index": 0, **SIGNED}],
        "with no index": [entry(None, "a", "web_search", X), SIGNED],
    },
)
async def test_a_calls_signature_goes_back(sidecar, model, fragments):
    (call,) = (await echoed_turn(sidecar, model, deltas(*map(calls, fragments))))["tool_calls"]
    assert call["extra_content"] == SIGNED["extra_content"]


@streamed_and_not
@table(
    "status, wording",
    {
        "only one call in a turn": (500, "This model only supports single tool-calls at once!"),
        "reasoning must come back": (
            400,
            "The `reasoning_content` in the thinking mode must be passed back to the API.",
        ),
        "reasoning must not come back": (422, "extra_forbidden"),
        "thinking must be signed": (400, "Expected `thinking` or `redacted_thinking`"),
        "a message field is invalid": (400, "Request contains an invalid argument"),
        "the tool role is refused with status 200": (200, "Unexpected role 'tool'"),
    },
)
async def test_a_server_that_refuses_tool_turns_gets_the_results_as_text(sidecar, model, status, wording, stream):
    replies = {"tool": search("x", "y"), "results": error(status, {"error": {"message": wording}}), "flat": ANSWER}
    model.will(lambda body: replies[form(body)])
    assert (await complete(sidecar, stream)).text == TEXT
    flat = model.requests[-1].json
    (message,) = flat["messages"]
    assert message["content"].startswith(QUESTION[0]["content"])
    assert FOUND in message["content"]
    assert flat.keys() == {"model", "messages", "stream"}


async def test_flattening_keeps_an_image(sidecar, model):
    parts = [{"type": "image_url", "image_url": {"url": "data:,"}}, {"type": "text", "text": "What is this?"}]
    replies = {"tool": search("x"), "results": error(400, b"no"), "flat": ANSWER}
    model.will(lambda body: replies[form(body)])
    await complete(sidecar, messages=[{"role": "user", "content": parts}])
    *kept, added = model.requests[-1].json["messages"][0]["content"]
    assert kept == parts
    assert FOUND in added["text"]


async def test_results_are_small_and_repeat_the_query(sidecar, model, engine):
    engine.results = [{"title": "T", "url": f"https://example.org/{n}", "content": "word " * 2000} for n in range(20)]
    await echoed_turn(sidecar, model, search("zorblax release"))
    result = model.requests[1].json["messages"][-1]["content"]
    assert "zorblax release" in result
    assert len(result) < 3000


@streamed_and_not
@table("varies", {"new queries": True, "the same query": False})
async def test_a_model_that_searches_for_ever_answers_without_the_tool(sidecar, model, engine, varies, stream):
    numbers = itertools.count()
    model.will(lambda body: search(f"q{next(numbers) * varies}") if offers_search(body) else ANSWER)
    completion = await complete(sidecar, stream)
    assert (completion.text, completion.finish) == (TEXT, "stop")
    assert len(engine.queries) == (3 if varies else 1)
    assert len(model.requests) <= 6
    assert forms(model)[-1] == "flat"
    assert not any("tool_choice" in seen.json for seen in model.requests)
    assert fallbacks(sidecar) == {"round_limit": 1}


@streamed_and_not
async def test_a_model_that_calls_even_without_tools_is_stopped(sidecar, model, stream):
    model.will(search("x"))
    completion = await complete(sidecar, stream)
    assert completion.calls == []
    assert len(model.requests) <= 8


@streamed_and_not
async def test_each_round_begins_with_the_one_before(sidecar, model, stream):
    """A server's prefix cache depends on it."""
    model.will(search("x"), search("y"), Say(TEXT))
    await complete(sidecar, stream)
    for before, after in itertools.pairwise(seen.json for seen in model.requests):
        assert after["tools"] == before["tools"]
        assert after["messages"][: len(before["messages"])] == before["messages"]
