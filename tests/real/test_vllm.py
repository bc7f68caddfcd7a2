"""vLLM's real front end, with a scripted engine: what the client gets, and the prompt that vLLM renders."""

import json
import re
from itertools import pairwise

import aiohttp
import pytest

from tests.completion import complete
from tests.protocols.clients import Answer, Messages, Responses, user
from tests.real.vllm_server import call, researcher
from tests.real.web import FACT, MARATHON, QUERY, QUESTION, RELEASES, links_in

THOUGHT = "Let me think."
HISTORY = [user(QUESTION)]
WITH_USAGE = {"stream_options": {"include_usage": True}}

streamed_and_not = pytest.mark.parametrize("stream", [True, False], ids=["streamed", "whole"])


class Chat:
    name = "chat"

    def __init__(self, sidecar, stream):
        self.sidecar, self.stream = sidecar, stream

    async def ask(self, history):
        reply = await complete(self.sidecar, self.stream, messages=history, **(WITH_USAGE if self.stream else {}))
        assert reply.error is None
        tokens = reply.usage["prompt_tokens"], reply.usage["completion_tokens"]
        cited = [citation["url"] for citation in reply.annotations]
        return Answer({}, [], reply.text, reply.reasoning, cited=cited, tokens=tokens)


each_api = pytest.mark.parametrize("api", [Chat, Responses, Messages], ids=lambda api: api.name)


@pytest.fixture
def before(start, vllm):
    """Starts a sidecar before the vLLM with these flags."""
    return lambda variant: start(upstream=vllm.urls[variant])


def thinker(generation):
    return f"<think>{THOUGHT}</think>{researcher(generation)}"


def assert_turns_alternate(prompt):
    roles = re.findall(r"<\|im_start\|>(\w+)", prompt)
    assert all(first != second or first in ("system", "tool") for first, second in pairwise(roles)), prompt


def assert_in_order(prompt, *texts):
    assert re.search(".*".join(map(re.escape, texts)), prompt, re.DOTALL), prompt


@each_api
@streamed_and_not
@pytest.mark.parametrize("variant", ["tools", "tools, thinking", "no tools", "no tools, thinking"])
async def test_a_search_and_its_cited_answer(before, vllm, engine, source, variant, api, stream):
    thinks = "thinking" in variant
    vllm.will(thinker if thinks else researcher)
    answer = await api(await before(variant), stream).ask(HISTORY)

    assert engine.queries == [QUERY]
    first, second = vllm.generations
    assert "web_search" in first.prompt
    assert_in_order(second.prompt, QUESTION, QUERY, source, RELEASES.snippet)
    assert_turns_alternate(second.prompt)
    assert second.prompt.startswith(first.prompt), "the server's prompt cache is lost"
    assert answer.tokens[0] == first.prompt_tokens + second.prompt_tokens
    assert (THOUGHT in answer.reasoning) == thinks
    assert answer.text.startswith(f"It is {FACT} ")
    assert answer.cited == [source]
    assert links_in(answer.text) == [("1", source)]
    assert RELEASES.more in second.prompt


@each_api
@pytest.mark.parametrize("variant", ["tools", "no tools"])
async def test_small_talk_costs_one_round(before, vllm, engine, variant, api):
    vllm.will("Hello there.")
    answer = await api(await before(variant), stream=True).ask([user("Hello!")])
    assert (answer.text, len(vllm.generations), engine.queries) == ("Hello there.", 1, [])


async def test_a_template_that_drops_tools_is_found_out_from_usage(before, vllm, engine):
    sidecar = await before("template without tools")
    for _ in range(3):
        vllm.will(researcher)
        completion = await complete(sidecar, messages=HISTORY)
    assert FACT in completion.text
    assert all(QUESTION in generation.prompt for generation in vllm.generations)


@streamed_and_not
async def test_a_json_schema_does_not_prevent_a_requested_search(before, vllm, engine, stream):
    def obey_the_grammar(generation):
        if RELEASES.snippet in generation.prompt:
            return json.dumps({"version": FACT})
        may_call = not generation.grammar or "<tool_call>" in generation.grammar
        return researcher(generation) if may_call else '{"version": "unknown"}'

    vllm.will(obey_the_grammar)
    schema = {"name": "release", "schema": {"type": "object", "properties": {"version": {"type": "string"}}}}
    request = {"response_format": {"type": "json_schema", "json_schema": schema}, "web_search_options": {}}
    completion = await complete(await before("tools"), stream, messages=HISTORY, **request)
    assert (json.loads(completion.text), len(engine.queries)) == ({"version": FACT}, 1)
    assert "version" in vllm.generations[-1].grammar


@pytest.mark.parametrize("constraint", [{"choice": ["yes", "no"]}, {"regex": "yes|no"}], ids=["choice", "regex"])
async def test_a_classifiers_prompt_is_unchanged(before, vllm, constraint):
    vllm.will("yes")
    request = {"model": "m", "messages": [user("Is this spam?")], "structured_outputs": constraint}
    async with aiohttp.request("POST", f"{vllm.urls['tools']}/v1/chat/completions", json=request) as reply:
        assert reply.status == 200
    assert (await complete(await before("tools"), False, **request)).text == "yes"
    direct, proxied = vllm.generations
    assert proxied == direct


