"""Whatever went wrong with a request, an admin can look it up afterwards."""

import asyncio
import re
from typing import get_args

import pytest
from aiohttp import web

from sidecar.tracing import REQUEST_ID_HEADER, LookupSpan, LookupStatus, NotOffered, RoundEnding, RoundSpan, Trace
from sidecar.types import FailureKind, Fallback, PageRead, PageStatus, StrategyReason
from tests.admin.conftest import providers
from tests.server.support import BOONS, CHAT, hits, read_until, request_body, until
from tests.standin import Say, error, search


async def ask(site, path=CHAT, headers=None, **fields):
    response = await site.proxy.post(path, json=request_body(**fields), headers=headers)
    await response.read()
    return response.headers[REQUEST_ID_HEADER]


async def page_of(site, request_id):
    return await site.tab(f"/requests/{request_id}")


async def listed(site, filters=""):
    return [row["id"] for row in (await site.get(f"/api/v1/requests?{filters}"))["requests"]]


async def test_a_hanging_provider_and_failed_pages_each_have_their_bar(pages, open_site, model, engine):
    async def hang(request):
        await asyncio.Event().wait()

    model.routes["/search"] = hang
    pages.html["/z"] = "<title>Z</title><p>Zorblax 7.3 is called Pale Heron, and it starts twice as fast.</p>"
    pages.routes["/closed"] = lambda: web.Response(status=403)
    engine.results = hits("https://example.org/z", "https://example.org/closed", "https://example.com/gone")
    entries = {"slow": {"type": "searxng", "url": model.url}, "web": {"type": "searxng", "url": engine.url}}
    site = await open_site(
        integrations={"search": {"strategy": "priority", "hedge_ms": 200, "providers": entries}},
        web_search={"page_wait_ms": 10_000},
    )
    model.will(search("otter tides", tokens=(210, 12)), Say("Zorblax 7.3 is called Pale Heron [1]."))
    request_id = await ask(site)

    trace = await site.get(f"/api/v1/requests/{request_id}")
    slow, healthy = trace["lookups"][0]["calls"]
    assert (slow["provider"], healthy["provider"], healthy["outcome"]) == ("slow", "web", "success")
    assert healthy["start"] > 0.19 and slow["seconds"] > healthy["seconds"]
    tab = await page_of(site, request_id)
    assert re.search(
        "Strategy Tool calls, since nothing says .* Citations 1 kept.* Round 1 210 tokens in, 12 out Called a"
        " tool .* web_search: otter tides 3 results from web · .* characters of evidence.* slow .*web Answered .*/z"
        " Cited Read .*/closed HTTP 403 Failed .*/gone HTTP 404 Failed .* Round 2",
        tab.text,
    ), tab.text
    starts = [float(x) for x in re.findall(r'<rect x="([\d.]+)%"', tab.html)]
    assert len(starts) == 8 and starts[0] < starts[3] < starts[-1] < 100
    assert "otter tides model m Success 1 of 3" in (await site.tab("/requests")).text
    assert await listed(site, "provider=slow") == [request_id]


@pytest.mark.parametrize(
    ("reply", "headers", "status", "words"),
    [
        (error(500, {"error": "hush"}), {}, "error", "The model server answered with HTTP 500."),
        (error(401, {"error": "hush"}), {BOONS: "off"}, "error", "The model server answered with HTTP 401."),
        (Say("hush"), {}, "success", "Search was offered, and the model did not use it."),
        (Say("hush"), {BOONS: "off"}, "success", "Search was not offered: a header or a field"),
    ],
)
async def test_a_request_that_failed_or_never_searched_has_a_row(site, model, reply, headers, status, words):
    model.will(reply)
    request_id = await ask(site, headers=headers)
    assert await listed(site, f"status={status}&searched=false") == [request_id]
    for tab in (await site.tab("/requests"), await page_of(site, request_id)):
        assert words in tab.text and "hush" not in tab.html
    assert (request_id in await site.get("/")) == (status == "error")


@pytest.mark.parametrize("path", [CHAT, "/api/chat", "/v1/responses", "/v1/messages"])
async def test_each_api_has_its_trace_in_the_api(site, path):
    request_id = await ask(site, path, stream=False)
    (row,) = (await site.get("/api/v1/requests"))["requests"]
    whole = await site.get(f"/api/v1/requests/{request_id}")
    assert row.items() <= whole.items() and (row["id"], row["http_status"]) == (request_id, 200)
    assert len(whole["rounds"]) == 1 and "began" not in whole


