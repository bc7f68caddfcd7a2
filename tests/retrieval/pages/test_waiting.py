"""How long a search waits for its pages, and that one caller or site cannot make the others wait."""

import asyncio
import time

import pytest

from sidecar.retrieval.pages import load, reach, reader, shares, workers
from sidecar.retrieval.pages.shares import MB
from tests.retrieval.pages.network import reply

QUERY = "when does the Tarnholm ferry leave"
ANSWER = "<title>Tarnholm ferry</title><p>The Tarnholm ferry leaves the harbour at six.</p>"
OTHER_TOPICS = "".join(f"<h2>Day {n}</h2><p>The harbour was quiet, and the boats stayed in.</p>" for n in range(40))


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr(reader, "SHORTEST_WAIT_S", 0.01)
    monkeypatch.setattr(reader, "LONE_ANSWER_WAIT_S", 0.1)
    monkeypatch.setattr(reader, "SILENT_WAIT_S", 0.01)


async def test_a_slow_page_is_unneeded_once_the_others_answer_and_it_finishes_into_the_cache(reading, pages, hold):
    pages.html |= {"/a": ANSWER, "/b": ANSWER}
    released = hold("/slow")
    urls = ["http://slow.example/slow", "http://a.example/a", "http://b.example/b"]
    assert await reading.search(*urls, query=QUERY) == ["unneeded", "read", "read"]
    released.set()
    assert (await reading.open(urls[0]))[1].reason == "from the cache"
    assert pages.opened.count(urls[0]) == 1


@pytest.mark.parametrize(("lone_wait_s", "status"), [(0.1, "unneeded"), (30, "read")])
async def test_one_answer_alone_ends_the_wait_later_than_two(reading, pages, hold, monkeypatch, lone_wait_s, status):
    monkeypatch.setattr(reader, "LONE_ANSWER_WAIT_S", lone_wait_s)
    pages.html["/a"] = ANSWER
    await reading.open("http://a.example/a")
    released = hold("/slow")
    if status == "read":
        asyncio.get_running_loop().call_later(0.2, released.set)
    assert await reading.search("http://slow.example/slow", "http://a.example/a", query=QUERY) == [status, "read"]


@pytest.mark.parametrize(
    "html",
    [
        "<title>Ferry times</title><p>When does the ferry leave? The ferry leaves the harbour at six.</p>",
        f"{OTHER_TOPICS}<p>Tarnholm is an island.</p>{OTHER_TOPICS}<p>A ferry came.</p>{OTHER_TOPICS}<p>We leave.</p>",
    ],
    ids=["a rare word is missing", "the words are scattered"],
)
async def test_a_slow_page_is_waited_for_while_the_others_do_not_answer(reading, pages, hold, html):
    pages.html["/a"] = html
    released = hold("/slow", ANSWER)
    urls = ["http://slow.example/slow", "http://a.example/a", "http://b.example/a"]
    searching = asyncio.create_task(reading.search(*urls, query=QUERY))
    await asyncio.gather(*map(reading.open, urls[1:]))
    await asyncio.sleep(0.1)
    released.set()
    assert await searching == ["read"] * 3


async def test_a_late_page_is_downloaded_once_and_is_there_for_the_next_search(reading, pages, hold):
    reading.options["page_wait_ms"] = 100
    released = hold("/slow")
    assert [await reading.search("http://site.example/slow") for _ in range(2)] == [["late"]] * 2
    released.set()
    await reading.open("http://site.example/slow")
    assert await reading.search("http://site.example/slow") == ["read"]
    assert len(pages.requests) == 1


async def test_one_callers_stalled_pages_leave_room_for_others(reading, pages):
    urls = [f"http://stalls.example/silent?{number}" for number in range(258)]
    stalled = [asyncio.create_task(reading.open(url, "ann")) for url in urls]
    await reading.until(lambda: len(pages.requests) == shares.CONNECTIONS_PER_CALLER_AND_ORIGIN)
    assert await reading.text("http://site.example/", "ann") == "Hello."
    assert await reading.text("http://stalls.example:8080/", "ann") == "Hello."
    assert await reading.text("http://stalls.example/", "bob") == "Hello."
    for task in stalled:
        task.cancel()


