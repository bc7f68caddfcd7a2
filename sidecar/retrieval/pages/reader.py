"""Reads pages through a cache: one that the model opens, or all of a search's at once."""

import asyncio
import math
import sys
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Protocol, Self

import aiohttp
from aiohttp.abc import AbstractResolver

from sidecar.config import Settings
from sidecar.evidence.page import Page
from sidecar.retrieval.cache import Cache
from sidecar.retrieval.pages.address import origin_of, without_anchor
from sidecar.retrieval.pages.errors import PageFailed
from sidecar.retrieval.pages.fetch import Fetched, Fetcher, SecretCheck
from sidecar.retrieval.pages.load import Load
from sidecar.retrieval.pages.reach import Reach
from sidecar.retrieval.pages.routes import Rules, new_socket
from sidecar.retrieval.resolver import Resolver
from sidecar.types import Caller, PageRead, PageStatus, Query, Result, Scope

CACHE_BYTES = 32 << 20
MAX_LATE_READS = 32  # reads that no search waits for any more, and that finish into the cache
PAGE_TEXT = 1500  # a provider whose snippet has this many characters has read the page
SHORTEST_WAIT_S = 0.6  # no page counts as slow before this
LONE_ANSWER_WAIT_S = 1.0  # one page may only repeat the question, as a forum thread does
SILENT_WAIT_S = 0.25  # for a page of an origin that has stopped answering


class Collector(Protocol):
    """Takes a search's pages as they arrive."""

    async def add_page(self, at: int, page: Page) -> None: ...

    def answering_pages(self) -> int:
        """How many of the pages so far clearly answer the query."""


def least_wait(answering_pages: int) -> float:
    """How long a search gives its pages, once so many of them have answered."""
    if not answering_pages:
        return math.inf
    return LONE_ANSWER_WAIT_S if answering_pages == 1 else SHORTEST_WAIT_S


class PageReader:
    def __init__(
        self,
        holds_secret: SecretCheck,
        resolver: AbstractResolver | None = None,
        socket_factory: aiohttp.SocketFactoryType = new_socket,
    ) -> None:
        """`holds_secret` tells which addresses must not go to the scraper."""
        self.reach = Reach()
        self._fetcher = Fetcher(resolver or Resolver(), socket_factory, self.reach.note_reply, holds_secret)
        self._cache: Cache[tuple[str, Rules], Fetched] = Cache(CACHE_BYTES, _size, MAX_LATE_READS)
        self._load = Load(self._fetcher.backlog)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._cache.close()
        await self._fetcher.close()

    async def read(self, url: str, scope: Scope, caller: Caller, settings: Settings) -> tuple[Page, PageRead]:
        """Raises PageFailed, or TimeoutError after `timeout_ms`."""
        started = time.perf_counter()
        address, rules = without_anchor(url), Rules(settings.web_search, scope)
        fetch = partial(self._fetcher.fetch, address, rules, caller, settings)
        # The rules are part of the key, so a page is shared only among reads that could have fetched it.
        fetched, shared = await self._cache.get((address, rules), settings.integrations.search.cache_ttl_s, fetch)
        if shared and not fetched.may_share:
            fetched, shared = await fetch(), False
        reason = "from the cache" if shared else "by the scraper" if fetched.by_scraper else ""
        return fetched.page, PageRead(url, "read", _since(started), reason, fetched.final_url, fetched.is_private)

    async def read_results(
        self,
        results: Sequence[Result],
        query: Query,
        caller: Caller,
        settings: Settings,
        wait_s: float,
        collector: Collector | None = None,
    ) -> tuple[PageRead, ...]:
        """Reads all at once, and tells how each read ended. Where pages are off, it takes only providers' texts."""
        started = time.perf_counter()
        downloads = settings.web_search.read_pages and query.read_pages
        reads: dict[int, PageRead] = {}
        arrived: set[int] = set()

        def end(at: int, status: PageStatus, reason: str = "") -> None:
            reads[at] = PageRead(results[at].url, status, _since(started), reason)

        async def read(at: int) -> None:
            try:
                page, page_read = await self._read_result(results[at], query.scope, caller, settings, wait_s)
            except TimeoutError:
                end(at, "late")
            except PageFailed as error:
                end(at, error.status, error.reason)
            else:
                arrived.add(at)
                if collector:
                    await collector.add_page(at, page)
                reads[at] = page_read

        tasks: dict[int, asyncio.Task[None]] = {}
        for at, result in enumerate(results):
            if not (downloads or result.text):
                continue
            if len(result.snippet) >= PAGE_TEXT and not result.text:
                end(at, "given")
            elif self._load.is_too_high_for(origin_of(result.url)):
                end(at, "busy", "the sidecar is overloaded")
            else:
                tasks[at] = asyncio.create_task(read(at))

        def time_left(waiting: list[int]) -> float:
            # A page that has arrived is not slow: it only has to be parsed and ranked.
            if any(at in arrived or self._fetcher.has_arrived(without_anchor(results[at].url)) for at in waiting):
                return math.inf
            return least_wait(collector.answering_pages() if collector else 0) - _since(started)

        with self._load.reading(origin_of(results[at].url) for at in tasks):
            await _wait(tasks, time_left)
        for at in tasks.keys() - reads.keys():
            end(at, "unneeded", "the other pages answered the query")

        pages = tuple(reads[at] for at in sorted(reads))
        # Sites of the caller's choosing say nothing about the web.
        if not (query.domains or query.scope.allowed):
            self.reach.note_search(pages, caller)
        return pages

    async def _read_result(
        self, result: Result, scope: Scope, caller: Caller, settings: Settings, wait_s: float
    ) -> tuple[Page, PageRead]:
        if result.text:
            started = time.perf_counter()
            async with asyncio.timeout(wait_s):
                given = await self._fetcher.parse_given(result.url, result.text, Rules(settings.web_search, scope))
            return given.page, PageRead(result.url, "given", _since(started), "", result.url, given.is_private)
        origin = origin_of(result.url)
        try:
            async with asyncio.timeout(min(wait_s, SILENT_WAIT_S) if self.reach.is_silent(origin) else wait_s):
                return await self.read(result.url, scope, caller, settings)
        except TimeoutError:
            if self._fetcher.has_asked(origin):  # or else the read only waited for its caller's share
                self.reach.note_late(origin)
            raise


async def _wait(tasks: dict[int, asyncio.Task[None]], time_left: Callable[[list[int]], float]) -> None:
    """Waits for the tasks while more pages are needed, and cancels the rest."""
    if not tasks:
        return
    try:
        await asyncio.wait(tasks.values(), timeout=SHORTEST_WAIT_S)
        while waiting := [at for at, task in tasks.items() if not task.done()]:
            seconds = time_left(waiting)
            if seconds <= 0:
                break
            timeout = seconds if math.isfinite(seconds) else None
            await asyncio.wait([tasks[at] for at in waiting], timeout=timeout, return_when=asyncio.FIRST_COMPLETED)
        for task in tasks.values():
            if task.done():
                task.result()  # this raises a fault of ours
    finally:
        for task in tasks.values():
            task.cancel()


def _since(started: float) -> float:
    return round(time.perf_counter() - started, 3)


def _size(key: tuple[str, Rules], fetched: Fetched) -> int:
    if not fetched.may_share:
        return 0
    address, rules = key
    texts = (address, fetched.final_url, *rules.scope.allowed, *rules.scope.blocked)
    return sum(map(sys.getsizeof, texts)) + fetched.page.memory_size() + 1000
