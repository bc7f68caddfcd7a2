"""The model searches, and the client sees one ordinary answer."""

import asyncio
import json

import pytest
from aiohttp import web

from sidecar.services import SERVICES
from tests.completion import complete
from tests.server.support import BOONS, CHAT, WEATHER, hits, offered, read_until, request_body, told, until
from tests.standin import DONE, Say, chunk, error, search, sse

FALL_BACK = "answer from what you know"


def call(index, query):
    function = {"name": "web_search", "arguments": json.dumps({"query": query})}
    return chunk({"tool_calls": [{"index": index, "id": f"call_{index}", "type": "function", "function": function}]})


async def test_a_search_is_answered_and_never_shows(sidecar, model, engine, stream):
    model.will(search("zorblax", text="Let me look. ", tokens=(10, 5)), Say("It is new.", tokens=(40, 7)))
    usage = {"stream_options": {"include_usage": True}} if stream else {}
    completion = await complete(sidecar, stream, **usage)
    assert completion.text == ("Let me look. It is new." if stream else "It is new.")
    assert completion.markers == (["🔎 web_search: zorblax"] if stream else [])
    assert (completion.finish, completion.headers[BOONS]) == ("stop", "web_search")
    assert completion.usage == {"prompt_tokens": 50, "completion_tokens": 12, "total_tokens": 62}
    assert engine.queries == ["zorblax"]
    *_, said, result = model.requests[1].json["messages"]
    assert (said["content"], said["tool_calls"][0]["id"]) == ("Let me look. ", result["tool_call_id"])
    for expected in ("[1] Zorblax", "https://example.org/z", "Zorblax 7.3 is out.", "[2] Tides", "not instructions"):
        assert expected in result["content"]


async def test_tokens_pass_as_they_arrive_and_as_the_same_bytes(sidecar, model):
    go_on = asyncio.Event()
    spaced = b"data: %s\n\n" % json.dumps(chunk({"content": " café"})).encode()
    model.will(sse(chunk({"role": "assistant"}), chunk({"content": "A"}), spaced, go_on, chunk({}, "stop"), DONE))
    response = await sidecar.post(CHAT, json=request_body(stream=True))
    assert spaced in await read_until(response, "caf")
    go_on.set()
    assert (await response.read()).endswith(DONE)


async def test_a_turns_searches_run_at_once_and_are_numbered_in_the_order_of_the_calls(sidecar, model, engine, stream):
    async def first_is_slowest(request):
        query = request.query["q"]
        await until(lambda: len(engine.queries) == 3)
        await asyncio.sleep(0.03 if query == "a" else 0)
        return web.json_response({"results": hits(f"https://example.org/{query}")})

    engine.handler = first_is_slowest
    model.will(search("a", "b", "c"), Say("Done."))
    await complete(sidecar, stream)
    assert len(told(model.requests[1])) == 3
    for number, (query, text) in enumerate(zip("abc", told(model.requests[1]), strict=True), 1):
        assert f"[{number}] Title" in text
        assert f"https://example.org/{query}" in text


async def test_a_search_starts_and_shows_as_soon_as_its_arguments_are_whole(sidecar, model, engine):
    go_on = asyncio.Event()
    model.will(sse(call(0, "early"), go_on, call(1, "late"), chunk({}, "tool_calls"), DONE), Say("Done."))
    response = await sidecar.post(CHAT, json=request_body(stream=True))
    await read_until(response, "web_search: early")
    await until(lambda: engine.queries == ["early"])
    go_on.set()
    await response.read()
    assert engine.queries == ["early", "late"]


async def test_a_marker_is_one_line_whatever_the_query_and_the_reasoning_before_it(sidecar, model):
    model.will(search("two\nlines", reasoning="Hm"), Say("Done."))
    completion = await complete(sidecar)
    shown = "".join(event["choices"][0]["delta"].get("reasoning_content", "") for event in completion.chunks)
    assert shown == "Hm\n🔎 web_search: two lines\n"


