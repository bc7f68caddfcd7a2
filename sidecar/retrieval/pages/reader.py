"""Reads pages through a cache, and decides how long a search waits for them."""

import asyncio
import sys
import time
from collections.abc import Awaitable, Callable, Sequence
from typing import Self

import aiohttp
from aiohttp.abc import AbstractResolver

from sidecar.config import Settings
from sidecar.evidence.page import Page
from sidecar.metrics import Metrics
from sidecar.retrieval.cache import Cache
from sidecar.retrieval.pages.download import Downloader, Resolver, Rules, Unreachable, new_socket
from sidecar.retrieval.pages.extract import Download
from sidecar.retrieval.pages.formats import Refresh, Unreadable
from sidecar.retrieval.pages.workers import Workers
from sidecar.types import Caller, LookupFailed, PageRead, PageStatus, Query, Result, Scope

CACHE_BYTES = 32 << 20
PAGE_TEXT = 1500  # a provider that gives this many characters has read the page
SILENT_REQUESTS = 3  # after this many in a row reached no page, the web counts as out of reach
RECENT_S = 60  # unless a page answered this lately
PROBE_S = 0.25  # how long a search then waits for any page to answer

OUT_OF_REACH = (
    "no result page can be reached, so searches hand over snippets only: let the sidecar reach the web "
    "(it obeys HTTPS_PROXY), or set web_search.read_pages to false"
)


class Wall(LookupFailed):
    """The site answered, but not with its page."""


class PageReader:
    def __init__(
        self,
        metrics: Metrics,
        resolver: AbstractResolver | None = None,
        socket_factory: aiohttp.SocketFactoryType = new_socket,
    ) -> None:
        self._metrics = metrics
        self._downloader = Downloader(resolver or Resolver(), socket_factory, self._note_reply)
        self._workers = Workers()
        self._cache: Cache[tuple[str, Rules], Page] = Cache(CACHE_BYTES, _size)
        self._silent: list[Caller] = []  # one for each request in a row that reached no page
        self._last_reply = float("-inf")
        self._probes: set[asyncio.Task[None]] = set()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        for probe in self._probes:
            probe.cancel()
        await asyncio.gather(*self._probes, return_exceptions=True)
        await self._downloader.close()
        await self._workers.close()

    @property
    def out_of_reach(self) -> bool:
        return len(self._silent) >= SILENT_REQUESTS

    async def read(self, url: str, scope: Scope, settings: Settings) -> Page:
        options = settings.web_search
        rules = Rules((Scope(options.allowed_domains, options.blocked_domains), scope), options.private_hosts)
        # The rules are part of the key, so a page is shared only among reads that could have fetched it.
        ttl_s = settings.integrations.search.cache_ttl_s
        page, _ = await self._cache.get((url, rules), ttl_s, lambda: self._fetch(url, rules))
        return page

    async def read_results(
        self,
        results: Sequence[Result],
        query: Query,
        caller: Caller,
        settings: Settings,
        wait_s: float,
        on_page: Callable[[int, Page], Awaitable[None]] | None = None,
    ) -> tuple[PageRead, ...]:
        """Reads all at once, and hands each page to `on_page` as it comes. Tells how each result's read ended."""
        started = time.monotonic()
        reads = {
            at: PageRead(r.url, "given", 0.0)
            for at, r in enumerate(results)
            if len(r.snippet) >= PAGE_TEXT and not r.text
        }

        async def read(at: int, result: Result) -> None:
            status: PageStatus
            try:
                async with asyncio.timeout(wait_s):
                    if result.text:
                        page = await self._parse(
                            Download(result.text.encode(errors="replace"), "text/markdown", "utf-8", result.url)
                        )
                    else:
                        page = await self.read(result.url, query.scope, settings)
                status = "given" if result.text else "read"
                if on_page:
                    await on_page(at, page)
            except Wall:
                status = "wall"
            except TimeoutError:
                status = "late"
            except Unreachable:
                status = "unreachable"
            except LookupFailed as error:
                status = "refused" if error.kind == "not_allowed" else "failed"
            reads[at] = PageRead(result.url, status, round(time.monotonic() - started, 3))

        tasks = [asyncio.create_task(read(at, result)) for at, result in enumerate(results) if at not in reads]
        if tasks:
            await self._wait(tasks)
        waited = round(time.monotonic() - started, 3)
        ended = tuple(reads.get(at) or PageRead(result.url, "late", waited) for at, result in enumerate(results))
        for page_read in ended:
            self._metrics.result_pages.labels(page_read.status).inc()
            if page_read.status != "given":
                self._metrics.result_page_duration.observe(page_read.seconds)
        if not (query.domains or query.scope.allowed):  # sites of the caller's choosing say nothing about the web
            self._note_silence({read.status for read in ended}, caller)
        return ended

    async def _wait(self, tasks: list[asyncio.Task[None]]) -> None:
        try:
            if self.out_of_reach:
                _, pending = await asyncio.wait(tasks, timeout=PROBE_S)
                if self.out_of_reach:
                    # The reads go on alone, so that even a slow reply shows that the web is back.
                    self._probes |= pending
                    for task in pending:
                        task.add_done_callback(self._probes.discard)
                    return
            await asyncio.gather(*tasks)
        except BaseException:
            for task in tasks:
                task.cancel()
            raise

    async def _fetch(self, url: str, rules: Rules) -> Page:
        async with self._downloader.get(url, rules) as document:
            return await self._parse(document)

    async def _parse(self, download: Download) -> Page:
        try:
            return await self._workers.extract(download)
        except Unreadable as error:
            raise (Wall if error.reason in ("wall", "shell") else LookupFailed)("failed", str(error)) from None
        except Refresh:
            raise LookupFailed("failed", "The page has no readable text") from None

    def _note_reply(self) -> None:
        self._last_reply = time.monotonic()
        self._silent.clear()
        self._workers.warm()

    def _note_silence(self, statuses: set[PageStatus], caller: Caller) -> None:
        silent = statuses & {"late", "unreachable"} and time.monotonic() - self._last_reply > RECENT_S
        # A request's searches share one Caller object, and count once.
        if silent and not self.out_of_reach and all(caller is not other for other in self._silent):
            self._silent.append(caller)


def _size(key: tuple[str, Rules], page: Page) -> int:
    url, rules = key
    _, scope = rules.scopes
    return sum(map(sys.getsizeof, (url, *scope.allowed, *scope.blocked))) + page.memory_size() + 1000
