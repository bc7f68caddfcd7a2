"""Gets one page, from its address to its text: our own download first, and the scraper where that fails."""

import asyncio
import socket
from collections.abc import Callable
from contextlib import suppress

import aiohttp
from aiohttp.abc import AbstractResolver
from msgspec import Struct
from msgspec.structs import replace

from sidecar.config import Settings
from sidecar.evidence.page import Page
from sidecar.retrieval.pages.address import origin_of
from sidecar.retrieval.pages.download import Downloader, Visit, check_size, parsed
from sidecar.retrieval.pages.errors import NeedsBrowser, PageFailed, Wall
from sidecar.retrieval.pages.extract import Download
from sidecar.retrieval.pages.formats import Refresh, Unreadable
from sidecar.retrieval.pages.routes import Routes, Rules
from sidecar.retrieval.pages.scraper import Scraper
from sidecar.retrieval.pages.shares import Tally
from sidecar.retrieval.pages.workers import Workers
from sidecar.types import Caller

SecretCheck = Callable[[str, Caller, Settings], bool]


class Fetched(Struct, frozen=True):
    page: Page
    final_url: str
    is_private: bool
    may_share: bool
    by_scraper: bool


class Fetcher:
    def __init__(
        self,
        resolver: AbstractResolver,
        socket_factory: aiohttp.SocketFactoryType,
        on_reply: Callable[[str], None],
        holds_secret: SecretCheck,
    ) -> None:
        def dial(address: aiohttp.AddrInfoType) -> socket.socket:
            self._workers.warm()  # a worker starts while the first page is on its way
            return socket_factory(address)

        self._holds_secret = holds_secret
        self._routes = Routes(resolver, dial)
        self._downloader = Downloader(self._routes, on_reply)
        self._scraper = Scraper(self._routes, self._downloader)
        self._workers = Workers()
        self._parsing = Tally()  # the pages that have arrived, by the address that was asked for
        self.backlog = Tally()  # the same pages, by their origin

    async def close(self) -> None:
        await self._routes.close()
        await self._workers.close()

    def has_asked(self, origin: str) -> bool:
        return origin in self._downloader.asked

    def has_arrived(self, address: str) -> bool:
        return address in self._parsing

    async def fetch(self, address: str, rules: Rules, caller: Caller, settings: Settings) -> Fetched:
        """Raises PageFailed, or TimeoutError after `timeout_ms`."""
        visit = Visit(address, rules, caller)
        by_scraper = False
        async with asyncio.timeout(settings.web_search.timeout_ms / 1000):
            try:
                page = await self._download(address, visit)
            except NeedsBrowser as failure:
                if not settings.web_search.scraper.url:
                    raise
                try:
                    page = await self._scrape(address, visit, caller, settings)
                except PageFailed as scrapers:
                    failure.reason += f"; scraper: {scrapers.reason}"
                    raise failure from None
                by_scraper = True
            if page.is_shell and settings.web_search.scraper.url and not by_scraper:
                with suppress(PageFailed):  # what the shell says about itself is better than nothing
                    page, by_scraper = await self._scrape(address, visit, caller, settings), True
        return Fetched(page, str(visit.url), visit.is_private, visit.may_share, by_scraper)

    async def parse_given(self, address: str, text: str, rules: Rules) -> Fetched:
        """Takes a provider's own copy of a page, which is HTML, Markdown or plain text."""
        check_size(len(text))
        # Markdown may open with a tag too, as many a README does.
        content_type = "text/html" if text.lstrip().startswith("<") and text.rstrip().endswith(">") else "text/markdown"
        try:
            page = await self._parse(address, Download(text.encode(errors="replace"), content_type, "utf-8", address))
        except Refresh:
            raise PageFailed("The page has no readable text", "no text") from None
        is_private = await self._routes.is_private(parsed(address).raw_host or "", rules)
        return Fetched(page, address, is_private, may_share=False, by_scraper=False)

    async def _download(self, address: str, visit: Visit) -> Page:
        while True:
            async with self._downloader.get(visit) as download:
                try:
                    return await self._parse(address, download)
                except Refresh as refresh:
                    visit.redirect(refresh.target)

    async def _scrape(self, address: str, visit: Visit, caller: Caller, settings: Settings) -> Page:
        if self._holds_secret(address, caller, settings):
            raise PageFailed("The page was not sent to the scraper", "not asked, as the address holds a secret")
        async with self._scraper.get(visit, settings) as (title, download):
            try:
                page = await self._parse(address, download)
            except Refresh:
                raise PageFailed("The page has no readable text", "no text") from None
        return replace(page, title=" ".join(title[:300].split()) or page.title)

    async def _parse(self, address: str, download: Download) -> Page:
        origin = origin_of(download.url)
        try:
            with self._parsing.counting(address), self.backlog.counting(origin):
                return await self._workers.extract(download, origin)
        except Unreadable as error:
            raise _failure(error) from None


def _failure(error: Unreadable) -> PageFailed:
    if error.reason == "wall":
        return Wall(str(error), "a bot check, login or consent form")
    if error.reason == "shell":
        return Wall(str(error), error.detail or "no text without scripts")
    if error.reason == "unsupported":
        return PageFailed(str(error), "not text")
    return NeedsBrowser(str(error), error.detail or "it cannot be parsed")
