from datetime import datetime

import pytest
from aiohttp import web

from tests.protocols.clients import QUESTION, Messages, user
from tests.protocols.common import ANSWER, FOUND, streamed, tool_names, whole
from tests.standin import Say, error, search, sse

FETCH = {"type": "web_fetch_20250910", "name": "web_fetch"}
URL = "https://example.org/z"


@pytest.fixture
def dialect():
    return Messages


def outcomes(answer):
    """For each result block: its error code, or else its content."""
    results = [block["content"] for block in answer.whole["content"] if block["type"].endswith("_tool_result")]
    return [result.get("error_code", result) if isinstance(result, dict) else result for result in results]


def shape(seen):
    return [
        (message["role"], *(block["type"] for block in message["content"] if isinstance(block, dict)))
        for message in seen.json["messages"]
    ]


def fetch(*urls):
    return Say(calls=[("web_fetch", {"url": url}) for url in urls])


async def test_the_blocks_of_a_searched_answer(client, model):
    model.will(search("a", reasoning="Hm."), Say("At six [2]."))
    answer = await client.ask()
    thinking, use, result, text = answer.whole["content"]
    assert thinking == {"type": "thinking", "thinking": "Hm.", "signature": "signed"}
    assert (use["id"][:9], use["name"], use["input"]) == ("srvtoolu_", "web_search", {"query": "a"})
    assert [entry["title"] for entry in result["content"]] == ["Zorblax", "Tides"]
    assert [(cited["title"], cited["cited_text"]) for cited in text["citations"]] == [("Tides", FOUND.decode())]
    assert answer.whole["stop_reason"] == "end_turn"
    assert answer.whole["usage"]["server_tool_use"] == {"web_search_requests": 1, "web_fetch_requests": 0}
    assert model.requests[1].json["messages"][1]["content"][0] == thinking


async def test_each_kind_of_trouble_has_its_code(client, model, engine):
    async def handler(request):
        return web.Response(status=500) if request.query["q"] == "down" else None

    engine.handler, engine.results = handler, []
    model.will(search("nothing"), search("down", "", "one too many"), Say(ANSWER))
    answer = await client.ask(search={"max_uses": 2})
    assert outcomes(answer) == [[], "unavailable", "invalid_tool_input", "max_uses_exceeded"]
    assert answer.whole["usage"]["server_tool_use"]["web_search_requests"] == 1

    await client.ask([user(QUESTION), *answer.items, user("Sure?")])
    assert model.requests[-1].raw.count(b"answer from what you know") == 4


async def test_web_fetch_reads_a_page_that_the_user_named_and_no_other(connect, model, pages):
    pages.html["/z"] = "<title>Zorblax</title><p>It has wings."
    client = await connect(web_search={"read_pages": True})
    model.will(fetch(URL, "https://example.net/other"), Say(ANSWER))
    answer = await client.ask([user(f"Read {URL}")], tools=[FETCH])
    page, refused = outcomes(answer)
    assert (page["url"], page["content"]["source"]["data"]) == (URL, "It has wings.")
    assert datetime.fromisoformat(page["retrieved_at"]).tzinfo
    assert refused == "url_not_in_prior_context"
    assert answer.whole["usage"]["server_tool_use"] == {"web_search_requests": 0, "web_fetch_requests": 1}
    assert tool_names(model.requests[0]) == ["web_fetch"]

    await client.ask([user(f"Read {URL}"), *answer.items, user("Sure?")])
    assert b"It has wings." in model.requests[-1].raw
    assert tool_names(model.requests[-1]) == ["web_search"]


async def test_web_fetch_is_a_tool_error_while_page_reading_is_off(connect, model):
    client = await connect(web_search={"read_pages": False})
    model.will(fetch(URL), Say(ANSWER))
    answer = await client.ask([user(f"Read {URL}")], tools=[client.hosted, FETCH])
    assert answer.whole["content"][1]["content"] == {"type": "web_fetch_tool_result_error", "error_code": "unavailable"}
    assert answer.text == ANSWER


@whole
async def test_replayed_blocks_become_tool_turns_and_keep_their_numbers(client, model, engine):
    model.will(search("a", text="Let me look."), Say(ANSWER))
    history = [user(QUESTION), *(await client.ask()).items, user("More?")]
    await client.ask(history, search=False)
    turn = [("assistant", "text", "tool_use"), ("user", "tool_result"), ("assistant", "text")]
    assert shape(model.requests[-1]) == [("user",), *turn, ("user",)]

    engine.results = [{"title": "New", "url": "https://example.net/new", "content": "New."}]
    model.will(search("b"), Say("See [1] and [3]."))
    assert (await client.ask(history)).cited == [URL, "https://example.net/new"]


