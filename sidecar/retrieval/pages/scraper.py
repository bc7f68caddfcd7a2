"""Asks the operator's scraper, a service with Firecrawl's `POST /v2/scrape`, for a page that we could not read."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import msgspec
from msgspec import Struct
from yarl import URL

from sidecar import jsonio
from sidecar.config import Settings
from sidecar.retrieval.pages.download import Downloader, Visit, parsed, receive
from sidecar.retrieval.pages.errors import PageFailed
from sidecar.retrieval.pages.extract import Download
from sidecar.retrieval.pages.routes import Routes
from sidecar.retrieval.pages.shares import MemoryShare

MIN_TIMEOUT_MS = 1000  # Firecrawl refuses a shorter one


class _Metadata(Struct, rename="camel"):
    url: str | None = None  # where the redirects ended
    source_url: str | None = msgspec.field(default=None, name="sourceURL")  # some services give only this
    title: str | list[str] | None = None
    status_code: int | None = None


class _Data(Struct):
    markdown: str | None = None
    metadata: _Metadata = msgspec.field(default_factory=_Metadata)


class _Reply(Struct):
    success: bool
    data: _Data = msgspec.field(default_factory=_Data)


class Scraper:
    def __init__(self, routes: Routes, downloader: Downloader) -> None:
        self._routes = routes
        self._downloader = downloader

    @asynccontextmanager
    async def get(self, visit: Visit, settings: Settings) -> AsyncIterator[tuple[str, Download]]:
        """Gives the page's title and its Markdown, and moves the visit to its final URL. Raises PageFailed."""
        endpoint = URL(settings.web_search.scraper.endpoint)
        # The scraper starts at the first URL, and will meet the hop at which our own read ended.
        for url in dict.fromkeys((visit.first_url, visit.url)):
            await self._check(url, visit, endpoint)
        with self._downloader.memory(visit, endpoint) as memory:
            data = await self._ask(endpoint, visit, settings, memory)
            if final_url := data.metadata.url or data.metadata.source_url:
                await self._check(parsed(final_url), visit, endpoint)
                visit.url = parsed(final_url)
            title = data.metadata.title if isinstance(data.metadata.title, str) else ""
            yield title, Download((data.markdown or "").encode(), "text/markdown", "utf-8", str(visit.url))

    async def _check(self, url: URL, visit: Visit, endpoint: URL) -> None:
        route = await self._routes.to_page(url, visit.rules, dialled_by_us=False)
        visit.is_private |= route.is_private
        if visit.is_private and not await self._routes.is_at_private_address(endpoint):
            raise _failed("it is public, and the page is private")

    async def _ask(self, endpoint: URL, visit: Visit, settings: Settings, memory: MemoryShare) -> _Data:
        request = {
            "url": str(visit.first_url),
            "formats": ["markdown"],
            "timeout": max(settings.web_search.timeout_ms, MIN_TIMEOUT_MS),
            # By default, Firecrawl keeps pages for all of its users for days, and accepts any certificate.
            "maxAge": settings.integrations.search.cache_ttl_s * 1000 if visit.may_share else 0,
            "storeInCache": False,
            "skipTlsVerification": False,
        }
        headers = {"Content-Type": "application/json"}
        if key := settings.web_search.scraper.key.get_secret_value():
            headers["Authorization"] = f"Bearer {key}"
        async with (
            self._downloader.connection(visit, endpoint),
            self._downloader.session(visit, self._routes.to_service(endpoint)) as session,
            # A redirect would carry the key to another host.
            session.post(endpoint, data=jsonio.dumps(request), headers=headers, allow_redirects=False) as response,
        ):
            if response.status != 200:
                raise _failed(f"HTTP {response.status}")
            body = await receive(response, memory)
        try:
            reply = msgspec.json.decode(body, type=_Reply)
        except (msgspec.DecodeError, UnicodeError, RecursionError):
            raise _failed("its reply is not Firecrawl's") from None
        if not reply.success:
            raise _failed("it reports a failure")
        if (status := reply.data.metadata.status_code or 200) >= 400:
            raise _failed(f"the page gave it HTTP {status}")
        return reply.data


def _failed(reason: str) -> PageFailed:
    return PageFailed("The scraper could not read the page", reason)
