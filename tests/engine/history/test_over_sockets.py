"""Follow-ups whose wire form matters: each client library sends an earlier answer back in its own way."""

import pytest

from tests.completion import complete
from tests.protocols.clients import QUESTION, Responses, user
from tests.protocols.common import FOUND, WEATHER
from tests.server.support import hits, metric, told
from tests.standin import Say, search

Z, TIDES = "https://example.org/z", "https://example.com/tides"
ONE, TWO = f"([1: example.org]({Z}))", f"([2: example.com]({TIDES}))"
ANN = {"Authorization": "Bearer ann"}


def cited(client, *urls):
    return [] if client.name == "ollama" else list(urls)


async def turn_one(sidecar, model):
    model.will(search("private words", reasoning="Private thoughts."), Say("So [2]."))
    text = (await complete(sidecar, headers=ANN, messages=[user(QUESTION)])).text
    return [user(QUESTION), {"role": "assistant", "content": text}, user("What else?")]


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


@pytest.mark.parametrize("again", [[], [search("x")]], ids=["no search", "found again"])
async def test_open_webui_gets_the_passages_of_an_earlier_source_once_it_is_cited(sidecar, model, again):
    messages = await turn_one(sidecar, model)
    model.will(*again, Say("Also [2], and [2]."))
    completion = await complete(sidecar, headers=ANN, messages=messages)
    events = [sent["event"] for sent in completion.chunks if "event" in sent]
    assert [event["data"]["document"] for event in events if event["type"] == "source"] == [[FOUND.decode()]]


async def test_a_link_known_only_from_the_assistants_text_is_not_trusted(start, model):
    history = await turn_one(await start(), model)
    restarted = await start()
    model.will(Say(calls=[("web_fetch", {"url": TIDES})]), Say(f"Again [2] {TWO}"))
    completion = await complete(restarted, headers=ANN, messages=history)
    assert (completion.text, completion.annotations) == (f"Again [2] {TWO}", [])
    assert "Only a URL" in told(model.requests[-1])[0]
    assert metric(restarted, "citations_total", verdict="found") == 0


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


async def test_another_cookie_beside_a_shared_key_gets_no_results(sidecar, model):
    await complete(sidecar, messages=await turn_one(sidecar, model), headers={**ANN, "Cookie": "s=bob"})
    assert FOUND not in model.requests[-1].raw
