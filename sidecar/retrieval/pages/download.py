"""Downloads one page as a browser would: with its redirects and its cookies, and within limits."""

import re
from collections import Counter
from collections.abc import AsyncIterator, Callable, Hashable, Iterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, contextmanager
from functools import cache

import aiohttp
from yarl import URL

from sidecar.retrieval.pages.address import as_sent, origin_of, refresh_target
from sidecar.retrieval.pages.errors import NeedsBrowser, PageFailed, Unreachable
from sidecar.retrieval.pages.extract import Download
from sidecar.retrieval.pages.formats import Unreadable
from sidecar.retrieval.pages.routes import Route, Routes, Rules, explain
from sidecar.retrieval.pages.shares import MB, ConnectionShares, MemoryShare, Tally
from sidecar.types import Caller

MAX_MEGABYTES = 10  # after decompression
MAX_REDIRECTS = 10  # a short link, a DOI and a publisher's round trip for its cookie add up
# Real sites pass aiohttp's limits of 128 headers, and of 8 kB for one such as Content-Security-Policy.
MAX_HEADERS = 512
MAX_HEADER_BYTES = 2**15
ACCEPT = "text/markdown, text/html;q=0.9, application/pdf;q=0.8, text/*;q=0.7, */*;q=0.1"

_REDIRECTS = (301, 302, 303, 307, 308)
_GONE = (404, 410)
_MEDIA = ("image/", "audio/", "video/", "font/")
_UNSHARED = re.compile(r"\b(?:no-store|no-cache|private)\b", re.IGNORECASE)


class Visit:
    """One read of one page, across its redirects."""

    def __init__(self, address: str, rules: Rules, caller: Caller) -> None:
        self.url = self.first_url = parsed(address)
        self.rules = rules
        self.caller = (caller.user, caller.key)  # whose share it takes
        self.cookies = aiohttp.CookieJar(unsafe=True, quote_cookie=False)  # "unsafe" lets an IP address set them
        self.is_private = False  # some hop was on `private_hosts`
        self.may_share = True  # no hop forbade a shared cache to reuse its reply
        self._redirects = 0

    def redirect(self, location: str) -> None:
        self._redirects += 1
        if self._redirects > MAX_REDIRECTS:
            raise PageFailed(f"The page redirects more than {MAX_REDIRECTS} times", "too many redirects")
        self.url = parsed(location, self.url)

    def leads_away(self, refresh: str) -> bool:
        """A page that only reloads itself is read as it is."""
        return bool(refresh) and parsed(refresh, self.url).with_fragment(None) != self.url.with_fragment(None)


class Downloader:
    def __init__(self, routes: Routes, on_reply: Callable[[str], None]) -> None:
        self._routes = routes
        self._on_reply = on_reply
        self._connections = ConnectionShares()
        self._held: Counter[Hashable] = Counter()
        self.asked = Tally()  # the origins that have a request of ours, or whose names are being looked up

    @asynccontextmanager
    async def get(self, visit: Visit) -> AsyncIterator[Download]:
        """Follows redirects itself, so that each is checked. The body counts as held until the block ends."""
        while True:
            with self.memory(visit, visit.url) as memory:
                if download := await self._hop(visit, memory):
                    yield download
                    return

    def connection(self, visit: Visit, url: URL) -> AbstractAsyncContextManager[None]:
        return self._connections.take(visit.caller, origin_of(url))

    @contextmanager
    def memory(self, visit: Visit, url: URL) -> Iterator[MemoryShare]:
        share = MemoryShare(self._held, visit.caller, origin_of(url))
        try:
            yield share
        finally:
            share.release()

    @asynccontextmanager
    async def session(self, visit: Visit, route: Route) -> AsyncIterator[aiohttp.ClientSession]:
        """Turns the network's errors into PageFailed."""
        headers = {"User-Agent": user_agent(visit.rules.options.contact)}
        limits = {"max_headers": MAX_HEADERS, "max_field_size": MAX_HEADER_BYTES}
        try:
            async with self._routes.session(route, headers=headers, cookie_jar=visit.cookies, **limits) as session:
                yield session
        except (aiohttp.ClientError, OSError, ValueError) as error:
            raise explain(error) from error

    async def _hop(self, visit: Visit, memory: MemoryShare) -> Download | None:
        """Gives None after a redirect."""
        url = visit.url
        async with self.connection(visit, url):
            with self.asked.counting(origin_of(url)):
                return await self._request(url, visit, memory)

    async def _request(self, url: URL, visit: Visit, memory: MemoryShare) -> Download | None:
        route = await self._routes.to_page(url, visit.rules)
        visit.is_private |= route.is_private
        async with (
            self.session(visit, route) as session,
            session.get(url, headers={"Accept": ACCEPT}, allow_redirects=False) as response,
        ):
            self._on_reply(origin_of(url))
            # An error's headers say nothing about the page, which the scraper may still read.
            visit.may_share &= response.status >= 400 or _may_share(response)
            if location := _location(response, visit):
                visit.redirect(location)
                return None
            _check_readable(response)
            body = await receive(response, memory)
        return Download(body, response.content_type, response.charset or "", str(url))


async def receive(response: aiohttp.ClientResponse, memory: MemoryShare) -> bytes:
    check_size(response.content_length or 0)
    chunks, size = [], 0
    async for chunk in response.content.iter_any():
        chunks.append(chunk)
        size += len(chunk)
        check_size(size)
        memory.add(len(chunk))
    return b"".join(chunks)


@cache
def user_agent(contact: str) -> str:
    """It does not start with `Mozilla`, because bot walls such as Anubis challenge exactly those."""
    from importlib.metadata import version

    product = f"search-sidecar/{version('search-sidecar')}"
    return f"{product} (+{contact})" if contact else product


def parsed(address: str, base: URL | None = None) -> URL:
    try:
        return as_sent(address, base)
    except ValueError:
        raise Unreachable("its address is malformed") from None


def _location(response: aiohttp.ClientResponse, visit: Visit) -> str:
    if response.status in _REDIRECTS:
        return response.headers.get("Location", "")
    refresh = refresh_target(response.headers.get("Refresh", ""))
    return refresh if visit.leads_away(refresh) else ""


def _may_share(response: aiohttp.ClientResponse) -> bool:
    headers = response.headers
    directives = ",".join(headers.getall("Cache-Control", ()) or headers.getall("Pragma", ()))
    return not _UNSHARED.search(directives) and "*" not in "".join(headers.getall("Vary", ()))


def _check_readable(response: aiohttp.ClientResponse) -> None:
    if response.status >= 300:
        failure = PageFailed if response.status in _GONE else NeedsBrowser
        raise failure(f"The page answered with HTTP status {response.status}", f"HTTP {response.status}")
    if response.content_type.startswith(_MEDIA):
        raise PageFailed(str(Unreadable("unsupported")), "not text")


def check_size(size: int) -> None:
    if size > MAX_MEGABYTES * MB:
        raise PageFailed(f"The page is larger than {MAX_MEGABYTES} MB", f"larger than {MAX_MEGABYTES} MB")
