"""Citations that every client shows, and sources that last."""

import json

import pytest
from aiohttp import web

from tests.completion import complete
from tests.protocols.clients import QUESTION, Messages, Responses, user
from tests.protocols.common import FOUND, WEATHER, streamed, whole
from tests.server.support import hits, metric, told
from tests.standin import Say, search

Z, TIDES = "https://example.org/z", "https://example.com/tides"
ONE, TWO = f"([1: example.org]({Z}))", f"([2: example.com]({TIDES}))"
UPLOAD = '<source id="1">Our notes.</source>\n\n'
ANN = {"Authorization": "Bearer ann"}


def cited(client, *urls):
    return [] if client.name == "ollama" else list(urls)


async def test_marks_become_links_in_any_order(client, model):
    model.will(search("x"), Say("Tides [2] and `a[1]`, on [0, 1]; not [7]. Zorblax[1]"))
    answer = await client.ask()
    assert answer.text == f"Tides {TWO} and `a[1]`, on [0, 1]; not [7]. Zorblax{ONE}"
    assert answer.cited == cited(client, TIDES, Z)


async def test_a_completion_lists_its_results_and_the_annotation_covers_the_link(sidecar, model, stream):
    model.will(search("x"), Say("😀 So [2]."))
    completion = await complete(sidecar, stream)
    [note] = completion.annotations
    assert completion.text[note["start_index"] : note["end_index"]] == TWO
    [listed] = [
        body["search_results"] for body in completion.chunks or [json.loads(completion.raw)] if "search_results" in body
    ]
    assert listed == [{"title": "Zorblax", "url": Z, "date": None}, {"title": "Tides", "url": TIDES, "date": None}]


async def test_open_webui_is_told_of_each_search_its_sources_and_its_trouble(start, model):
    model.will(search("x", "y"), Say("So."))
    completion = await complete(await start(web_search={"max_searches_per_request": 1}))
    events = [sent["event"] for sent in completion.chunks if "event" in sent]
    assert [event["type"] for event in events] == ["status", "status", "source", "source", "status"]
    assert [event["data"]["done"] for event in events if event["type"] == "status"] == [False, True, True]
    assert "limit" in events[-1]["data"]["description"]
    assert (events[3]["data"]["source"]["url"], events[3]["data"]["document"]) == (TIDES, [FOUND.decode()])


@pytest.mark.parametrize("again", [[], [search("x")]], ids=["no search", "found again"])
async def test_open_webui_gets_the_passages_of_an_earlier_source_once_it_is_cited(sidecar, model, again):
    messages = await turn_one(sidecar, model)
    model.will(*again, Say("Also [2], and [2]."))
    completion = await complete(sidecar, headers=ANN, messages=messages)
    events = [sent["event"] for sent in completion.chunks if "event" in sent]
    assert [event["data"]["document"] for event in events if event["type"] == "source"] == [[FOUND.decode()]]


async def test_a_tools_arguments_are_never_touched(sidecar, model):
    model.will(search("x"), Say(calls=[("weather", {"city": "Oslo [1]"})]))
    tools = [{"type": "function", "function": {"name": "weather"}}]
    assert (await complete(sidecar, tools=tools)).calls[0]["function"]["arguments"] == '{"city": "Oslo [1]"}'


async def test_numbers_start_above_an_uploads(sidecar, model):
    model.will(search("x"), Say("Notes [1], web [2]."))
    text = (await complete(sidecar, messages=[user(UPLOAD + QUESTION)])).text
    assert text == f"Notes [1], web ([2: example.org]({Z}))."


async def test_a_follow_up_sees_cites_and_numbers_on_from_the_earlier_sources(client, model, engine):
    model.will(search("x"), Say("So [2]."))
    first = await client.ask()
    before = model.requests[-1].json[client.history_key]
    engine.results = hits("https://example.net/new")
    model.will(search("y"), Say("As before [2], and [3]."))
    later = await client.ask([user(QUESTION), *first.items, user("More?")])
    assert later.text == f"As before {TWO}, and ([3: example.net](https://example.net/new))."
    assert later.cited == cited(client, TIDES, "https://example.net/new")
    assert model.requests[-1].raw.count(FOUND) == 1
    if client.name != "messages":  # its call ids are the client's by now
        assert model.requests[-1].json[client.history_key][: len(before)] == before


