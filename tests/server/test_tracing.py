"""Each request on a model API leaves one trace, which tells why its answer was wrong or slow."""

import asyncio

import msgspec
import pytest

from sidecar.tracing import REQUEST_ID_HEADER
from tests.completion import complete
from tests.server.support import BOONS, CHAT, read_until, request_body, until, user
from tests.standin import Say, error, search

OWN_SEARCH = {"type": "function", "function": {"name": "web_search", "parameters": {}}}


async def test_a_searched_request_has_its_rounds_and_its_lookup_in_order(sidecar, model, traces, stream):
    model.will(search("zorblax", tokens=(10, 5)), Say("Zorblax 7.3 is out [1].", tokens=(40, 7)))
    await complete(sidecar, stream, stream_options={"include_usage": True})

    (trace,) = traces
    assert (trace.api, trace.model, trace.status, trace.ending) == ("chat", "m", 200, "ok")
    assert (trace.strategy, trace.strategy_reason, trace.not_offered) == ("tools", "default", None)
    rounds = [(span.ending, span.status, span.prompt_tokens, span.completion_tokens) for span in trace.rounds]
    assert rounds == [("called_our_tool", 200, 10, 5), ("answered", 200, 40, 7)]
    (lookup,) = trace.lookups
    assert (lookup.tool, lookup.subject, lookup.status, lookup.provider) == ("web_search", "zorblax", "success", "web")
    assert [page.url for page in lookup.pages] == ["https://example.org/z", "https://example.com/tides"]
    assert 0 < lookup.evidence_chars <= lookup.evidence_limit
    assert trace.citations.found == 1
    first, second = trace.rounds
    assert first.start < lookup.start < lookup.start + lookup.seconds <= second.start < trace.first_answer
    assert second.start + second.seconds <= trace.seconds


@pytest.mark.parametrize("path", [CHAT, "/api/chat", "/v1/responses", "/v1/messages"])
@pytest.mark.parametrize(
    ("body", "reply"),
    [
        pytest.param(request_body(stream=True), Say("Hello."), id="streamed"),
        pytest.param(request_body(stream=False), Say("Hello."), id="whole"),
        pytest.param(request_body(stream=False), error(401, {}), id="refused"),
        pytest.param([], error(400, {}), id="not an object"),
    ],
)
async def test_every_response_names_its_trace(sidecar, model, traces, path, body, reply):
    model.will(reply)
    response = await sidecar.post(path, json=body, headers={REQUEST_ID_HEADER: "chosen-by-the-client"})
    await response.read()
    await until(lambda: traces)
    assert response.headers.getall(REQUEST_ID_HEADER) == [traces[0].id] != ["chosen-by-the-client"]


async def test_other_traffic_has_no_trace(sidecar, traces):
    response = await sidecar.get("/v1/models")
    assert (response.status, REQUEST_ID_HEADER in response.headers, traces) == (200, False, [])


@pytest.mark.parametrize(
    ("settings", "fields", "reason"),
    [
        ({"web_search": {"enabled": False}}, {}, "switched_off"),
        ({"models": {"m": {"web_search": False}}}, {}, "model_rule"),
        ({"models": {"m": {"web_search": "on_request"}}}, {}, "not_asked"),
        ({}, {"headers": {BOONS: "off"}}, "declined"),
        ({}, {"headers": {"x-sidecar-task": "title"}}, "background_job"),
        ({}, {"tools": [OWN_SEARCH]}, "client_has_search"),
    ],
)
async def test_a_request_without_search_says_why(start, traces, settings, fields, reason):
    await complete(await start(**settings), stream=False, **fields)
    (trace,) = traces
    assert (trace.not_offered, trace.strategy, [span.ending for span in trace.rounds]) == (reason, None, ["relayed"])


async def test_a_failing_model_server_shows_in_each_round(sidecar, model, traces):
    model.will(error(500, {"error": "hush"}))
    await complete(sidecar)
    (trace,) = traces
    assert [(span.status, span.fallback) for span in trace.rounds] == [(500, None), (500, "plain")]
    assert (trace.status, trace.ending) == (500, "upstream_error")


async def test_a_model_server_that_is_down_shows_as_unreachable(sidecar, model, traces):
    await model.server.close()
    await complete(sidecar)
    assert [(span.ending, span.status) for span in traces[0].rounds] == [("unreachable", 0)]
    assert (traces[0].status, traces[0].ending) == (502, "upstream_error")


async def test_a_client_that_leaves_during_a_search_is_named_as_the_cause(sidecar, model, engine, traces):
    engine.handler = lambda request: asyncio.Event().wait()
    model.will(search("zorblax"))
    response = await sidecar.post(CHAT, json=request_body(stream=True))
    await read_until(response, "zorblax")
    await until(lambda: engine.queries)
    response.close()
    await until(lambda: traces)
    (lookup,) = traces[0].lookups
    assert (traces[0].ending, lookup.status, lookup.subject) == ("cancelled", "cancelled", "zorblax")
    assert "client left" in lookup.reason


async def test_it_holds_no_conversation_page_text_error_body_or_secret(sidecar, model, engine, traces):
    key = "sk-hush0123456789abcdefghijklmnop"
    engine.results = [{"title": "hush", "url": f"https://example.org/z?token={key}", "content": "hush page"}]
    model.will(search(f"why is {key} refused", text="hush"), error(400, {"error": "hush"}), Say("hush answer [1]"))
    await complete(sidecar, headers={"Authorization": f"Bearer {key}"}, messages=[user("hush question")])
    (trace,) = traces
    assert (len(trace.rounds), len(trace.lookups[0].pages)) == (3, 1)
    assert b"hush" not in msgspec.json.encode(trace)
