"""A wiki that is found but never read is named, with its fix."""

import pytest
from aiohttp import web

from tests.admin.conftest import providers
from tests.completion import complete
from tests.server.support import hits
from tests.standin import Say, search


@pytest.fixture
def wiki(pages, model):
    async def find(request):
        return web.json_response([{"link": "https://site.example/a", "title": "A", "snippet": "About otters."}])

    model.routes["/wiki"] = find
    model.will(lambda body: search("tides") if len(body["messages"]) < 3 else Say("At six."))
    return {"type": "http", "url": f"{model.url}/wiki"}


async def needs_after_a_search(site):
    await complete(site.proxy)
    return " ".join((await site.get("/api/v1/status"))["needs_you"])


@pytest.mark.parametrize("merge", [False, True])
async def test_a_private_wiki_is_named_until_its_pages_can_be_read(pages, wiki, open_site, engine, merge):
    pages.network.names["site.example"] = ["10.0.0.1"]
    pages.routes["/a"] = lambda: web.Response(status=401)
    others = {"web": {"type": "searxng", "url": engine.url}} if merge else {}
    site = await open_site(web_search={"page_wait_ms": 10_000}, **providers(wiki=wiki | {"merge": merge}, **others))

    advice = "add site.example to “Private hosts”"
    tested = await (await site.tab("/providers")).press("Test wiki")
    assert advice in tested.text and "It works" not in tested.text
    assert "site.example are refused" in await needs_after_a_search(site)
    assert advice in (await site.tab("/")).text and advice in (await site.tab("/providers")).text

    await site.services.live.edit({"web_search": {"private_hosts": ["site.example"]}})
    assert "All is well" in (await site.tab("/")).text
    assert "site.example answer with HTTP 401" in await needs_after_a_search(site)
    pages.html["/a"] = "<title>A</title><p>Otters sleep at high tide, which is at six in the morning here.</p>"
    assert await needs_after_a_search(site) == ""


async def test_public_sites_that_refuse_the_sidecar_are_no_alarm(pages, wiki, open_site, engine):
    engine.results = hits("https://example.org/a")
    pages.routes["/a"] = lambda: web.Response(status=401)
    assert await needs_after_a_search(await open_site()) == ""
