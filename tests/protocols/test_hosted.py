"""The hosted tool, where Responses and Messages agree."""

import json

import pytest

from tests.protocols.clients import HOSTED, QUESTION, Messages, user
from tests.protocols.common import ANSWER, FOUND, WEATHER, our_tools, tool_names, whole
from tests.standin import Say, error, search

pytestmark = pytest.mark.parametrize("dialect", HOSTED, ids=lambda dialect: dialect.name)
OUR_ITEMS = (b"web_search_call", b"server_tool_use", b"web_search_tool_result", b"web_search_result_location")


async def test_the_requests_limit_holds_within_the_operators(connect, model, engine):
    client = await connect(web_search={"max_searches_per_request": 2})
    for wanted, ran in ((1, ["a"]), (8, ["a", "b"])):
        engine.queries.clear()
        model.will(search("a", "b", "c"), Say(ANSWER))
        answer = await client.ask(**client.at_most(wanted))
        assert (answer.text, answer.cut_short, sorted(engine.queries)) == (ANSWER, False, ran)
        assert b"max_uses" not in model.requests[-1].raw
        assert b"max_tool_calls" not in model.requests[-1].raw


@whole
async def test_the_requests_domains_hold_within_the_operators(connect, model, engine):
    client = await connect(web_search={"blocked_domains": ["example.com"]})
    engine.results.append({"title": "Net", "url": "https://docs.example.net/a", "content": "Net."})
    for lists, shown in (
        ({"allowed_domains": ["example.com", "example.net"]}, [False, False, True]),
        ({"blocked_domains": ["example.net"], "allowed_domains": []}, [True, False, False]),
    ):
        model.will(search("a"), Say(ANSWER))
        await client.ask(**client.within(**lists))
        assert [result["url"].encode() in model.requests[-1].raw for result in engine.results] == shown


async def test_a_forced_search_comes_before_the_models_only_round(client, model):
    for choice in (client.force, client.force_any):
        model.requests.clear()
        model.will(Say(ANSWER))
        answer = await client.ask(limit=50, tool_choice=choice)
        assert (answer.queries, answer.text, answer.cut_short) == ([QUESTION], ANSWER, False)
        [seen] = model.requests
        assert FOUND in seen.raw
        assert seen.json.keys() & {"tools", "tool_choice"} == set()


async def test_a_search_meets_the_demand_for_any_tool(client, model):
    model.will(search("a"), Say(ANSWER))
    answer = await client.ask(tool_choice=client.force_any, own_tool=True)
    assert (answer.queries, answer.text) == (["a"], ANSWER)
    assert [seen.json["tool_choice"] in ("auto", {"type": "auto"}) for seen in model.requests] == [False, True]


@whole
async def test_a_choice_that_rules_search_out_is_kept(client, model):
    none, named = ({"type": "none"}, "tool") if isinstance(client, Messages) else ("none", "function")
    for choice in (none, {"type": named, "name": "weather"}):
        model.will(Say(calls=[WEATHER]))
        await client.ask(own_tool=True, tool_choice=choice)
        assert (tool_names(model.requests[-1]), model.requests[-1].json["tool_choice"]) == (["weather"], choice)


async def test_a_searched_turn_can_be_replayed_on_any_replica_with_or_without_the_tool(connect, model):
    model.will(search("a", text="Let me look."), Say(ANSWER))
    answer = await (await connect()).ask()
    replica = await connect()
    for has_tool in (True, False):
        later = await replica.ask([user(QUESTION), *answer.items, user("Sure?")], search=has_tool)
        sent = model.requests[-1]
        assert later.text == ANSWER
        assert tool_names(sent) == our_tools(replica) * has_tool
        assert [mark for mark in OUR_ITEMS if mark in sent.raw] == []
        assert sent.raw.index(b"Let me look.") < sent.raw.index(ANSWER.encode()) < sent.raw.index(b"Sure?")
        assert (FOUND in sent.raw) == isinstance(replica, Messages)
        roles = [item["role"] for item in sent.json[replica.history_key]]
        assert roles == ["user", "assistant"] * (len(roles) // 2) + ["user"]


@pytest.mark.parametrize(
    "sections",
    [{"web_search": {"enabled": False}}, {"models": {"m": {"web_search": False}}}, {"integrations": {}}],
    ids=["off", "not granted", "no provider"],
)
@whole
async def test_without_search_the_hosted_tool_never_reaches_the_server(connect, model, sections):
    client = await connect(**sections)
    assert (await client.ask(tool_choice=client.force)).text == "Hello."
    assert model.requests[0].json.keys() & {"tools", "tool_choice"} == set()
    await client.ask(tool_choice=client.force, own_tool=True)
    assert model.requests[1].json["tools"] == [client.weather]
    assert "tool_choice" not in model.requests[1].json
    assert "x-sidecar-boons" not in client.headers


@whole
async def test_the_hosted_tool_counts_as_asking(connect, model):
    client = await connect(models={"m": {"web_search": "on_request"}})
    model.will(search("a"), Say(ANSWER))
    assert (await client.ask()).queries == ["a"]


@whole
async def test_a_request_with_nothing_of_ours_is_relayed_untouched(client, model):
    reply = b'{ "odd" : 1.0 }'
    model.will(error(200, reply))
    own_search = {**client.weather, "name": "web_search"}
    malformed = {client.history_key: [1, None, {"content": [2]}], "tools": [3, {"type": 4}], "tool_choice": []}
    for request in (client.request(search=False), client.request(tools=[own_search]), malformed):
        sent = json.dumps(request, indent=3).encode()
        response = await client.sidecar.post(f"{client.path}?beta=true", data=sent, headers={"anthropic-beta": "x"})
        seen = model.requests[-1]
        assert (seen.raw, seen.path, seen.headers["anthropic-beta"]) == (sent, f"{client.path}?beta=true", "x")
        assert await response.read() == reply


async def test_a_json_answer_holds_nothing_else(client, model):
    model.will(search("a", text="Let me look."), Say('{"version": "7.3"}'))
    wanted = {"format": {"type": "json_schema", "schema": {"type": "object"}}}
    options = (
        {"output_config": wanted} if isinstance(client, Messages) else {"text": {"format": {"type": "json_object"}}}
    )
    assert (await client.ask(**options)).text == '{"version": "7.3"}'


@whole
async def test_a_large_image_survives_the_rewrite(client, model):
    data = "QUJD" * 100_000
    image = {"type": "input_image", "image_url": f"data:image/png;base64,{data}"}
    if isinstance(client, Messages):
        image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": data}}
    model.will(search("a"), Say(ANSWER))
    answer = await client.ask([user([image])])
    await client.ask([user([image]), *answer.items, user("Sure?")], search=False)
    assert [seen.json[client.history_key][0] for seen in model.requests] == [user([image])] * 3