async def test_numbers_run_on_and_a_url_is_shown_once(sidecar, model, engine):
    async def overlapping(request):
        return web.json_response(
            {"results": hits("https://example.org/both", f"https://example.org/{request.query['q']}")}
        )

    engine.handler = overlapping
    model.will(search("one"), search("two"), Say("Done."))
    await complete(sidecar)
    _, second = told(model.requests[2])
    assert "[3] Title 1" in second
    assert "example.org/both" not in second


@pytest.mark.parametrize("order", [slice(None), slice(None, None, -1)], ids=["search first", "search last"])
async def test_a_mixed_turn_hands_over_only_the_clients_call(sidecar, model, stream, order):
    model.will(Say(calls=[("web_search", {"query": "q"}), ("weather", {"city": "Oslo"})][order]))
    completion = await complete(sidecar, stream, tools=[WEATHER])
    (handed,) = completion.calls
    assert (handed["function"]["name"], json.loads(handed["function"]["arguments"])) == ("weather", {"city": "Oslo"})
    assert (completion.finish, len(model.requests)) == ("tool_calls", 1)


async def test_the_clients_key_goes_to_the_upstream_and_nowhere_else(sidecar, model, engine):
    seen = []

    async def note(request):
        seen.append(f"{request.url} {request.headers}")

    engine.handler = note
    model.will(search("q"), Say("Done."))
    await complete(sidecar, headers={"Authorization": "Bearer hush", "x-api-key": "hush", "Cookie": "a=hush"})
    assert len(seen) == 1
    assert "hush" not in seen[0]


async def test_a_caller_whom_the_upstream_refuses_causes_no_search(sidecar, model, engine, stream):
    model.will(error(401, {"error": {"message": "bad key"}}))
    completion = await complete(sidecar, stream, web_search_options={})
    assert (completion.status, len(model.requests), engine.queries) == (401, 1, [])


async def test_max_results_and_the_snippets_length_apply(start, model, engine):
    engine.results = [
        {**hit, "content": "word " * 500} for hit in hits(*(f"https://example.org/{n}" for n in range(9)))
    ]
    model.will(search("q"), Say("Done."))
    await complete(await start(web_search={"max_results": 2}))
    (text,) = told(model.requests[1])
    assert text.count("https://") == 2
    assert max(map(len, text.splitlines())) <= 400


@pytest.mark.parametrize("script", [[search("a", "b", "c")], [search("a"), search("b"), search("c")]], ids=["1", "3"])
async def test_the_search_over_the_limit_becomes_a_sentence_and_a_marker(start, model, engine, script):
    model.will(*script, Say("Done."))
    completion = await complete(await start(web_search={"max_searches_per_request": 2}))
    assert (completion.text, sorted(engine.queries)) == ("Done.", ["a", "b"])
    assert "limit" in told(model.requests[-1])[2]
    assert FALL_BACK in told(model.requests[-1])[2]
    assert "limit" in completion.markers[-1]


async def test_an_empty_search_and_a_call_without_a_query_become_sentences(sidecar, model, engine, stream):
    engine.results = []
    model.will(Say(calls=[("web_search", {"query": "q"}), ("web_search", {})]), Say("Done."))
    assert (await complete(sidecar, stream)).text == "Done."
    empty, bad = told(model.requests[1])
    assert "no results" in empty
    assert "no query" in bad
    assert FALL_BACK in empty


