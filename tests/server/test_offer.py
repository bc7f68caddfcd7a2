"""Which requests get the tool, and what the model is then shown."""

import json
from datetime import date

import pytest
from aiohttp import web

from tests.completion import QUESTION, complete
from tests.server.support import BOONS, CHAT, WEATHER, hits, offered, request_body, told, user
from tests.standin import Say, search

NOTE = {"system_note": "THE NOTE"}
JSON_MODE = {"response_format": {"type": "json_object"}}
JSON_SCHEMA = {"response_format": {"type": "json_schema", "json_schema": {"name": "x", "schema": {}}}}
ASKS = [
    {"web_search_options": {}},
    {"web_search_options": {"search_context_size": "low", "user_location": {"type": "approximate"}}},
    {"model": "m:online"},
    {"plugins": [{"id": "web"}]},
    {"tools": [{"type": "openrouter:web_search"}]},
]


def tool(name):
    return {"type": "function", "function": {"name": name}}


async def is_untouched(sidecar, model, headers=None, **body):
    """True if the very bytes were relayed, False if the tool was offered. Nothing lies between."""
    sent = json.dumps(request_body(**body), indent=3).encode() + b"\n"
    response = await sidecar.post(CHAT, data=sent, headers=headers)
    assert response.status == 200
    untouched = model.requests[-1].raw == sent
    assert untouched or "web_search" in offered(model.requests[-1])
    assert response.headers.get(BOONS) == (None if untouched else "web_search")
    return untouched


async def test_these_are_relayed_byte_for_byte_even_when_they_ask(sidecar, model):
    for body in (
        {"tools": [WEATHER, tool("web_search")]},
        {"tools": [tool("search_web")]},
        {"tools": [tool("WebSearch")]},
        {"n": 2},
        {"messages": [*QUESTION, {"role": "assistant", "content": "Well,"}]},
        {"tools": [WEATHER], "tool_choice": "none"},
        {"tools": [WEATHER], "tool_choice": tool("weather")},
    ):
        assert await is_untouched(sidecar, model, **body), body
        assert await is_untouched(sidecar, model, {BOONS: "web_search"}, **body), body
    for headers in ({BOONS: "off"}, {BOONS: " OFF "}, {"x-sidecar-task": "title", BOONS: "web_search"}):
        assert await is_untouched(sidecar, model, headers), headers


async def test_these_are_relayed_unless_they_ask(sidecar, model):
    for body in ({"logprobs": True}, JSON_MODE, JSON_SCHEMA):
        assert await is_untouched(sidecar, model, **body), body
        assert not await is_untouched(sidecar, model, {BOONS: "web_search"}, **body), body
        assert not await is_untouched(sidecar, model, web_search_options={}, **body), body


async def test_their_near_misses_get_the_tool(sidecar, model):
    for body in (
        {"n": 1, "logprobs": False, "response_format": {"type": "text"}},
        {"n": None, "logprobs": None, "response_format": None, "tools": None, "tool_choice": None},
        {"tools": []},
        {"tools": [WEATHER], "tool_choice": "auto"},
        {"tools": [WEATHER], "tool_choice": "required"},
    ):
        assert not await is_untouched(sidecar, model, **body), body
    assert not await is_untouched(sidecar, model, {"x-sidecar-task": ""})


@pytest.mark.parametrize(
    "sections",
    [
        {"web_search": {"enabled": False}},
        {"integrations": {}},
        {"integrations": {"search": {"providers": {"brave": {"key": ""}}}}},
        {"models": {"*": {"web_search": False}}},
        {"models": {"*": {"function_calling": False}}},
    ],
    ids=["switch", "no provider", "no key", "no grant", "no function calling"],
)
async def test_where_search_is_off_asking_changes_nothing(start, model, sections):
    sidecar = await start(**sections)
    assert await is_untouched(sidecar, model, {BOONS: "web_search"})
    for ask in ASKS:
        await sidecar.post(CHAT, json=request_body(**ask))
        assert model.requests[-1].json == request_body(), ask