async def test_a_caller_who_has_used_up_their_share_silences_no_site(reading, pages):
    reading.options["page_wait_ms"] = 20
    urls = [f"http://site{number}.example/silent" for number in range(shares.CONNECTIONS_PER_CALLER)]
    stalled = [asyncio.create_task(reading.open(url, "ann")) for url in urls]
    await reading.until(lambda: len(pages.requests) == len(urls))
    for number in range(reach.SILENT_READS):
        assert await reading.search(f"http://site.example/?{number}", user="ann") == ["late"]
    assert not reading.reader.reach.is_silent("site.example:80")
    assert await reading.text(user="bob") == "Hello."
    for task in stalled:
        task.cancel()


async def test_a_dead_site_shortens_the_wait_for_its_own_pages_alone(reading, pages, hold):
    reading.options["page_wait_ms"] = 50
    for number in range(reach.SILENT_READS):
        await reading.search(f"http://dead.example/silent?{number}")
    reading.options["page_wait_ms"] = 30_000
    asyncio.get_running_loop().call_later(0.3, hold("/slow").set)
    urls = ["http://dead.example/slow", "http://dead.example:8080/slow", "http://site.example/slow"]
    assert await reading.search(*urls) == ["late", "read", "read"]
    await reading.until(lambda: not reading.reader.reach.is_silent("dead.example:80"))


@pytest.fixture
def stuck_parser(monkeypatch):
    """The pages of hosts named stuck… arrive, and stay with the parser."""
    extract = workers.Workers.extract

    async def stuck(self, download, origin):
        if origin.startswith("stuck"):
            await asyncio.Event().wait()
        return await extract(self, download, origin)

    monkeypatch.setattr(workers.Workers, "extract", stuck)


async def test_one_sites_large_pages_cannot_take_all_the_memory(reading, pages, stuck_parser, monkeypatch):
    monkeypatch.setattr(shares, "HELD_PER_ORIGIN", 3 * MB)
    pages.routes["/large"] = reply(b"Hello." + b" " * 2 * MB)
    held = asyncio.create_task(reading.open("http://stuck.example/large"))
    await reading.until(lambda: reading.reader._fetcher.backlog)
    assert await reading.search("http://stuck.example/large?2", "http://site.example/large") == ["busy", "read"]
    held.cancel()


@pytest.mark.parametrize(("sites", "elsewhere"), [(1, "read"), (10, "busy")])
async def test_searches_fall_back_to_snippets_while_the_parsers_are_behind(
    reading, stuck_parser, monkeypatch, sites, elsewhere
):
    monkeypatch.setattr(load, "MAX_BUSY_SHARE", 2)
    monkeypatch.setattr(load, "MAX_LAG_S", 60)
    urls = [f"http://stuck{number % sites}.example/?{number}" for number in range(load.MAX_BACKLOG + 1)]
    flood = asyncio.create_task(reading.search(*urls))
    await reading.until(lambda: reading.reader._fetcher.backlog.total() == len(urls))
    assert await reading.search("http://stuck0.example/", "http://site.example/") == ["busy", elsewhere]
    flood.cancel()
    await asyncio.wait([flood])
    assert await reading.search("http://site.example/") == ["read"]


@pytest.mark.parametrize(("under_way", "sites", "status"), [(5, 5, "read"), (258, 1, "read"), (50, 50, "busy")])
async def test_searches_fall_back_to_snippets_while_many_reads_keep_the_process_busy(
    reading, pages, monkeypatch, under_way, sites, status
):
    urls = [f"http://site{number % sites}.example/silent?{number}" for number in range(under_way)]
    flood = asyncio.create_task(reading.search(*urls))
    await reading.until(lambda: pages.requests)
    monkeypatch.setattr(load, "WINDOW_S", 0)
    monkeypatch.setattr(time, "thread_time", time.perf_counter)  # as if the event loop never rested
    assert await reading.search("http://site.example/") == [status]
    flood.cancel()


async def test_searches_fall_back_to_snippets_while_the_event_loop_lags(reading, pages, monkeypatch):
    urls = [f"http://site{number}.example/silent" for number in range(load.ALWAYS_READ)]
    flood = asyncio.create_task(reading.search(*urls))
    await reading.until(lambda: len(pages.requests) == len(urls))
    monkeypatch.setattr(load, "MAX_BUSY_SHARE", 2)
    monkeypatch.setattr(load, "WINDOW_S", 0)
    measured = asyncio.create_task(reading.search("http://site.example/"))
    asyncio.get_running_loop().call_soon(time.sleep, 4 * load.MAX_LAG_S)
    await asyncio.sleep(0)
    await asyncio.sleep(0)
    assert await reading.search("http://site.example/") == ["busy"]
    await measured
    flood.cancel()
