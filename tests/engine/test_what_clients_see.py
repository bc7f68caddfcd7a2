"""Citations, sources and progress lines in each API's own form, over sockets."""

import json

import pytest

from tests.completion import complete
from tests.protocols.chat.wire import X, calls, deltas, entry
from tests.protocols.common import FOUND
from tests.standin import Say, search

Z, TIDES = "https://example.org/z", "https://example.com/tides"
ONE, TWO = f"([1: example.org]({Z}))", f"([2: example.com]({TIDES}))"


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


async def test_a_tools_arguments_are_never_touched(sidecar, model):
    model.will(search("x"), Say(calls=[("weather", {"city": "Oslo [1]"})]))
    tools = [{"type": "function", "function": {"name": "weather"}}]
    assert (await complete(sidecar, tools=tools)).calls[0]["function"]["arguments"] == '{"city": "Oslo [1]"}'


@pytest.mark.parametrize("field", ["reasoning", "reasoning_content"])
async def test_markers_go_on_the_field_that_the_model_thinks_on(sidecar, model, field):
    model.will(deltas({field: "Hm."}, calls(entry(0, "a", "web_search", X))), deltas({field: "So."}, {"content": "A."}))
    deltas_sent = [sent["choices"][0]["delta"] for sent in (await complete(sidecar)).chunks]
    assert "".join(delta.get(field, "") for delta in deltas_sent) == "Hm.\n🔎 web_search: x\nSo."
    assert not any(delta.keys() & {"reasoning", "reasoning_content"} - {field} for delta in deltas_sent)


async def test_the_marker_shows_what_was_sent(sidecar, model, engine):
    model.will(search("mysql error DB_PASS=Sup3rS3cret"), Say("So."))
    completion = await complete(sidecar)
    assert completion.markers == [f"🔎 web_search: {engine.queries[0]}"]
    assert b"Sup3rS3cret" not in completion.raw


async def test_a_stream_is_counted_by_the_server_and_the_client_gets_no_usage_unasked(sidecar, model):
    model.will(search("x", tokens=(10, 201)), Say("So."))
    assert (await complete(sidecar, max_tokens=300)).usage is None
    assert model.requests[1].json["max_tokens"] == 99