async def test_a_grant_goes_by_the_exact_name_then_the_longest_pattern(start, model):
    grants = {"*": False, "qwen*": True, "qwen*coder*": False, "qwen-coder": True}
    sidecar = await start(models={name: {"web_search": granted} for name, granted in grants.items()})
    for name, granted in {"llama": False, "qwen3": True, "qwen3-coder-7b": False, "qwen-coder": True}.items():
        await complete(sidecar, model=name)
        assert bool(offered(model.requests[-1])) == granted, name


async def test_each_way_of_asking_opens_an_on_request_model_and_is_removed(start, model):
    sidecar = await start(models={"*": {"web_search": False}, "m": {"web_search": "on_request"}})
    assert await is_untouched(sidecar, model)
    assert not await is_untouched(sidecar, model, {BOONS: "other, web_search"})
    asked_by_header = model.requests[-1].json
    for ask in ASKS:
        await sidecar.post(CHAT, json=request_body(**ask))
        assert model.requests[-1].json == asked_by_header, ask


async def test_only_what_asks_for_search_is_removed(sidecar, model):
    await complete(sidecar, model="qwen:online:7b:online", plugins=[{"id": "web"}, {"id": "file-parser"}])
    sent = model.requests[0].json
    assert (sent["model"], sent["plugins"]) == ("qwen:online:7b", [{"id": "file-parser"}])


async def test_a_plugin_may_lower_the_number_of_results_but_not_raise_it(sidecar, model, engine):
    engine.results = hits(*(f"https://example.org/{n}" for n in range(9)))
    for wanted, given in ((2, 2), (9, 5)):
        model.will(search("q"), Say("Done."))
        await complete(sidecar, plugins=[{"id": "web", "max_results": wanted}])
        assert told(model.requests[-1])[0].count("https://") == given


async def test_the_header_and_the_clients_search_tools_can_be_renamed(start, model):
    sidecar = await start(web_search={"header": "x-extras", "client_search_tools": ["google"]})
    assert await is_untouched(sidecar, model, {"x-extras": "off"})
    assert await is_untouched(sidecar, model, tools=[tool("google")])
    assert (await complete(sidecar, tools=[tool("search_web")])).headers["x-extras"] == "web_search"


async def test_the_tool_follows_the_clients_and_carries_the_date(start, model):
    await complete(await start(web_search={"tool_description": "Looks things up."}), tools=[WEATHER])
    theirs, ours, _ = model.requests[0].json["tools"]
    assert theirs == WEATHER
    assert ours["function"]["description"].startswith("Looks things up.")
    assert date.today().isoformat() in ours["function"]["description"]
    parameters = ours["function"]["parameters"]
    assert list(parameters["properties"]) == ["query", "domains", "topic", "time_range"]
    assert parameters["required"] == ["query"]
    assert model.requests[0].json["messages"] == QUESTION, "a client with tools gets no note"


async def test_the_note_is_the_first_system_message_or_joins_it(start, model):
    sidecar = await start(web_search=NOTE)
    await complete(sidecar)
    assert model.requests[0].json["messages"] == [{"role": "system", "content": "THE NOTE"}, *QUESTION]
    for role in ("system", "developer"):
        for content in ("Be brief.", [{"type": "text", "text": "Be brief."}]):
            await complete(sidecar, messages=[{"role": role, "content": content}, *QUESTION])
            first, *rest = model.requests[-1].json["messages"]
            assert (first["role"], type(first["content"]), rest) == (role, type(content), QUESTION)
            assert 0 <= str(first).index("Be brief.") < str(first).index("THE NOTE")


async def test_the_note_is_never_a_second_system_message(start, model):
    messages = [user("Hi"), {"role": "system", "content": "Be brief."}, user("And?")]
    await complete(await start(web_search=NOTE), messages=messages)
    assert [message["role"] for message in model.requests[0].json["messages"]].count("system") == 1


