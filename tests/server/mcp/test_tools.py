"""What the tools give, to whom, and what a call leaves behind."""

import asyncio
import re

import pytest
from aiohttp import web

from sidecar.services import SERVICES
from sidecar.tracing import REQUEST_ID_HEADER
from tests.server.mcp.support import bearer, call, listed, send
from tests.server.support import BOONS, CHAT, hits, request_body

USERS = {"identify_by": "header", "header": "X-User"}
ADA, BOB = {"X-User": "ada"}, {"X-User": "bob"}
WIKI = "http://wiki.corp.example/plan"
CLOSED = "Error: A private page is opened only at a URL that web_search gave you"


def manual(sections):
    return "<title>Manual</title>" + "".join(
        f"<h2 id=s{n}>Step {n}</h2><p>Valve {n} opens at {n * 7} bar. {'Check the seal first. ' * (n % 9 + 1)}</p>"
        for n in range(sections)
    )


def valves(text):
    return [int(number) for number in re.findall(r"Valve (\d+) opens", text)]


async def test_the_parts_of_a_page_hold_all_of_it_once(pages, start):
    pages.html["/manual"] = manual(300)
    sidecar = await start(mcp=True)
    url = "https://example.org/manual"
    total = int(re.search(r"part 1 of (\d+)", await call(sidecar, "web_fetch", url=url))[1])
    parts = [await call(sidecar, "web_fetch", url=url, part=part) for part in range(1, total + 2)]

    assert total > 2
    assert valves("".join(parts)) == list(range(300))
    assert parts[-1].startswith(f"There is no part {total + 1}")


async def test_a_question_or_an_anchor_leads_into_a_long_page(pages, start):
    pages.html["/manual"] = manual(300)
    sidecar = await start(mcp=True)
    url = "https://example.org/manual"
    assert 271 in valves(await call(sidecar, "web_fetch", url=url, question="When does valve 271 open?"))
    assert valves(await call(sidecar, "web_fetch", url=f"{url}#s250"))[0] == 250


async def test_the_same_search_gives_its_text_again(start):
    sidecar = await start(mcp=True)
    first, second = [await call(sidecar, "web_search", query="zorblax") for _ in range(2)]
    assert "Zorblax 7.3 is out." in first
    assert first == second


async def test_calls_at_once_each_get_their_own_result(start, engine):
    async def echo(request):
        return web.json_response({"results": hits(f"https://example.org/{request.query['q']}")})

    engine.handler = echo
    sidecar = await start(mcp=True)
    texts = await asyncio.gather(*(call(sidecar, "web_search", bearer(n), query=f"q{n}") for n in range(10)))
    assert [re.findall(r"example.org/q(\d)", text) for text in texts] == [[str(n)] for n in range(10)]


@pytest.mark.parametrize(
    ("name", "arguments", "cause"),
    [
        ("web_search", {}, "The call had no query"),
        ("web_search", {"query": 7}, "The call had no query"),
        ("web_fetch", {"question": "Why?"}, "The call had no url"),
        ("web_fetch", {"url": "https://example.org/z", "part": -1}, "a whole number from 1"),
        ("web_fetch", {"url": "ftp://example.org/a"}, "Only http and https"),
        ("web_fetch", {"url": "https://example.org/gone"}, "status 404"),
        ("web_fetch", {"url": "https://example.net/"}, "domain is not allowed"),
        ("web_fetch", {"url": "http://inside.example/"}, "not at a public address"),
    ],
)
async def test_a_call_that_fails_names_the_cause(pages, start, name, arguments, cause):
    pages.network.names["inside.example"] = ["10.0.0.5"]
    sidecar = await start(mcp=True, web_search={"blocked_domains": ["example.net"]})
    text = await call(sidecar, name, **arguments)
    assert text.startswith("Error: ")
    assert cause in text


@pytest.fixture(params=["by_name", "by_network", "at_a_public_address"])
async def with_wiki(request, pages, start, engine):
    """A sidecar whose search finds one page of a private wiki."""
    if request.param != "at_a_public_address":
        pages.network.names["wiki.corp.example"] = ["10.0.0.5"]
    pages.html |= {"/plan": "<p>The plan is called Kestrel.</p>", "/salaries": "<p>Ada earns a lot.</p>"}
    pages.routes["/away"] = lambda: web.Response(status=302, headers={"Location": WIKI})
    engine.results = hits(WIKI)
    private_hosts = ["10.0.0.0/8" if request.param == "by_network" else "wiki.corp.example"]
    integrations = {"search": {"providers": {"web": {"type": "searxng", "url": engine.url}}}}  # with the cache on
    return await start(mcp=True, users=USERS, integrations=integrations, web_search={"private_hosts": private_hosts})


