import asyncio
import gzip
from contextlib import nullcontext
from types import SimpleNamespace

import pytest

from sidecar.config import Settings, StoreSettings
from sidecar.evidence.sources import Sources
from sidecar.metrics import Metrics
from sidecar.retrieval.pages import workers
from sidecar.retrieval.pages.extract import Download, extract
from sidecar.retrieval.pages.formats import Unreadable
from sidecar.retrieval.retriever import Retriever
from sidecar.store import Store
from sidecar.types import Caller, LookupFailed, PageQuery, Scope
from tests.retrieval.pages.formats.pdfs import line, pdf
from tests.retrieval.pages.network import PUBLIC, redirect, reply
from tests.retrieval.pages.processes import children, new_workers

FILLER = "<p>The harbour was quiet all week, and the boats stayed in.</p>" * 500
ARTICLE = f"""<title>Harbour
news</title><nav><a href="/">Home</a> <a href="/shop">Shop</a></nav><script>track()</script>
<article><p hidden>Unseen tide words.</p>{FILLER}<p>High tide is at six.</p>{FILLER}</article>"""


@pytest.fixture
async def site(pages, tmp_path):
    pages.routes["/"] = reply(b"Hello.")
    pages.metrics = Metrics()
    async with Store(StoreSettings(), tmp_path, pages.metrics) as store, Retriever(store, pages.metrics) as retriever:

        async def read(url="http://site.example/", question="", scope=None, user="", web_search=(), **sections):
            settings = Settings(
                upstream="http://model.example",
                web_search=dict(web_search),
                integrations={"search": {"cache_ttl_s": 0}},
                **sections,
            )
            findings = await retriever.retrieve(
                PageQuery(url, question, scope or Scope()), Caller(user), settings, 3000
            )
            (page,) = Sources().add(findings, 3000).sources
            return SimpleNamespace(url=page.url, title=page.title, text=page.text)

        pages.read, pages.store = read, store
        yield pages


async def failure(reading):
    with pytest.raises(LookupFailed) as caught:
        await reading
    return caught.value.kind, str(caught.value)


async def test_html_gives_the_main_text_that_bears_on_the_question(site):
    site.routes["/"] = reply(ARTICLE.encode(), "text/html")
    page = await site.read(question="when is high tide, shop or track?")
    assert (page.url, page.title) == ("http://site.example/", "Harbour news")
    assert "High tide is at six." in page.text
    assert len(page.text) <= 12_000
    assert not any(word in page.text for word in ("Shop", "track()"))


async def test_a_pdf_is_read_whatever_it_is_called(site):
    for content_type, junk in [
        ("application/pdf", b""),
        ("binary/octet-stream", b"\xef\xbb\xbf"),
        ("text/html", b"\n"),
    ]:
        site.routes["/"] = reply(
            junk + pdf([line("High tide is at six.", 700)], info="/Title(Tide tables)"), content_type
        )
        page = await site.read("https://site.example/")
        assert (page.title, page.text) == ("Tide tables", "## Page 1\nHigh tide is at six.")


async def test_text_is_read_as_a_browser_would(site):
    for body, content_type in [
        ("Привет".encode(), "text/markdown"),
        ("Привет".encode(), "application/ld+json"),
        ("Привет".encode("koi8-r"), "text/plain; charset=koi8-r"),
        ("<p>Привет".encode("cp1251"), "text/html; charset=windows-1251"),
        ("<meta charset=windows-1251><p>Привет".encode("cp1251"), "text/html"),
        ("<p>Привет".encode(), "text/html"),
        ("<p>Привет".encode("utf-8-sig"), "text/html; charset=utf8mb4"),
        ("<p>Привет".encode("utf-16"), "text/html"),
        ("<p>Привет".encode("utf-16"), "text/html; charset=utf-8"),
        ("<!DOCTYPE html><p>Привет".encode(), "application/octet-stream"),
        ("<!-- saved --> <script>run()</script>Привет".encode(), "application/octet-stream"),
        ("<?xml version='1.0'?>\n<html><p>Привет".encode(), "text/xml"),
        ("<nav>Home</nav><div class=nav-wrapper><p>Привет".encode(), "text/html"),
    ]:
        site.routes["/"] = reply(body, content_type, **{"Content-Security-Policy": "x" * 20_000})
        assert (await site.read()).text == "Привет", content_type


