"""Fetches one page from the public internet or the operator's `private_hosts`, and from nowhere else."""

import asyncio
import errno
import html
import re
import socket
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager

import aiohttp
from aiohttp.abc import AbstractResolver, ResolveResult
from msgspec import Struct
from yarl import URL

from sidecar.domains import permits
from sidecar.retrieval.addresses import is_listed, is_public
from sidecar.retrieval.pages.extract import Download
from sidecar.retrieval.proxies import Proxies
from sidecar.types import LookupFailed, Scope

MAX_MEGABYTES = 10  # after decompression
MAX_HELD_MEGABYTES = 160  # of pages that are arriving or waiting to be parsed; beyond it, only small ones are read
MAX_CONNECTIONS = 256
MAX_HEADER = 2**16  # a Content-Security-Policy is often longer than aiohttp's 8 kB
MAX_REDIRECTS = 5
MAX_STUB = 2000  # bytes

_REDIRECTS = (301, 302, 303, 307, 308)
_HEADERS = {
    "User-Agent": "Mozilla/5.0 (compatible; search-sidecar)",
    "Accept": "text/html, application/pdf;q=0.9, text/*;q=0.8, */*;q=0.1",
}
_NOT_PUBLIC = "The page is not at a public address"
_NOT_TEXT = "The page is not HTML, text or PDF"
_MEDIA = ("image/", "audio/", "video/", "font/")
_REFRESH = re.compile(rb"""(?i)<meta\s(?=[^<>]*refresh)[^<>]*content=["']?[01] *; *url *= *["']?([^"'<>\s]+)""")


class Rules(Struct, frozen=True):
    """Where one read may go, redirects included."""

    scopes: tuple[Scope, ...]
    private_hosts: tuple[str, ...]


class Unreachable(LookupFailed):
    def __init__(self) -> None:
        super().__init__("failed", "The page could not be reached")


class Resolver(AbstractResolver):
    """Has threads of its own, so that dead result hosts never hold up the look-up of the model server's name."""

    def __init__(self) -> None:
        self._threads = ThreadPoolExecutor(32, "page-dns")

    async def resolve(self, host: str, port: int = 0, family: int = socket.AF_INET) -> list[ResolveResult]:
        loop = asyncio.get_running_loop()
        found = await loop.run_in_executor(self._threads, socket.getaddrinfo, host, port, family, socket.SOCK_STREAM)
        return [
            ResolveResult(hostname=host, host=str(address[0]), port=port, family=kind, proto=proto, flags=0)
            for kind, _, proto, _, address in found
        ]

    async def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)


def new_socket(address: aiohttp.AddrInfoType) -> socket.socket:
    return socket.socket(*address[:3])