async def test_a_private_page_opens_only_for_the_caller_whose_search_returned_it(with_wiki):
    assert (await call(with_wiki, "web_fetch", ADA, url=WIKI)).startswith(CLOSED)
    await call(with_wiki, "web_search", ADA, query="plan")
    assert "Kestrel" in await call(with_wiki, "web_fetch", ADA, url=f"{WIKI}#top")

    for other in BOB, {}, ADA | bearer("another-key"):
        assert (await call(with_wiki, "web_fetch", other, url=WIKI)).startswith(CLOSED)


async def test_a_search_opens_no_other_private_url(with_wiki, pages):
    await call(with_wiki, "web_search", ADA, query="plan")
    for url in "http://wiki.corp.example/salaries", f"{WIKI}?action=delete", "http://example.org/away":
        assert (await call(with_wiki, "web_fetch", ADA, url=url)).startswith(CLOSED)
    assert pages.opened == [WIKI, "http://example.org/away"]


async def test_calls_count_against_their_user_alone(pages, start, engine):
    pages.html["/z"] = "<p>Zorblax is out.</p>"
    sidecar = await start(mcp=True, users=USERS | {"rate_limit": "1/hour"})
    for name, arguments in ("web_search", {"query": "zorblax"}), ("web_fetch", {"url": "https://example.org/z"}):
        texts = [await call(sidecar, name, user, **arguments) for user in (ADA, ADA, BOB)]
        assert ["rate limit exceeded" in text for text in texts] == [False, True, False]
    assert len(engine.queries) == 2


async def test_a_call_leaves_a_trace_and_an_audit_event_without_its_key(start, engine, traces):
    key, parent = "plain-words-and-42-as-a-key", "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"
    sidecar = await start(mcp=True, users=USERS)
    params = {"name": "web_search", "arguments": {"query": f"zorblax {key}"}, "_meta": {"traceparent": parent}}
    response = await send(sidecar, "tools/call", params, ADA | bearer(key))

    (trace,) = traces
    assert (trace.id, trace.api, trace.user) == (response.headers[REQUEST_ID_HEADER], "mcp", "ada")
    assert (trace.ending, trace.traceparent, trace.lookups[0].status) == ("ok", parent, "success")
    (event,), _ = await sidecar.app[SERVICES].store.audit(limit=9)
    assert (event.user, event.query, engine.queries) == ("ada", "zorblax [redacted]", ["zorblax"])
    assert event.request_id == trace.id
    assert 0 < trace.lookups[0].evidence_chars <= trace.lookups[0].evidence_limit


async def test_a_tool_that_is_switched_off_is_neither_listed_nor_run(pages, start):
    sidecar = await start(mcp=True, web_search={"read_pages": False})
    assert [tool["name"] for tool in await listed(sidecar)] == ["web_search"]
    assert "switched off" in await call(sidecar, "web_fetch", url="https://example.org/z")
    assert pages.opened == []


@pytest.mark.parametrize(
    ("name", "has_description", "is_offered"),
    [
        ("mcp__sidecar__web_search", False, False),
        ("sidecar_web_search", False, False),
        ("web_search_mcp_sidecar", False, False),
        ("tool_17", True, False),
        ("code_search", False, True),
    ],
)
async def test_a_client_with_the_mcp_tool_is_not_offered_search_again(start, name, has_description, is_offered):
    sidecar = await start(mcp=True)
    description = (await listed(sidecar))[0]["description"] if has_description else ""
    tools = [{"type": "function", "function": {"name": name, "description": description}}]
    response = await sidecar.post(CHAT, json=request_body(tools=tools))
    assert (BOONS in response.headers) == is_offered


@pytest.mark.parametrize("url", ["example.org/manual", "example.org:443/manual?from=https://example.com/"])
async def test_a_url_without_a_scheme_is_opened_over_https(pages, start, url):
    pages.html["/manual"] = manual(3)
    assert valves(await call(await start(mcp=True), "web_fetch", url=url)) == [0, 1, 2]
    assert pages.requests[0].secure