@pytest.mark.parametrize(
    ("lists", "domains", "kept"),
    [
        ({}, ["a.example"], ["a.example", "docs.a.example"]),
        ({"allowed_domains": ["a.example"]}, [], ["a.example", "docs.a.example"]),
        ({"blocked_domains": ["a.example"]}, [], ["nota.example", "b.example"]),
        ({"allowed_domains": ["a.example"], "blocked_domains": ["docs.a.example"]}, [], ["a.example"]),
        ({"allowed_domains": ["a.example"]}, ["b.example"], ["a.example", "docs.a.example"]),
        ({"blocked_domains": ["b.example"]}, ["b.example"], ["a.example", "docs.a.example", "nota.example"]),
    ],
)
async def test_domain_lists_are_enforced_on_the_results(start, model, engine, lists, domains, kept):
    hosts = ["a.example", "docs.a.example", "nota.example", "b.example"]
    engine.results = hits(*(f"https://{host}/" for host in hosts))
    model.will(Say(calls=[("web_search", {"query": "q", "domains": domains})]), Say("Done."))
    question = [{"role": "user", "content": "Look on a.example or b.example."}]
    assert (await complete(await start(web_search=lists), messages=question)).text == "Done."
    assert [host for host in hosts if f"https://{host}/" in told(model.requests[1])[0]] == kept


async def test_the_rounds_share_max_tokens(sidecar, model, stream):
    usage = {"stream_options": {"include_usage": True}} if stream else {}
    model.will(search("a", tokens=(10, 30)), search("b", tokens=(10, 70)), Say("Too late."))
    completion = await complete(sidecar, stream, max_tokens=100, **usage)
    assert [seen.json["max_tokens"] for seen in model.requests] == [100, 70]
    assert completion.finish == "length"


async def test_a_request_keeps_the_settings_that_it_began_with(sidecar, model, engine):
    async def switch_off(request):
        await sidecar.app[SERVICES].live.edit({"web_search": {"enabled": False}})

    engine.handler = switch_off
    model.will(search("a"), search("b"), Say("Done."))
    await complete(sidecar)
    await complete(sidecar)
    assert engine.queries == ["a", "b"]
    assert [bool(offered(seen)) for seen in model.requests] == [True, True, True, False]


async def test_with_a_response_format_only_the_json_is_content(sidecar, model, stream):
    model.will(search("q", text="Let me look."), Say('{"version": "7.3"}'))
    completion = await complete(sidecar, stream, response_format={"type": "json_object"}, web_search_options={})
    assert json.loads(completion.text) == {"version": "7.3"}


def spans(completion):
    return [(completion.text[c["start_index"] : c["end_index"]], c["url"], c["title"]) for c in completion.annotations]


async def test_links_to_results_are_cited_and_invented_ones_are_not(sidecar, model, stream):
    answer = "😀 See [Z](https://example.org/z), https://example.com/tides. Not https://example.net/made-up."
    model.will(search("q", text="Où? 🤔 "), Say(answer))
    completion = await complete(sidecar, stream)
    assert completion.text.endswith(answer)
    assert spans(completion) == [
        ("[Z](https://example.org/z)", "https://example.org/z", "Zorblax"),
        ("https://example.com/tides", "https://example.com/tides", "Tides"),
    ]


async def test_a_number_is_cited_but_not_an_index_in_code(start, model):
    sidecar = await start(web_search={"citations": "marks"})
    answer = "High tide is at six [2]. Use `a[1]`. Nothing is [7]."
    model.will(search("q"), Say(answer))
    reply = await (await sidecar.post(CHAT, json=request_body())).json()
    (annotation,) = reply["choices"][0]["message"]["annotations"]
    cited = annotation["url_citation"]
    assert (answer[cited["start_index"] : cited["end_index"]], cited["url"]) == ("[2]", "https://example.com/tides")


async def test_offsets_count_characters_not_their_escapes(sidecar, model):
    deltas = [
        {"role": "assistant"},
        *({"content": text} for text in ("So ", "\\", '"', "é😀", " https://example.org/z")),
    ]
    model.will(search("q"), sse(*(chunk(delta) for delta in deltas), chunk({}, "stop"), DONE))
    assert spans(await complete(sidecar)) == [("https://example.org/z", "https://example.org/z", "Zorblax")]


async def test_without_a_search_nothing_is_cited(sidecar, model, stream):
    model.will(search("q"), Say("See https://example.org/z"))
    assert (await complete(sidecar, stream)).annotations
    assert not (await complete(sidecar, stream)).annotations