@streamed_and_not
async def test_a_null_tool_choice_searches(before, engine, stream):
    completion = await complete(await before("tools"), stream, messages=HISTORY, tool_choice=None)
    assert FACT in completion.text
    assert engine.queries == [QUERY]


async def test_the_token_limit_holds_for_a_client_that_asks_for_no_usage(before, vllm):
    sidecar, left = await before("tools"), []
    for options in WITH_USAGE, {}:
        vllm.will(researcher)
        completion = await complete(sidecar, messages=HISTORY, max_tokens=500, **options)
        left.append(vllm.generations[1].max_tokens)
    assert completion.usage is None
    assert left[0] == left[1] < 500


async def test_markers_and_thoughts_show_once_in_vllms_reasoning_field(before, vllm):
    vllm.will(thinker)
    completion = await complete(await before("tools, thinking"), messages=HISTORY)
    deltas = [choice["delta"] for chunk in completion.chunks for choice in chunk["choices"]]
    for fields in ["reasoning", "reasoning_content"], ["reasoning"]:
        shown = "".join(delta.get(field) or "" for delta in deltas for field in fields)
        assert (shown.count(THOUGHT), shown.count(f"web_search: {QUERY}")) == (2, 1), fields


@streamed_and_not
async def test_a_replayed_answer_keeps_its_order(before, vllm, stream):
    search = call("web_search", query=QUERY)
    vllm.will(f"<think>First.</think>I will look.{search}", "<think>Second.</think>Found it.", "</think>Bye.")
    client = Responses(await before("tools, thinking"), stream)
    answer = await client.ask(HISTORY)
    await client.ask([*HISTORY, *answer.items, user("Thanks.")])

    prompt = vllm.generations[-1].prompt
    assert_turns_alternate(prompt)
    assert_in_order(prompt, QUESTION, "I will look.", RELEASES.snippet, "Found it.", "Thanks.")


@streamed_and_not
@pytest.mark.parametrize("stored", [False, True], ids=["replayed", "previous_response_id"])
async def test_a_search_and_then_the_clients_call_keep_their_order(before, vllm, stream, stored):
    search, weather = call("web_search", query=QUERY), call("weather", city="Oslo")
    vllm.will(f"<think>First.</think>{search}", f"<think>Second.</think>{weather}", "</think>Done.")
    client = Responses(await before("tools, thinking"), stream)
    answer = await client.ask(HISTORY, own_tool=True)
    ((call_id, _, _),) = answer.calls
    result = client.result(call_id, "Sunny.")
    if stored:
        await client.ask([result], own_tool=True, previous_response_id=answer.whole["id"])
    else:
        await client.ask([*HISTORY, *answer.items, result], own_tool=True)

    prompt = vllm.generations[-1].prompt
    assert_turns_alternate(prompt)
    assert_in_order(prompt, QUESTION, QUERY, RELEASES.snippet, "Sunny.")
    assert prompt.count(RELEASES.snippet) == 1
    if not stored:  # vLLM itself leaves out a stored response's thoughts and calls
        assert_in_order(prompt, "First.", RELEASES.snippet, "Second.", "Oslo", "Sunny.")


@streamed_and_not
async def test_min_tokens_near_the_limit(before, stream):
    completion = await complete(await before("tools"), stream, messages=HISTORY, max_tokens=100, min_tokens=90)
    assert completion.error is None
    assert FACT in completion.text


@streamed_and_not
async def test_a_thinking_budget_near_the_limit(before, vllm, stream):
    vllm.will(thinker)
    client = Messages(await before("tools, thinking"), stream)
    thinking = {"type": "enabled", "budget_tokens": 31999}
    # Without a timeout of its own, the library insists on streaming so many tokens.
    answer = await client.ask(HISTORY, limit=32000, thinking=thinking, timeout=60)
    assert FACT in answer.text


async def test_the_evidence_fits_a_small_context(before, vllm, engine, site):
    engine.results.append({"title": MARATHON.title, "url": site.url(MARATHON), "content": MARATHON.more})
    vllm.will(call("web_search", query="Zorblax Tarn Valley marathon runners"), researcher)
    completion = await complete(await before("small context"), messages=HISTORY)
    assert FACT in completion.text
    assert len(vllm.generations) == 2


async def test_no_query_leaves_for_a_key_that_the_server_refuses(before, engine):
    sidecar = await before("key")

    def ask(key):
        return complete(sidecar, headers={"Authorization": f"Bearer {key}"}, model="m:online", messages=HISTORY)

    assert ((await ask("wrong")).status, engine.queries) == (401, [])
    assert FACT in (await ask("right")).text
    assert ((await ask("wrong")).status, len(engine.queries)) == (401, 1)