@pytest.mark.parametrize(
    ("html", "text"),
    [
        ("2<sup>31</sup>-1 and 8,336,817<sup>1</sup>", "2^31-1 and 8,336,817^1"),
        ("x<sup>n+1</sup>, 10<sup>2</sup>3, 101<sub>2</sub>", "x^(n+1), 10^(2)3, 101_2"),
        ("H<sub>2</sub>O on the 4<sup>th</sup>", "H2O on the 4th"),
        ('In 1889<sup><a href="#note">[2]</a></sup> it opened', "In 1889 it opened"),
        ("<math><msup><mn>2</mn><mn>31</mn></msup> + <mfrac><mn>1</mn><mn>2</mn></mfrac></math>", "2^31 + 1/2"),
        ("Now <del>$10</del>$8", "Now ~~$10~~$8"),
        ("<code>List&lt;User&gt; {**x,**y}</code>", "`List<User> {**x,**y}`"),
        ("Fares<ul><li>Adults <a href=/a>5</a><li>Dogs 0</ul><ul><li><a href=/>Home</a></ul>", "Fares Adults 5 Dogs 0"),
        ("1<!-- <nav> --> 2<script>a = '<s><nav>'</script > 3 <s>4</s><nav id=n>Home</nav>5<!--> 6", "1 2 3 ~~4~~ 5 6"),
        ("<table><tr><td>12<td>34</table>", "12 34"),
    ],
)
def test_no_number_or_code_is_changed(html, text):
    page = extract(Download(f"<article><p>{html}".encode(), "text/html", "utf-8", "https://site.example/"))
    assert " ".join(page.passage(0).text.split()) == text


@pytest.mark.parametrize(
    ("text", "is_wall"),
    [
        ("Vi använder cookies för att förbättra din upplevelse.\nGodkänn", True),
        ("We and our partners store information on a device.\nI agree", True),
        ("Please enable JavaScript to continue.", True),
        ("Verifying you are human. This may take a few seconds.", True),
        ("Node 24 ships a new version of the V8 JavaScript engine.", False),
        ("The court approved the consent decree on Monday.", False),
    ],
)
def test_a_wall_is_told_from_a_short_page(text, is_wall):
    with pytest.raises(Unreadable) if is_wall else nullcontext():
        assert extract(Download(f"<p>{text}".encode(), "text/html", "utf-8", "https://site.example/"))


async def test_a_bad_page_fails_with_its_cause(site):
    for route, cause in [
        (reply(b"gone", status=404), "HTTP status 404"),
        (reply(b"GIF89a", "image/gif"), "not HTML, text, PDF"),
        (reply(b"PK\x03\x04", "application/octet-stream"), "could not be read"),
        (reply(gzip.compress(ARTICLE.encode()), "text/html"), "not HTML, text"),
        (reply(b"not a PDF", "application/pdf"), "could not be read"),
        (reply(b"<script>draw()</script>", "text/html"), "no readable text"),
        (reply(bytes(11 * 2**20)), "larger than 10 MB"),
        (reply(gzip.compress(bytes(11 * 2**20), 1), **{"Content-Encoding": "gzip"}), "larger than 10 MB"),
        (redirect("/"), "redirects more than 10 times"),
        (redirect("http://[broken"), "could not be reached"),
    ]:
        site.routes["/"] = route
        trouble, message = await failure(site.read())
        assert trouble == "failed"
        assert cause in message


async def test_an_unknown_name_fails(site):
    site.network.names["site.example"] = []
    assert await failure(site.read()) == ("failed", "The page could not be reached")


async def test_a_silent_server_times_out(site):
    trouble, _ = await failure(site.read("http://site.example/silent", web_search={"timeout_ms": 50}))
    assert trouble == "timeout"


@pytest.fixture
async def worker(site):
    others = children()
    await site.read()
    (process,) = new_workers(others)
    return process


@pytest.mark.parametrize("pause_s", [0, 0.3])
async def test_a_worker_that_dies_while_idle_costs_no_page(site, worker, pause_s):
    worker.kill()
    await asyncio.sleep(pause_s)
    assert (await site.read()).text == "Hello."


async def test_a_parser_that_spins_is_killed_and_the_next_page_is_read(site, worker, monkeypatch):
    monkeypatch.setattr(workers, "GRACE_S", 0)
    worker.suspend()
    assert (await failure(site.read(web_search={"timeout_ms": 100})))[0] == "timeout"
    assert (await site.read()).text == "Hello."
    assert not worker.is_running()


async def test_a_page_that_only_sends_the_browser_on_is_followed_within_the_lists(site):
    site.html["/old"] = '<meta http-equiv="refresh" content="0; URL=http://other.example/">Moved'
    assert (await site.read("http://site.example/old")).text == "Hello."
    blocked = Scope(blocked=("other.example",))
    assert (await failure(site.read("http://site.example/old", scope=blocked)))[0] == "not_allowed"