@pytest.mark.parametrize("rule", [{"function_calling": "prompt"}, {"web_search": "always"}], ids=["prompted", "first"])
@streamed
async def test_a_follow_up_begins_as_the_turn_before_did(connect, model, rule):
    client = await connect(models={"m": rule})
    model.will(*[Say('web_search("x")')] * ("function_calling" in rule), Say("So [2]."))
    first = await client.ask()
    before = [item["content"] for item in model.requests[-1].json[client.history_key]]
    model.will(Say("So."))
    await client.ask([user(QUESTION), *first.items, user("More?")])
    assert [item["content"] for item in model.requests[-1].json[client.history_key]][: len(before)] == before


async def turn_one(sidecar, model, question=QUESTION):
    model.will(
        search("private words", reasoning="Private thoughts."), Say("So [3]." if "<source" in question else "So [2].")
    )
    text = (await complete(sidecar, headers=ANN, messages=[user(question)])).text
    return [user(QUESTION), {"role": "assistant", "content": text}, user("What else?")]


async def test_where_the_history_differs_only_the_linked_pages_return(sidecar, model):
    history = await turn_one(sidecar, model, UPLOAD + QUESTION)
    model.will(Say("Six [3]."))
    assert (await complete(sidecar, headers=ANN, messages=history)).text == f"Six ([3: example.com]({TIDES}))."
    sent = model.requests[-1].raw
    assert [text in sent for text in (FOUND, b"Zorblax 7.3", b"private words", b"Private")] == [
        True,
        False,
        False,
        False,
    ]
    await complete(sidecar, headers={"Authorization": "Bearer bob"}, messages=history)
    assert FOUND not in model.requests[-1].raw


async def test_a_later_upload_moves_a_source_out_of_its_way(sidecar, model):
    history = await turn_one(sidecar, model)
    model.will(Say("Notes [1], web [3]."))
    text = (await complete(sidecar, headers=ANN, messages=[*history[:2], user(UPLOAD + "And this?")])).text
    assert text == f"Notes [1], web ([3: example.org]({Z}))."


async def test_a_link_known_only_from_the_assistants_text_is_not_trusted(start, model):
    history = await turn_one(await start(), model)
    restarted = await start()
    model.will(Say(calls=[("web_fetch", {"url": TIDES})]), Say(f"Again [2] {TWO}"))
    completion = await complete(restarted, headers=ANN, messages=history)
    assert (completion.text, completion.annotations) == (f"Again [2] {TWO}", [])
    assert "Only a URL" in told(model.requests[-1])[0]
    assert metric(restarted, "citations_total", verdict="found") == 0


@pytest.fixture
async def page(aiohttp_server):
    async def serve(request):
        return web.Response(text="The codename is Heron. " * 20)

    app = web.Application()
    app.router.add_get("/{path:.*}", serve)
    return str((await aiohttp_server(app)).make_url("/valves"))


LOCAL = {"web_search": {"private_hosts": ["127.0.0.1"]}}
BOTH = [Messages.hosted, {"type": "web_fetch_20250910", "name": "web_fetch"}]


@whole
async def test_a_page_found_earlier_can_be_opened(connect, model, engine, page):
    client, engine.results = await connect(**LOCAL), hits(page)
    tools = {"tools": BOTH} if client.name == "messages" else {}
    model.will(search("x"), Say("So [1]."))
    first = await client.ask(**tools)
    model.will(Say(calls=[("web_fetch", {"url": page})]), Say("Read."))
    await client.ask([user(QUESTION), *first.items, user("Open that link")], **tools)
    assert b"Text of the page" in model.requests[-1].raw


@pytest.mark.parametrize("rule", [{}, {"web_search": "always"}], ids=["called", "searching first"])
async def test_a_pasted_url_is_read(start, model, page, rule):
    model.will(*[Say(calls=[("web_fetch", {"url": page})])] * (not rule), Say("Read."))
    await complete(await start(**LOCAL, models={"m": rule}), messages=[user(f"请总结{page}这篇文章")])
    assert b"Heron" in model.requests[-1].raw