@whole
async def test_a_paused_turn_goes_on(client, model):
    model.will(search("a"), Say(ANSWER))
    pair = (await client.ask()).whole["content"][:2]
    await client.ask([user(QUESTION), {"role": "assistant", "content": pair}])
    assert shape(model.requests[-1]) == [("user",), ("assistant", "tool_use"), ("user", "tool_result")]


@whole
async def test_blocks_from_another_server_are_tolerated(client, model):
    use = {"type": "server_tool_use", "name": "web_search", "input": {"query": "a"}}
    foreign = {"type": "web_search_result", "url": URL, "title": "Zorblax", "encrypted_content": "Eq/é=="}
    result = {"type": "web_search_tool_result", "tool_use_id": "s1", "content": [foreign]}
    blocks = [{**use, "id": "s1"}, result, {**use, "id": "lone"}, {**result, "tool_use_id": "orphan"}]
    await client.ask([user(QUESTION), {"role": "assistant", "content": blocks}, user("Sure?")], search=False)
    sent = model.requests[0]
    assert URL.encode() in sent.raw
    assert shape(sent)[1:-1] == [("assistant", "tool_use"), ("user", "tool_result")] * 2


@whole
async def test_count_tokens_counts_what_would_be_sent_and_searches_nothing(client, model, engine):
    counted = []

    async def count(request):
        counted.append(await request.json())
        return web.json_response({"input_tokens": 9})

    model.routes["/v1/messages/count_tokens"] = count
    model.will(search("a"), Say(ANSWER))
    history = [user(QUESTION), *(await client.ask()).items, user("Sure?")]
    for has_tool in (True, False):
        request = client.request(history, search=has_tool)
        await client.send(request)
        del request["max_tokens"]
        async with client.library() as api:
            assert (await api.messages.count_tokens(**request)).input_tokens == 9
        assert {**counted[-1], "max_tokens": 1000} == model.requests[-1].json
    assert engine.queries == ["a"]


@whole
async def test_a_prefill_is_answered_without_search(client, model):
    await client.ask([user(QUESTION), {"role": "assistant", "content": "It is"}])
    assert tool_names(model.requests[0]) == []


@whole
async def test_the_servers_reason_for_stopping_is_kept(client, model):
    ending = {"stop_reason": "stop_sequence", "stop_sequence": "END"}
    model.will(search("a"), error(200, {"content": [{"type": "text", "text": "Yes"}], **ending}))
    assert ending.items() <= (await client.ask()).whole.items()


@streamed
async def test_blocks_that_all_stop_at_the_end_are_closed_in_turn(client, model):
    """As llama.cpp sends them."""

    def block(index, head, kind, **delta):
        start = {"type": "content_block_start", "index": index, "content_block": head}
        return start, {"type": "content_block_delta", "index": index, "delta": {"type": kind, **delta}}

    def call(index, name, arguments):
        head = {"type": "tool_use", "id": f"t{index}", "name": name}
        return block(index, head, "input_json_delta", partial_json=arguments)

    late = sse(
        {"type": "message_start", "message": {"id": "m1"}},
        *block(0, {"type": "thinking", "thinking": ""}, "thinking_delta", thinking="Hm."),
        *block(1, {"type": "text", "text": ""}, "text_delta", text="Wait."),
        *call(2, "weather", '{"city":"Oslo"}'),
        *call(3, "web_search", '{"query":"a"}'),
        {"type": "content_block_delta", "index": 0, "delta": {"type": "signature_delta", "signature": ""}},
        *({"type": "content_block_stop", "index": index} for index in range(4)),
        {"type": "message_delta", "delta": {"stop_reason": "tool_use"}, "usage": {"output_tokens": 9}},
        {"type": "message_stop"},
    )
    model.will(late)
    answer = await client.ask(own_tool=True)
    assert (answer.reasoning, answer.text, answer.queries) == ("Hm.", "Wait.", ["a"])
    assert answer.calls == [("t2", "weather", {"city": "Oslo"})]


@whole
async def test_the_sidecars_own_errors_have_this_apis_shape(client, model):
    await model.server.close()
    response = await client.sidecar.post(client.path, json=client.request())
    body = await response.json()
    assert (response.status, body["type"], body["error"]["type"]) == (502, "error", "api_error")