async def test_a_redirect_is_followed_and_the_page_keeps_its_url(site):
    site.routes["/old"] = redirect("/")
    page = await site.read("http://site.example/old")
    assert (page.url, page.text) == ("http://site.example/old", "Hello.")


@pytest.mark.parametrize("host", ["127.0.0.1", "[::ffff:127.0.0.1]", "inner.example", "both.example"])
async def test_a_private_address_is_never_dialled(site, host):
    site.network.names = {"inner.example": ["10.0.0.1"], "both.example": ["10.0.0.1", "127.0.0.1"]}
    url = f"http://{host}:{site.network.port}/"
    site.routes["/away"] = redirect(url)
    refusal = ("not_allowed", "The page is not at a public address")
    assert await failure(site.read(url)) == refusal
    assert site.network.dialled == []
    assert await failure(site.read("http://site.example/away")) == refusal
    assert site.network.dialled == [PUBLIC]


@pytest.mark.parametrize("host", ["2130706433", "127.1", "0177.0.0.1"])
async def test_odd_spellings_of_loopback_are_never_dialled(site, host):
    await failure(site.read(f"http://{host}:{site.network.port}/"))
    assert site.network.dialled == []


async def test_of_a_names_addresses_only_the_public_one_is_dialled(site):
    site.network.names["site.example"] = ["10.0.0.1", PUBLIC]
    await site.read()
    assert site.network.dialled == [PUBLIC]


@pytest.mark.parametrize("url", ["file:///notes.txt", "ftp://site.example/", "http://a:b@site.example/"])
async def test_only_plain_web_urls_are_opened(site, url):
    site.routes["/"] = redirect(url)
    assert (await failure(site.read(url)))[0] == "not_allowed"
    assert (await failure(site.read()))[0] == "not_allowed"
    assert len(site.requests) == 1


@pytest.mark.parametrize(
    "lists",
    [
        {"web_search": {"blocked_domains": ["other.example"]}},
        {"web_search": {"allowed_domains": ["site.example"]}},
        {"scope": Scope(blocked=("other.example",))},
    ],
)
async def test_domain_lists_hold_for_redirects_too(site, lists):
    site.routes["/"] = redirect("http://www.other.example/")
    assert await failure(site.read(**lists)) == ("not_allowed", "The page's domain is not allowed")
    assert [request.host for request in site.requests] == ["site.example"]


async def test_behind_a_proxy_the_name_is_checked_first(site, monkeypatch):
    monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{site.network.port}")
    site.network.names["inner.example"] = [PUBLIC, "10.0.0.1"]
    site.routes["/away"] = redirect("http://inner.example/")
    assert (await site.read()).text == "Hello."
    assert (await failure(site.read("http://site.example/away")))[0] == "not_allowed"
    assert set(site.network.dialled) == {"127.0.0.1"}
    assert [request.host for request in site.requests] == ["site.example"] * 2


async def test_a_host_that_bypasses_the_proxy_is_still_guarded(site, monkeypatch):
    monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{site.network.port}")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    assert (await failure(site.read(f"http://127.0.0.1:{site.network.port}/")))[0] == "not_allowed"
    assert site.network.dialled == []


async def test_each_user_has_a_limit_and_every_read_is_on_record(site):
    users = {"identify_by": "header", "rate_limit": "1/day"}
    await site.read("http://site.example/?mail=ann@mail.example", user="ann", users=users)
    assert (await failure(site.read(user="ann", users=users)))[0] == "rate_limit"
    await site.read(user="bob", users=users)

    while len(events := (await site.store.audit(limit=9))[0]) < 3:  # noqa: ASYNC110
        await asyncio.sleep(0.02)
    assert [(event.user, event.status, event.provider) for event in reversed(events)] == [
        ("ann", "success", "web_fetch"),
        ("ann", "blocked", "web_fetch"),
        ("bob", "success", "web_fetch"),
    ]
    assert "ann@" not in events[-1].query
    assert site.metrics.registry.get_sample_value("sidecar_page_reads_total", {"status": "success"}) == 2


async def test_an_article_with_thousands_of_footnotes_is_read(site):
    note = '<sup class="reference"><a href="#cite"><span>&#91;</span>7<span>&#93;</span></a></sup>'
    site.html["/wiki"] = "".join(f"<p>Pier {n} opened in 1889{note} and still stands.</p>" for n in range(3000))
    assert "Pier 2500 opened in 1889 and still stands." in (await site.read("http://site.example/wiki", "2500")).text
