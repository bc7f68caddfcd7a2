"""The scraper's stand-in gives replies in the shape of Firecrawl's `POST /v2/scrape`."""

from types import SimpleNamespace

import pytest
from aiohttp import web

from sidecar.types import Scope
from tests.retrieval.pages.network import redirect, reply

APP = "http://site.example/app"
SHELL = '<div id="root">Loading</div><script src="/app.js"></script>'


@pytest.fixture
def scraper(reading, pages):
    scraper = SimpleNamespace(calls=[], metadata={}, reply=None)

    async def scrape(request):
        call = await request.json()
        scraper.calls.append(call)
        metadata = {"title": "Ferry", "sourceURL": call["url"], "url": call["url"], "statusCode": 200}
        data = {"markdown": "# Times\n\nIt leaves at **six**.", "metadata": metadata | scraper.metadata}
        return scraper.reply() if scraper.reply else web.json_response({"success": True, "data": data})

    pages.handlers["/v2/scrape"] = scrape
    pages.html["/app"] = SHELL
    pages.network.names["inner.example"] = ["10.0.0.1"]
    reading.options["scraper"] = {"url": "http://scraper.example", "key": "fc-key"}
    return scraper


async def test_a_page_that_needs_scripts_is_read_by_the_scraper_which_alone_gets_the_key(reading, pages, scraper):
    text, read = await reading.open(APP)
    assert (text, read.reason) == ("It leaves at six.", "by the scraper")
    assert [request.headers.get("Authorization") for request in pages.requests] == [None, "Bearer fc-key"]
    private = {"maxAge": 300_000, "storeInCache": False, "skipTlsVerification": False}
    assert scraper.calls == [{"url": APP, "formats": ["markdown"], "timeout": 15_000, **private}]


async def test_a_shell_s_description_stands_in_only_when_the_scraper_fails(reading, pages, scraper):
    pages.html["/app"] = pages.html["/other"] = f'<meta name="description" content="Ferry times.">{SHELL}'
    assert (await reading.open(APP))[0] == "It leaves at six."
    scraper.reply = lambda: web.Response(status=500)
    assert (await reading.open("http://site.example/other"))[0] == "Ferry times."


async def test_a_page_behind_a_bot_check_is_scraped_once_for_all(reading, pages, scraper):
    pages.routes["/walled"] = reply(b"Just a moment", status=403, **{"Cache-Control": "private, no-store"})
    assert [await reading.search("http://site.example/walled") for _ in range(2)] == [["read"]] * 2
    assert len(scraper.calls) == 1


async def test_it_is_not_asked_for_what_we_read_or_what_no_browser_could(reading, pages, scraper):
    pages.routes |= {"/photo": reply(b"GIF89a", "image/gif"), "/loop": redirect("/loop")}
    paths = ["/", "/gone", "/photo", "/loop", "/app?secret"]
    assert await reading.search(*(f"http://site.example{path}" for path in paths)) == ["read", *["failed"] * 3, "wall"]
    assert not scraper.calls


@pytest.mark.parametrize("target", ["http://inner.example/app", "http://blocked.example/app", "ftp://site.example/"])
async def test_it_is_not_asked_after_a_refusal_at_any_hop(reading, pages, scraper, target):
    reading.options["blocked_domains"] = ["blocked.example"]
    pages.routes["/away"] = redirect(target)
    assert await reading.search(target, "http://site.example/away") == ["refused"] * 2
    assert not scraper.calls


async def test_it_gets_no_name_that_cannot_be_checked(reading, pages, scraper):
    pages.network.names["unknown.example"] = []
    pages.routes["/away"] = redirect("http://unknown.example/")
    assert await reading.search("http://unknown.example/", "http://site.example/away") == ["unreachable"] * 2
    assert not scraper.calls


@pytest.mark.parametrize("final_url", ["http://inner.example/", "http://blocked.example/", "file:///notes.txt"])
@pytest.mark.parametrize("field", ["url", "sourceURL"])
async def test_its_reply_is_dropped_if_it_ended_where_we_would_not_go(reading, scraper, field, final_url):
    scraper.metadata = {"url": None, field: final_url}
    assert (await reading.failure(APP, scope=Scope(blocked=("blocked.example",)))).status == "wall"
    assert len(scraper.calls) == 1


@pytest.mark.parametrize(("address", "status"), [("93.184.216.34", "wall"), ("10.0.0.2", "read")])
async def test_a_private_page_goes_only_to_a_private_scraper(reading, pages, scraper, address, status):
    reading.options["private_hosts"] = ["inner.example"]
    pages.network.names["scraper.example"] = [address]
    pages.routes["/away"] = redirect("http://inner.example/app")
    assert await reading.search("http://inner.example/app", "http://site.example/away") == [status] * 2
    assert bool(scraper.calls) == (status == "read")


@pytest.mark.parametrize(
    ("answer", "reason"),
    [
        (reply(b"{}", status=402), "HTTP 402"),
        (redirect("http://site.example/"), "HTTP 302"),
        (reply(b"<html>"), "its reply is not Firecrawl's"),
        (reply(b'{"success": false, "error": "fc-key"}'), "it reports a failure"),
        (reply(b'{"success": true, "data": {"metadata": {"statusCode": 403}}}'), "the page gave it HTTP 403"),
        (reply(b'{"success": true, "data": {"markdown": ""}}'), "no text without scripts"),
    ],
)
async def test_its_failure_leaves_the_pages_own_with_both_reasons(reading, scraper, answer, reason):
    scraper.reply = answer
    failure = await reading.failure(APP)
    assert failure.status == "wall"
    assert failure.reason.endswith(f"; scraper: {reason}")