class Downloader:
    def __init__(
        self, resolver: AbstractResolver, socket_factory: aiohttp.SocketFactoryType, on_reply: Callable[[], None]
    ) -> None:
        self._resolver = resolver
        self._socket_factory = socket_factory
        self._on_reply = on_reply
        self._proxies = Proxies()
        # One for each `private_hosts` list, since a reused connection is not checked again.
        self._sessions: dict[tuple[str, ...] | None, aiohttp.ClientSession] = {}
        self._held = 0

    async def close(self) -> None:
        for session in self._sessions.values():
            await session.close()
        await self._resolver.close()

    @asynccontextmanager
    async def get(self, address: str, rules: Rules) -> AsyncIterator[Download]:
        """The document counts as held in memory until the block ends."""
        chunks: list[bytes] = []
        try:
            yield await self._follow(address, rules, chunks)
        finally:
            self._held -= sum(map(len, chunks))

    async def _follow(self, address: str, rules: Rules, chunks: list[bytes]) -> Download:
        """Follows redirects itself, so that each one is checked as the first URL was."""
        try:
            url = URL(address)
            for _ in range(MAX_REDIRECTS + 1):
                async with await self._open(url, rules) as response:
                    self._on_reply()
                    location = response.headers.get("Location") if response.status in _REDIRECTS else None
                    if location is None:
                        document = await self._receive(response, chunks)
                        if not (location := _refresh(document)):
                            return document
                    url = url.join(URL(location))
        except (aiohttp.ClientError, OSError, ValueError) as error:
            if isinstance(error, OSError) and error.errno == errno.EACCES:
                raise LookupFailed("not_allowed", _NOT_PUBLIC) from None
            raise Unreachable from error
        raise LookupFailed("failed", f"The page redirects more than {MAX_REDIRECTS} times")

    async def _open(self, url: URL, rules: Rules) -> aiohttp.ClientResponse:
        if url.scheme not in ("http", "https") or not url.raw_host or url.user or url.password:
            raise LookupFailed("not_allowed", "Only http and https URLs without a password can be opened")
        if not all(permits(scope, str(url)) for scope in rules.scopes):
            raise LookupFailed("not_allowed", "The page's domain is not allowed")
        proxy = self._proxies.for_url(url)
        listed = is_listed(url.raw_host, rules.private_hosts)
        if proxy and not listed:
            # The proxy does the dialling, so the best check left is on what the name means here.
            found = await self._resolver.resolve(url.raw_host, family=socket.AF_UNSPEC)
            if not all(_may_dial(entry["host"], rules.private_hosts) for entry in found):
                raise LookupFailed("not_allowed", _NOT_PUBLIC)
        session = self._session(None if proxy or listed else rules.private_hosts)  # the proxy may well be private
        return await session.get(url, allow_redirects=False, proxy=proxy)

    def _session(self, private_hosts: tuple[str, ...] | None) -> aiohttp.ClientSession:
        """With None, it dials any address."""

        def guarded_socket(address: aiohttp.AddrInfoType) -> socket.socket:
            # This is the last step before connecting, so no literal, redirect or second DNS answer avoids it.
            if private_hosts is not None and not _may_dial(address[4][0], private_hosts):
                raise OSError(errno.EACCES, _NOT_PUBLIC)
            return self._socket_factory(address)

        if private_hosts not in self._sessions:
            # Not `trust_env`: it would also hand the passwords in ~/.netrc to the sites.
            self._sessions[private_hosts] = aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(
                    resolver=self._resolver, socket_factory=guarded_socket, limit=MAX_CONNECTIONS
                ),
                cookie_jar=aiohttp.DummyCookieJar(),
                headers=_HEADERS,
                timeout=aiohttp.ClientTimeout(),  # the reader sets the deadline
                max_field_size=MAX_HEADER,
            )
        return self._sessions[private_hosts]

    async def _receive(self, response: aiohttp.ClientResponse, chunks: list[bytes]) -> Download:
        if response.status >= 300:
            raise LookupFailed("failed", f"The page answered with HTTP status {response.status}")
        if response.content_type.startswith(_MEDIA):
            raise LookupFailed("failed", _NOT_TEXT)
        _check_size(response.content_length or 0)
        size, earlier = 0, len(chunks)
        async for chunk in response.content.iter_any():
            chunks.append(chunk)
            size += len(chunk)
            self._held += len(chunk)
            _check_size(size)
            if size > 2**20 and self._held > MAX_HELD_MEGABYTES * 2**20:
                raise LookupFailed("failed", "Too many large pages are being read")
        return Download(b"".join(chunks[earlier:]), response.content_type, response.charset or "", str(response.url))


def _may_dial(address: str, private_hosts: tuple[str, ...]) -> bool:
    return is_public(address) or is_listed(address, private_hosts)


def _refresh(document: Download) -> str:
    """The target of a page that is only a meta refresh."""
    found = "html" in document.content_type and len(document.body) < MAX_STUB and _REFRESH.search(document.body)
    return html.unescape(found[1].decode(errors="replace")) if found else ""


def _check_size(size: int) -> None:
    if size > MAX_MEGABYTES * 2**20:
        raise LookupFailed("failed", f"The page is larger than {MAX_MEGABYTES} MB")