@pytest.mark.parametrize("dialect", [Messages])
@whole
@pytest.mark.parametrize(
    ("where", "url_sources", "opened"),
    [
        ("user", {}, True),
        ("user", {"user_input": {"type": "none"}}, False),
        ("tool", {}, False),
        ("tool", {"client_tool_results": {"type": "all"}}, True),
        ("tool", {"client_tool_results": {"type": "except", "tools": [{"name": "weather"}]}}, False),
        ("search", {"server_tool_results": {"type": "only", "tools": [{"name": "web_search"}]}}, True),
        ("search", {"server_tool_results": {"type": "none"}}, False),
    ],
)
async def test_url_sources_are_obeyed(connect, model, engine, page, where, url_sources, opened):
    client, engine.results = await connect(**LOCAL), hits(page) if where == "search" else []
    use = {"role": "assistant", "content": [{"type": "tool_use", "id": "t", "name": "weather", "input": {}}]}
    history = [user(page * (where == "user") or "Hi"), use, client.result("t", page * (where == "tool") or "Rain")]
    model.will(search("x"), Say(calls=[("web_fetch", {"url": page})]), Say("So."))
    await client.ask(history, tools=[BOTH[0], {**BOTH[1], "url_sources": url_sources}, client.weather])
    assert (b"Only a URL" not in model.requests[-1].raw) == opened


def kinds(seen):
    return [item.get("role") or item["type"] for item in seen.json["input"]]


@pytest.mark.parametrize("dialect", [Responses])
async def test_a_replayed_response_keeps_the_order_in_which_it_happened(connect, model):
    client, replica = await connect(), await connect()
    model.will(search("x", text="Wait.", reasoning="A."), Say("So.", reasoning="B."))
    history = [user(QUESTION), *(await client.ask()).items, user("More?")]
    await client.ask(history)
    said = ["reasoning", "assistant"]
    assert kinds(model.requests[-1]) == ["user", *said, "function_call", "function_call_output", *said, "user"]
    await replica.ask(history)
    assert kinds(model.requests[-1]) == ["user", "reasoning", *said, "user"]


@pytest.mark.parametrize("dialect", [Responses])
async def test_results_that_the_client_replays_serve_on_any_replica(connect, model):
    model.will(search("x"), Say("So [2]."))
    first = await (await connect()).ask(include=["web_search_call.results"])
    model.will(Say("Also [1] and [2]."))
    later = await (await connect()).ask([user(QUESTION), *first.items, user("More?")])
    assert (later.text, FOUND in model.requests[-1].raw) == (f"Also {ONE} and {TWO}.", True)


@pytest.mark.parametrize("dialect", [Responses])
async def test_previous_response_id_keeps_the_results_and_their_numbers(client, model):
    model.will(Say(calls=[("web_search", {"query": "a"}), WEATHER]), Say("So [2]."))
    first = await client.ask(own_tool=True)
    result = client.result(first.calls[0][0], "Rain.")
    second = await client.ask([result], own_tool=True, previous_response_id=first.whole["id"])
    assert (second.text, model.requests[-1].raw.count(FOUND)) == (f"So {TWO}.", 1)
    third = await client.ask([user("Sure?")], previous_response_id=second.whole["id"])
    assert (third.text, model.requests[-1].raw.count(FOUND)) == (f"So {TWO}.", 0)


@pytest.mark.parametrize(
    "other",
    [
        {"headers": {**ANN, "Cookie": "s=bob"}},
        {"headers": ANN, "user": "bob"},
        {"headers": ANN, "metadata": {"user_id": "bob"}},
    ],
)
async def test_no_other_user_of_a_shared_key_gets_them(sidecar, model, other):
    await complete(sidecar, messages=await turn_one(sidecar, model), **other)
    assert FOUND not in model.requests[-1].raw


async def test_earlier_sources_pass_the_present_domain_lists(sidecar, model):
    history = await turn_one(sidecar, model)
    plugins = [{"id": "web", "blocked_domains": ["example.com"]}]
    await complete(sidecar, headers=ANN, messages=history, plugins=plugins)
    assert [text in model.requests[-1].raw for text in (b"Zorblax 7.3", FOUND)] == [True, False]