async def test_a_call_that_was_not_run_is_named(site, model):
    model.will(Say(calls=[("web_fetch", {"url": "https://made-up.example/hush"})]), Say("No."))
    tab = await page_of(site, await ask(site))
    assert "a call was not run, as its URL came from neither" in tab.text and "hush" not in tab.html


async def test_a_cached_search_and_results_without_pages_are_shown(open_site, model, engine):
    site = await open_site(web_search={"read_pages": False}, **providers(web={"type": "searxng", "url": engine.url}))
    model.will(search("tides"), Say("At six [2]."), search("tides"), Say("High tide is at six [2]."))
    await ask(site)
    text = (await page_of(site, await ask(site))).text
    assert "from the cache" in text and "https://example.com/tides Cited Snippet only" in text


async def test_a_client_that_left_is_no_red_error(site, model, engine):
    engine.handler = lambda request: asyncio.Event().wait()
    model.will(search("zorblax"))
    response = await site.proxy.post(CHAT, json=request_body(stream=True))
    await read_until(response, "zorblax")
    await until(lambda: engine.queries)
    response.close()
    await until(lambda: not site.services.active)
    for path in ("/audit", "/requests?status=cancelled", f"/requests/{response.headers[REQUEST_ID_HEADER]}"):
        tab = await site.tab(path)
        assert "The client left" in tab.text and not re.search('class="(pill bad|problem)', tab.html), path


async def test_audit_users_and_overview_lead_to_the_request(open_site, model):
    site = await open_site(users={"identify_by": "header"})
    model.will(search("<b>tides</b>"), Say("At six."))
    request_id = await ask(site, headers={"x-sidecar-user": "<i>ann"})
    assert (await site.get("/api/v1/audit"))["events"][0]["request_id"] == request_id
    (theirs,) = re.findall(r'href="(/requests\?user[^"]*)"', await site.get("/users"))
    for path in ("/", "/audit", theirs.replace("&amp;", "&"), f"/requests?id=+{request_id.upper()}"):
        html = await site.get(path)
        assert f'/requests/{request_id}"' in html and "<b>tides" not in html and "<i>ann" not in html, path


async def test_filters_and_paging(site, clock):
    def record(ago, **fields):
        trace = Trace(clock.time() - ago, "chat", ending="ok", **fields)
        site.services.store.traces.record(trace)
        return trace.id

    tides = [LookupSpan("web_search", 0, "Tide tables", status="success")]
    ids = [record(1, user="ann", seconds=9), record(2, user="bob", lookups=tides), record(3, user="ann", model="big")]
    for filters, found in {"slower_than=5": [0], "query=tide": [1], "user=ann": [0, 2], "model=big": [2]}.items():
        assert await listed(site, filters) == [ids[at] for at in found]
    first = await site.get("/api/v1/requests?limit=2")
    assert await listed(site, f"before={first['next']}") == ids[2:]

    for name, value in {"slower_than": "nan", "searched": "maybe", "status": "fine", "before": "x", "u": "a"}.items():
        response = await site.admin.get("/api/v1/requests", params={name: value})
        assert (response.status, list((await response.json())["error"]["fields"])) == (400, [name])
        assert (await site.tab(f"/requests?{name}={value}")).status == 400


async def test_an_unknown_id_is_a_404_and_a_stranger_gets_nothing(site):
    request_id = await ask(site)
    for path in ("/api/v1/requests/", "/requests/", "/requests?id="):
        assert [(await site.admin.get(path + other)).status for other in ("0" * 24, "x%00")] == [404, 404]
        assert (await site.browser.get(path + request_id, allow_redirects=False)).status in (303, 401)


async def test_every_outcome_that_a_trace_can_hold_has_its_words(site, clock):
    rounds = [RoundSpan(0, ending=ending) for ending in get_args(RoundEnding)]
    rounds += [RoundSpan(0, fallback=fallback, refused_calls=get_args(FailureKind)) for fallback in get_args(Fallback)]
    pages = tuple(PageRead("https://example.org/", status, 0) for status in get_args(PageStatus))
    lookups = [LookupSpan("web_search", 0, status=status, pages=pages) for status in get_args(LookupStatus)]
    traces = [Trace(clock.time(), "chat", not_offered=reason) for reason in get_args(NotOffered)]
    for reason in get_args(StrategyReason):
        traces.append(Trace(clock.time(), "chat", strategy="first", strategy_reason=reason, rounds=rounds))
    for trace in (*traces, Trace(clock.time(), "chat", lookups=lookups)):
        site.services.store.traces.record(trace)
        assert (await page_of(site, trace.id)).status == 200
