import pytest
from aiohttp import web

from tests.protocols.clients import QUESTION, Failed, Responses, user
from tests.protocols.common import ANSWER, FOUND, WEATHER, engine_down, streamed, tool_names, whole
from tests.standin import Say, search, sse


@pytest.fixture
def dialect():
    return Responses


def events(*named):
    return sse(*({"type": f"response.{name}", **fields} for name, fields in named))


CREATED = ("created", {"response": {"id": "resp_1"}})
COMPLETED = ("completed", {"response": {"id": "resp_1", "usage": {"input_tokens": 1, "output_tokens": 1}}})


async def test_the_items_of_a_searched_answer(client, model):
    text = "🌊 See [Tides](https://example.com/tides), not https://example.net/made-up"
    model.will(search("tides"), Say(text))
    include = ["web_search_call.action.sources", "web_search_call.results", "reasoning.encrypted_content"]
    answer = await client.send(client.request(input="Tides?", include=include))
    call, message = answer.items
    urls = ["https://example.org/z", "https://example.com/tides"]
    sources = [{"type": "url", "url": url} for url in urls]
    assert call["status"] == "completed"
    assert call["action"] == {"type": "search", "query": "tides", "queries": ["tides"], "sources": sources}
    assert call["results"][1] == {"type": "text_result", "url": urls[1], "title": "Tides", "snippet": FOUND.decode()}
    [note] = message["content"][0]["annotations"]
    assert text[note["start_index"] : note["end_index"]] == "[Tides](https://example.com/tides)"
    assert (answer.whole["tools"], answer.whole["usage"]["total_tokens"]) == ([client.hosted], 30)
    assert model.requests[1].json["include"] == ["reasoning.encrypted_content"]


async def test_a_failed_search_shows_and_one_past_the_limit_does_not(client, model, engine):
    engine.handler = engine_down
    model.will(search("a", "b"), Say(ANSWER))
    call, _ = (await client.ask(max_tool_calls=1)).items
    assert (call["status"], call["action"]) == ("failed", {"type": "search", "query": "a", "queries": ["a"]})


@whole
async def test_every_name_of_the_tool_with_its_options_or_nulls(client, model):
    for kind in ("web_search", "web_search_2025_08_26", "web_search_preview", "web_search_preview_2025_03_11"):
        await client.ask(search={"type": kind, "filters": None, "user_location": None, "search_context_size": "low"})
        assert [tool["type"] for tool in model.requests[-1].json["tools"]] == ["function", "function"]


@whole
async def test_allowed_tools_narrows_what_the_model_is_offered(client, model):
    model.will(Say(ANSWER))
    choice = {"type": "allowed_tools", "mode": "required", "tools": [{"type": "web_search"}]}
    assert (await client.ask(own_tool=True, tool_choice=choice)).queries == [QUESTION]
    assert tool_names(model.requests[0]) == []


async def test_pages_are_opened_unless_the_client_wants_cached_content_only(connect, model, pages):
    pages.html["/z"] = "<title>Zorblax</title><p>It has wings."
    client = await connect(web_search={"read_pages": True})
    model.will(search("a"), Say(calls=[("web_fetch", {"url": "https://example.org/z"})]), Say(ANSWER))
    assert (await client.ask()).items[1]["action"] == {"type": "open_page", "url": "https://example.org/z"}
    assert b"It has wings." in model.requests[-1].raw
    await client.ask(search={"external_web_access": False})
    assert tool_names(model.requests[-1]) == ["web_search"]


@whole
async def test_bare_items_and_references_to_searches_are_taken_out_with_their_include(client, model):
    kept = [user(QUESTION), {"type": "item_reference", "id": "msg_1"}]
    history = [*kept, {"type": "web_search_call"}, {"type": "item_reference", "id": "ws_1"}]
    await client.ask(history, search=False, include=["web_search_call.action.sources"])
    assert model.requests[0].json["input"] == kept
    assert b"web_search" not in model.requests[0].raw


async def test_previous_response_id_leads_to_the_last_round_on_any_replica(connect, model):
    client, replica = await connect(), await connect()
    for script in ([Say(ANSWER)], [search("a"), Say(ANSWER)]):
        model.will(*script)
        given = (await client.ask()).whole["id"]
        last_round = f"resp_{len(model.requests)}"
        for has_tool in (False, True):
            later = await replica.ask([user("Sure?")], search=has_tool, previous_response_id=given)
            sent = model.requests[-1].json
            assert (sent["previous_response_id"], sent["input"]) == (last_round, [user("Sure?")])
        assert later.whole["previous_response_id"] == given

    async def stored(request):
        return web.json_response({"id": last_round})

    model.routes[f"/v1/responses/{last_round}"] = stored
    assert (await replica.sidecar.get(f"/v1/responses/{given}")).status == 200


