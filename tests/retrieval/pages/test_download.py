"""A page is asked for as a browser would ask, and is shared only as the site allows."""

import asyncio
import gc
import string
import tracemalloc
from contextlib import suppress
from importlib.metadata import version

import pytest
from aiohttp import web
from hypothesis import given
from hypothesis import strategies as st
from yarl import URL

from sidecar.retrieval.pages.address import as_sent, refresh_target
from sidecar.retrieval.pages.shares import MB
from sidecar.types import Result
from tests.retrieval.pages.network import PUBLIC, redirect, reply
from tests.retrieval.socks import socks_proxy


async def test_a_cookie_lasts_for_one_read_and_stays_with_its_site(reading, pages):
    async def gate(request):
        if request.cookies.get("seen") != "a/b=":
            return web.Response(status=302, headers={"Location": request.path_qs, "Set-Cookie": "seen=a/b="})
        return web.Response(status=302, headers={"Location": "http://other.example/"})

    pages.handlers["/gate"] = gate
    for number in range(2):
        assert await reading.text(f"http://site.example/gate?{number}") == "Hello."
    assert [request.headers.get("Cookie") for request in pages.requests] == [None, "seen=a/b=", None] * 2


@pytest.mark.parametrize("target", ["/?sig=a%2Fb%3D%3A", "/?a=%7e%2b+b&c[]=1&&d", "/%7Eann/a%2Fb;v=1", "/?q=100%"])
async def test_the_path_and_query_go_as_given_also_after_a_redirect(reading, pages, target):
    pages.routes["/old"] = redirect(target)
    await reading.search(f"http://site.example{target}")
    await reading.search("http://site.example/old")
    assert [request.raw_path for request in pages.requests] == [target, "/old", target]


async def test_what_cannot_be_sent_is_escaped_and_the_anchor_stays_here(reading, pages):
    await reading.search("http://bücher.example/é x?q=ü#part")
    assert [(each.host, each.raw_path) for each in pages.requests] == [
        ("xn--bcher-kva.example", "/%C3%A9%20x?q=%C3%BC")
    ]


@given(st.text(string.ascii_letters + string.digits + "%/=&+:;,~-_[]?", min_size=1))
def test_any_query_is_kept(query):
    assert as_sent(f"https://site.example/a?{query}").raw_query_string == query


@given(st.text())
def test_no_location_can_break_the_request_line(location):
    with suppress(ValueError):
        target = as_sent(location, URL("https://site.example/a")).raw_path_qs
        assert all("!" <= character <= "~" for character in target)


@given(st.integers(0, 9), st.sampled_from(["; url=", ",URL = ", " ", ".5;"]), st.sampled_from(["", "'", '"']))
def test_a_refresh_is_followed_only_if_it_is_prompt(seconds, separator, quote):
    assert refresh_target(f"{seconds}{separator}{quote}/new{quote}") == ("/new" if seconds <= 5 else "")


@pytest.mark.parametrize(("contact", "suffix"), [("", ""), ("ops@corp.example", " (+ops@corp.example)")])
async def test_the_sidecar_names_itself_and_prefers_markdown(reading, pages, contact, suffix):
    reading.options["contact"] = contact
    await reading.open()
    (request,) = pages.requests  # and none for robots.txt
    assert request.headers["User-Agent"] == f"search-sidecar/{version('search-sidecar')}{suffix}"
    assert request.headers["Accept"].startswith("text/markdown,")


async def test_a_reply_with_many_headers_is_read(reading, pages):
    pages.routes["/many"] = reply(b"Hello.", **{f"X-{number}": "y" for number in range(300)})
    assert await reading.text("http://site.example/many") == "Hello."


@pytest.mark.parametrize(
    ("refresh", "text"), [("0; url=/", "Hello."), ("300; url=/", "Scores."), ("1", "Scores."), ("0;url=/a", "Scores.")]
)
async def test_a_refresh_header_is_followed_only_if_it_leads_away_at_once(reading, pages, refresh, text):
    pages.routes["/a"] = reply(b"Scores.", Refresh=refresh)
    assert await reading.text("http://site.example/a") == text


async def test_a_refresh_is_guarded_like_any_redirect(reading, pages):
    pages.network.names["inner.example"] = ["10.0.0.1"]
    pages.routes["/a"] = reply(b"Redirecting", Refresh="0; url=http://inner.example/")
    assert (await reading.failure("http://site.example/a")).status == "refused"
    assert pages.network.dialled == [PUBLIC]