async def test_an_empty_note_adds_no_message(start, model):
    await complete(await start(web_search={"system_note": ""}))
    assert model.requests[0].json["messages"] == QUESTION


async def test_the_note_does_not_displace_a_prompt_set_in_ollama(start, model):
    asked = []

    async def show(request):
        asked.append((await request.json())["model"])
        return web.json_response({"system": "You are a pirate."} if asked[-1] == "pirate" else {})

    model.routes["/api/show"] = show
    sidecar = await start(web_search=NOTE)
    for name in ("pirate", "pirate", "bare"):
        await complete(sidecar, model=name)
    assert [seen.json["messages"][0]["role"] for seen in model.requests] == ["user", "user", "system"]
    assert all(offered(seen) for seen in model.requests)
    assert asked == ["pirate", "bare"]


async def test_a_caller_with_a_bad_key_does_not_take_the_note_from_others(start, model):
    async def guarded(request):
        return web.Response(status=404 if request.headers["Authorization"] == "Bearer good" else 401)

    model.routes["/api/show"] = guarded
    sidecar = await start(web_search=NOTE)
    for key in ("bad", "good"):
        await complete(sidecar, headers={"Authorization": f"Bearer {key}"})
    assert model.requests[-1].json["messages"][0]["content"] == "THE NOTE"


async def test_every_round_and_request_begins_alike_for_the_prefix_cache(sidecar, model):
    model.will(search("one"), search("two"), Say("Done."))
    await complete(sidecar)
    await complete(sidecar, messages=[user("Something else")])
    first, second, third, other = (seen.json for seen in model.requests)
    assert len({json.dumps([body["tools"], body["messages"][0]]) for body in (first, second, third, other)}) == 1
    for earlier, later in ((first, second), (second, third)):
        assert json.dumps(later["messages"]).startswith(json.dumps(earlier["messages"])[:-1])


async def test_odd_but_valid_json_arrives_with_the_same_values(sidecar, model):
    model.will(search("q"), Say("Done."))
    odd = {"seed": 2**70 + 1, "top_p": 0.1 + 0.2, "tiny": 5e-324, "stop": ["\ud83d", "\0\u2028"], "x": {"": [None]}}
    await complete(sidecar, **odd)
    for seen in model.requests:
        assert {key: seen.json[key] for key in odd} == odd
        assert seen.json.keys() == {"model", "messages", "stream", "stream_options", "tools", *odd}


@pytest.mark.parametrize("headers", [{}, {BOONS: "off"}], ids=["offered", "off"])
async def test_replayed_markers_are_stripped(sidecar, model, headers):
    marker = "🔎 web_search: tides\n"
    quoted = f"It printed {marker}"
    for replayed, expected in (
        ({"content": "Six.", "reasoning_content": marker}, {"content": "Six."}),
        ({"content": "Six.", "reasoning": f"Hm.\n{marker}So."}, {"content": "Six.", "reasoning": "Hm.\nSo."}),
        ({"content": f"<think>\n{marker}\n</think>\n\nSix."}, {"content": "Six."}),
        ({"content": f"<think>{marker}⚠️ web_search: It failed</think>Six."}, {"content": "Six."}),
        ({"content": quoted}, {"content": quoted}),
    ):
        await complete(sidecar, headers=headers, messages=[*QUESTION, {"role": "assistant", **replayed}, user(marker)])
        assert model.requests[-1].json["messages"][-2:] == [{"role": "assistant", **expected}, user(marker)]


async def test_replayed_citations_do_not_reach_the_model_server(sidecar, model):
    cited = [{"type": "url_citation", "url_citation": {"url": "https://example.org/z"}}]
    answer = {"role": "assistant", "content": "See https://example.org/z"}
    question = {"role": "user", "content": "And?"}
    await complete(sidecar, messages=[question, {**answer, "annotations": cited}, question])
    assert model.requests[0].json["messages"][-2] == answer
