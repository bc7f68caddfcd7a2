"""The strategies where the wire form matters, with each API's own client library."""

import asyncio
import json

import pytest
from aiohttp import web

from tests.completion import complete
from tests.engine.servers import HI, is_prompted
from tests.protocols.clients import QUESTION, Failed, Messages, user
from tests.protocols.common import FOUND, interrupted, streamed, tool_names, whole
from tests.standin import Say, error, search

HOW_TO_CITE = (
    "Now answer the question from the results, in plain sentences with no preamble. "
    "End each sentence with a citation like [1]."
)
PROMPTED = {"models": {"m": {"function_calling": "prompt"}}}
ALWAYS = {"models": {"m": {"web_search": "always"}}}
CITED, LINKED = "It is 7.3 [1].", "It is 7.3 ([1: example.org](https://example.org/z))."
FOLLOW_UP = [user("What is the weather in Oslo?"), {"role": "assistant", "content": "Rain."}, user("and tomorrow?")]
NL = {"country": "NL"}


async def test_a_prompted_model_searches_and_cites(connect, model, engine):
    client = await connect(**PROMPTED)
    model.will(Say('web_search("zorblax")'), Say(CITED))
    answer = await client.ask()
    assert (answer.text, engine.queries, answer.tokens) == (LINKED, ["zorblax"], (20, 10))
    first, second = (seen.json[client.history_key] for seen in model.requests)
    assert all(map(is_prompted, model.requests))
    assert [item["role"] for item in second] == ["user", "assistant"] * (len(second) // 2) + ["user"]
    assert [item["content"] for item in second[: len(first)]] == [item["content"] for item in first]
    assert second[-1]["content"].index(FOUND.decode()) < second[-1]["content"].rindex(QUESTION)


async def test_searching_first_takes_a_short_message_as_it_stands(connect, model, engine):
    client = await connect(**ALWAYS)
    model.will(Say(CITED))
    assert ((await client.ask()).text, engine.queries) == (LINKED, [QUESTION])
    [seen] = model.requests
    [message] = seen.json[client.history_key]
    assert message["content"].endswith(f"</web_results>\n\n{QUESTION}\n\n{HOW_TO_CITE}")
    assert FOUND in seen.raw
    assert tool_names(seen) == []


@streamed
async def test_the_hidden_round_shows_only_in_the_usage(connect, model):
    model.will(Say("Oslo weather tomorrow", tokens=(40, 6)), Say("Sun.", tokens=(300, 2)))
    answer = await (await connect(**ALWAYS)).ask(FOLLOW_UP)
    assert (answer.text, answer.tokens) == ("Sun.", (340, 8))


@pytest.mark.parametrize("history", [None, FOLLOW_UP], ids=["first message", "follow-up"])
@streamed
async def test_no_query_leaves_for_a_refused_key(connect, model, engine, history):
    model.key = "another"
    with pytest.raises(Failed, match="Wrong key") as failure:
        await (await connect(**ALWAYS)).ask(history)
    assert (failure.value.status, engine.queries) == (401, [])


@pytest.mark.parametrize(("status", "queries"), [(200, ["What is new?"]), (500, [])])
@pytest.mark.parametrize(("probed", "text"), [(422, "missing field `messages`"), (400, "No connected db.")])
async def test_behind_a_router_only_a_real_request_proves_the_key(start, model, engine, probed, text, status, queries):
    async def router(request):
        if await request.read() == b"{}":
            return web.Response(status=probed, text=text)
        return web.json_response({"id": "c", "object": "chat.completion", "choices": [HI]}, status=status)

    model.routes["/v1/chat/completions"] = router
    assert ((await complete(await start(**ALWAYS), stream=False)).status, engine.queries) == (status, queries)


@pytest.mark.parametrize("dialect", [Messages])
async def test_claude_codes_request_is_always_a_search(client, model, engine):
    model.will(Say("From memory."))
    asked = [user([{"type": "text", "text": "Perform a web search for the query: zorblax 7"}])]
    answer = await client.ask(asked, tool_choice={"type": "auto"})
    assert answer.queries == engine.queries == ["zorblax 7"]


@whole
async def test_the_requests_location_reaches_the_provider(connect, model, engine, dialect):
    if dialect.name == "ollama":
        pytest.skip("its library has no such field")
    seen = []

    async def note(request):
        seen.append(json.dumps(dict(request.query)))

    engine.handler = note
    client = await connect(web_search={"language": "en", "country": "DE"})
    model.will(search("x"), Say("So."))
    flat, nested = ({"user_location": {"type": "approximate", **place}} for place in (NL, {"approximate": NL}))
    await client.ask(**({"search": flat} if client.hosted else {"web_search_options": nested}))
    assert "en-NL" in seen[0]


@streamed
async def test_the_round_ends_at_a_search_that_the_model_acts_out(client, model, engine):
    acted_out = Say('Searching.\nWeb_search("tides")\nThe top result is ZZZZZZZZ, which is made up.')
    model.will(interrupted(acted_out, client, b"ZZZZ", asyncio.Event()), Say("Soon."))
    assert ((await client.ask()).text, engine.queries) == ("Searching.\n\nSoon.", ["tides"])
    await model.cancelled.wait()


async def test_an_answer_that_had_to_go_without_the_results_lists_none(sidecar, model, stream):
    model.will(lambda body: error(400, b"No") if "7.3" in str(body) else search("x") if "tools" in body else Say("So."))
    reply = await sidecar.post("/v1/chat/completions", json={"model": "m", "messages": [user("Hi")], "stream": stream})
    text = await reply.text()
    assert "search_results" not in text
    assert ("answers without them" in text) == stream