async def test_a_refresh_for_browsers_without_scripts_is_not_followed_from_a_page_with_text(reading, pages):
    article = "<p>The ferry leaves at six, and dogs travel free on the upper deck.</p>" * 10
    pages.html["/a"] = f'<noscript><meta http-equiv="refresh" content="0; url=/"></noscript>{article}'
    assert "The ferry leaves" in await reading.text("http://site.example/a")


@pytest.mark.parametrize(
    "headers",
    [
        {"Cache-Control": "no-store"},
        {"Cache-Control": "max-age=60, Private"},
        {"Cache-Control": "no-cache"},
        {"Pragma": "no-cache"},
        {"Vary": "*"},
    ],
)
async def test_a_page_that_forbids_sharing_is_read_for_each_caller(reading, pages, headers):
    pages.routes["/mine"] = lambda: web.Response(text=f"Copy {len(pages.requests)}.", headers=headers)
    at_once = await asyncio.gather(*(reading.text("http://site.example/mine", user) for user in ("ann", "bob")))
    assert [*at_once, await reading.text("http://site.example/mine", "cy")] == ["Copy 1.", "Copy 2.", "Copy 3."]


async def test_a_redirect_that_forbids_sharing_covers_the_page_behind_it(reading, pages):
    pages.routes["/mine"] = reply(b"", status=302, Location="/", **{"Cache-Control": "private"})
    for url in ["http://site.example/mine"] * 2 + ["http://site.example/"] * 2:
        await reading.open(url)
    assert [request.path for request in pages.requests] == ["/mine", "/", "/mine", "/", "/"]


@pytest.mark.parametrize("opening", [b"\1\2\3\4", b"%PDF-1.4", b"PK\3\4"])
async def test_a_file_that_cannot_be_read_is_freed_without_the_garbage_collector(reading, pages, opening):
    body = opening + bytes(2 * MB)
    pages.routes["/file"] = reply(body, "application/octet-stream")
    await reading.search("http://site.example/file")
    gc.disable()
    tracemalloc.start()
    try:
        for number in range(6):
            assert await reading.search(f"http://site.example/file?{number}") == ["failed"]
        held, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
        gc.enable()
    assert held < 2 * len(body)


@pytest.mark.parametrize("text", ["# Ferry\n\nAt six.", "<h1>Ferry</h1><p>At six.</p>", "<br>\n\n# Ferry\nAt six."])
@pytest.mark.parametrize("read_pages", [True, False])
async def test_a_providers_own_text_is_the_page(reading, pages, text, read_pages):
    reading.options["read_pages"] = read_pages
    assert await reading.search(Result("Boats", "http://site.example/", "", text=text)) == ["given"]
    (passage,) = (await reading.research.findings(4000, ())).passages
    assert (passage.headings, passage.text) == (("Ferry",), "At six.")
    assert not pages.requests


@pytest.mark.parametrize("addresses", [[], ["198.18.0.7"]])
async def test_a_name_without_a_real_address_goes_to_the_proxy_only_by_a_setting(
    reading, pages, monkeypatch, addresses
):
    monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{pages.network.port}")
    pages.network.names |= {"site.example": addresses, "inner.example": ["10.0.0.1"], "10.0.0.1": []}
    await reading.failure()
    assert not pages.requests

    reading.options["proxy_resolves_names"] = True
    text, read = await reading.open()
    assert (text, read.is_private) == ("Hello.", False)
    await reading.failure("http://inner.example/")
    await reading.failure("http://10.0.0.1/")
    assert len(pages.requests) == 1


async def test_a_page_behind_a_proxys_fake_address_is_no_private_page(reading, pages):
    reading.options["private_hosts"] = ["198.18.0.0/15", "10.0.0.0/8"]
    pages.network.names |= {"site.example": ["198.18.0.7"], "wiki.example": ["10.0.0.1"]}
    assert not (await reading.open())[1].is_private
    assert (await reading.open("http://wiki.example/"))[1].is_private


@pytest.mark.parametrize("scheme", ["socks5h", "SOCKS5", "socks"])
async def test_pages_are_read_through_a_socks_proxy(reading, pages, monkeypatch, scheme):
    pages.network.names["inner.example"] = ["10.0.0.1"]
    async with socks_proxy(pages.network.port) as (port, names):
        monkeypatch.setenv("http_proxy", f"{scheme}://127.0.0.1:{port}")
        assert await reading.text() == "Hello."
        assert (await reading.failure("http://refused.example/")).reason == "the proxy failed"
        assert (await reading.failure("http://inner.example/")).status == "refused"
    assert names == ["site.example", "refused.example"]