@whole
async def test_an_answer_that_is_not_streamed_has_the_servers_own_id(client, model):
    model.will(search("a"), Say(ANSWER))
    assert (await client.ask()).whole["id"] == "resp_2"


async def test_previous_response_id_after_a_mixed_turn_leaves_no_call_unanswered(connect, model):
    model.will(Say(calls=[("web_search", {"query": "a"}), WEATHER]), Say(ANSWER))
    client = await connect()
    answer = await client.ask(own_tool=True)
    result = client.result(answer.calls[0][0], "Rain.")
    await (await connect()).ask([result], own_tool=True, previous_response_id=answer.whole["id"])
    sent = model.requests[1].json
    assert sent["previous_response_id"] == "resp_1"
    assert [item["call_id"] for item in sent["input"]] == ["call_1_0", "call_1_1"]


async def test_no_text_is_stored(client, model, tmp_path):
    model.will(search("a"), Say("The password is xyzzy."))
    await client.ask([user("Say plugh.")])
    await client.sidecar.close()
    stored = b"".join(path.read_bytes() for path in (tmp_path / "data").iterdir())
    assert [word for word in (b"xyzzy", b"plugh", FOUND) if word in stored] == []


async def test_a_call_that_the_token_limit_cut_is_not_called_complete(client, model):
    model.will(Say("One moment.", [WEATHER], cut_short=True))
    answer = await client.ask(own_tool=True)
    assert [item["status"] for item in answer.items] == ["completed", "incomplete"]
    assert answer.whole["incomplete_details"] == {"reason": "max_output_tokens"}


@streamed
async def test_sparse_events_with_every_done_at_the_end_are_mended(client, model):
    """As llama.cpp sends them."""
    reasoning = {"type": "reasoning", "id": "rs_1", "summary": [], "content": [], "status": "in_progress"}
    thought = [{"type": "reasoning_text", "text": "I must look."}]
    message = {"type": "message", "id": "msg_1", "role": "assistant", "content": []}
    call = {"type": "function_call", "call_id": "fc_1", "name": "web_search", "arguments": ""}
    sparse = events(
        CREATED,
        ("output_item.added", {"item": reasoning}),
        *(("reasoning_text.delta", {"item_id": "rs_1", "delta": piece}) for piece in ("I ", "must ", "look.")),
        ("output_item.added", {"item": message}),
        ("output_text.delta", {"item_id": "msg_1", "delta": "Wait. "}),
        ("output_item.added", {"item": call}),
        ("function_call_arguments.delta", {"item_id": "fc_1", "delta": '{"query":"a"}'}),
        ("output_item.done", {"item": {**reasoning, "content": thought}}),
        ("output_item.done", {"item": {**message, "content": [{"type": "output_text", "text": "Wait. "}]}}),
        ("output_item.done", {"item": {**call, "arguments": '{"query":"a"}'}}),
        COMPLETED,
    )
    model.will(sparse, Say(ANSWER))
    answer = await client.ask()
    assert (answer.reasoning, answer.text, answer.queries) == ("I must look.", f"Wait. {ANSWER}", ["a"])
    replayed = model.requests[1].json["input"][1:]
    assert [item["type"] for item in replayed] == ["reasoning", "message", "function_call", "function_call_output"]
    assert replayed[0]["content"] == thought


@streamed
async def test_a_client_tool_that_is_no_function_passes(client, model):
    call = {"type": "custom_tool_call", "id": "ctc_1", "call_id": "c1", "name": "apply_patch", "input": "abc"}
    place = {"item_id": "ctc_1", "output_index": 0}
    patch = events(
        CREATED,
        ("output_item.added", {"output_index": 0, "item": {**call, "input": ""}}),
        *(("custom_tool_call_input.delta", {**place, "delta": letter}) for letter in "abc"),
        ("output_item.done", {"output_index": 0, "item": call}),
        COMPLETED,
    )
    model.will(search("a"), patch)
    answer = await client.ask(tools=[client.hosted, {"type": "custom", "name": "apply_patch"}])
    assert answer.items[1:] == [call]


@streamed
async def test_the_servers_failure_event_keeps_its_words(client, model):
    failed = ("failed", {"response": {"id": "resp_1", "error": {"code": "server_error", "message": "Out of memory"}}})
    model.will(events(CREATED, ("output_text.delta", {"item_id": "msg_1", "delta": "So"}), failed))
    with pytest.raises(Failed, match="Out of memory"):
        await client.ask()
