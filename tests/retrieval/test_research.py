"""A search reads its results' pages, as a client of the sidecar sees it."""

import asyncio

import pytest
from aiohttp import web

from sidecar.services import SERVICES
from sidecar.types import Caller, Query, Scope
from tests.completion import complete
from tests.server.support import told
from tests.standin import Say, search

FILLER = "".join(f"<p>On day {n} the harbour was quiet, and the boats stayed in.</p>" for n in range(300))
ARTICLE = f"<article>{FILLER}<p>The ferry leaves at six.</p>{FILLER.upper()}<p>Dogs travel free.</p></article>"
WALL = "<h1>Before you continue</h1><p>We use cookies to run this site.</p><p>Accept all</p><p>More options</p>"


def results(*urls):
    return [{"title": "A page", "url": url, "content": f"Snippet {at}."} for at, url in enumerate(urls)]


@pytest.fixture
def research(pages, start, engine, settings_for):
    """Starts a sidecar that has a cache, and gives a function that searches with its retriever."""
    pages.html["/"] = ARTICLE

    async def started(**web_search):
        integrations = {"search": {"providers": {"web": {"type": "searxng", "url": engine.url}}}}
        services = (await start(web_search=web_search, integrations=integrations)).app[SERVICES]

        async def statuses(text, caller=None, **query):
            findings = await services.retriever.retrieve(
                Query(text, **query), caller or Caller(), services.live.current, 4000
            )
            return [page.status for page in findings.pages]

        statuses.problem = lambda: services.retriever.problem(services.live.current)
        return statuses

    return started


async def test_pages_give_passages_and_the_rest_their_snippets_under_one_audit_event(pages, start, model, engine):
    pages.html |= {"/": ARTICLE, "/wall": WALL}
    pages.network.names["inner.example"] = ["10.0.0.1"]
    others = [
        "https://example.org/wall",
        "https://example.org/gone",
        "http://inner.example/",
        "https://forged.example/",
    ]
    engine.results = results("https://example.org/", *others)
    sidecar = await start(web_search={"evidence_chars": 600, "page_wait_ms": 30_000})
    model.will(search("when does the ferry leave"), search("dogs"), Say("Done."))
    await complete(sidecar, headers={"Authorization": "Bearer secret"})

    first, second = told(model.requests[2])
    assert "The ferry leaves at six." in first and "Dogs" not in first
    assert "Dogs travel free." in second and "leaves at six" not in second
    assert all(f"Snippet {at}." in first for at in range(1, 5)) and "cookies" not in first
    assert all(request.host == "example.org" and "Authorization" not in request.headers for request in pages.requests)
    services = sidecar.app[SERVICES]
    assert [event.pages for event in (await services.store.audit(limit=9))[0]] == [1, 1]
    for status in ("read", "wall", "failed", "refused", "unreachable"):  # the last has the wrong certificate
        assert services.metrics.registry.get_sample_value("sidecar_result_pages_total", {"status": status}) == 2


async def test_a_late_page_is_not_waited_for_and_a_given_one_is_not_read(research, pages, engine):
    engine.results = results("http://site.example/silent", "http://site.example/")
    engine.results[1]["content"] = "The provider read this page. " * 60
    assert await (await research(page_wait_ms=50))("ferry") == ["late", "given"]
    assert "http://site.example/" not in pages.opened


async def test_a_page_is_shared_and_cached_but_only_within_the_requests_lists(research, pages, engine):
    pages.routes["/away"] = lambda: web.Response(status=302, headers={"Location": "http://other.example/"})
    engine.results = results("http://site.example/away")
    statuses = await research(page_wait_ms=30_000)
    assert await asyncio.gather(statuses("ferry"), statuses("dogs")) == [["read"], ["read"]]
    assert await statuses("boats") == ["read"]
    assert pages.opened == ["http://site.example/away", "http://other.example/"]
    assert await statuses("ferry", scope=Scope(blocked=("other.example",))) == ["refused"]
    assert await statuses("ferry", read_pages=False) == []


async def test_private_hosts_open_only_what_they_list(research, pages, engine):
    pages.html.clear()  # a page that is reached is then "failed", with no parser to wait for
    pages.network.names = {"wiki.corp": ["10.0.0.1"], "a.corp": ["10.1.0.1"], "b.corp": ["10.0.0.1"]}
    pages.routes["/away"] = lambda: web.Response(status=302, headers={"Location": "http://b.corp/"})
    engine.results = results("http://wiki.corp/", "http://a.corp/", "http://b.corp/", "http://wiki.corp/away")
    statuses = await research(private_hosts=["Wiki.corp", "10.1.0.0/16"])
    assert await statuses("ferry") == ["failed", "failed", "refused", "refused"]


async def test_where_no_page_can_be_reached_it_says_so_until_one_answers(research, pages, engine):
    dead = ["dead.example", "gone.example", "lost.example"]
    pages.network.names = dict.fromkeys(dead, ())
    engine.results = results(*(f"http://{host}/" for host in dead))
    statuses = await research(page_wait_ms=30_000)
    one_request = Caller()
    for number in range(4):
        await statuses(f"a{number}", one_request)
        await statuses(f"b{number}", scope=Scope(("dead.example",)))
    assert not statuses.problem()

    await statuses("c")
    await statuses("d")
    assert "no result page can be reached" in statuses.problem()
    engine.results = results("http://site.example/gone")
    assert await statuses("f") == ["failed"]
    assert not statuses.problem()


async def test_sites_that_give_nothing_are_widened_and_the_model_is_told(sidecar, model):
    model.will(Say(calls=[("web_search", {"query": "q", "domains": ["ferry.example"]})]), Say("Done."))
    await complete(sidecar, messages=[{"role": "user", "content": "Look on ferry.example"}])
    (text,) = told(model.requests[1])
    assert "widened" in text and "High tide is at six." in text


@pytest.mark.parametrize("web_search", [True, "always"])
async def test_no_page_is_opened_for_cached_content_or_after_an_edit(start, model, pages, web_search):
    sidecar = await start(models={"*": {"web_search": web_search}})

    async def opened(**tool):
        pages.requests.clear()
        if web_search is True:
            model.will(Say(calls=[("web_search", {"query": "q"}), ("web_fetch", {"url": "http://site.example/"})]))
        body = {"model": "m", "input": "Sum up http://site.example/", "tools": [{"type": "web_search", **tool}]}
        reply = await sidecar.post("/v1/responses", json=body, headers={"Cookie": "a=1", "x-sidecar-user": "ann"})
        assert "web_search_call" in await reply.text()
        return pages.opened

    assert "http://site.example/" in await opened()
    assert {name for request in pages.requests for name in request.headers} == {
        *("Host", "User-Agent", "Accept", "Accept-Encoding")
    }
    assert await opened(external_web_access=False) == []
    await sidecar.app[SERVICES].live.edit({"web_search": {"read_pages": False}})
    assert await opened() == []
