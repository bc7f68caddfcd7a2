"""Fetches one page from the public internet, and from nowhere else."""

import errno
import socket
from collections.abc import Callable
from dataclasses import dataclass

import aiohttp
from aiohttp.abc import AbstractResolver
from yarl import URL

from sidecar.retrieval.client import proxy_for
from sidecar.retrieval.pages.guard import is_public
from sidecar.types import LookupFailed

MAX_MEGABYTES = 10  # after decompression
MAX_REDIRECTS = 5

_REDIRECTS = (301, 302, 303, 307, 308)
_KINDS = {
    "text/html": "html",
    "application/xhtml+xml": "html",
    "application/pdf": "pdf",
    "application/json": "text",
    "application/xml": "text",
}
_HEADERS = {
    "User-Agent": "Mozilla/5.0 (compatible; search-sidecar)",
    "Accept": "text/html, application/pdf;q=0.9, text/*;q=0.8, */*;q=0.1",
}
_NOT_PUBLIC = "The page is not at a public address"


@dataclass(frozen=True, slots=True)
class Document:
    kind: str  # html, pdf or text
    charset: str
    body: bytes


def new_socket(address: aiohttp.AddrInfoType) -> socket.socket:
    return socket.socket(*address[:3])


class Downloader:
    def __init__(self, resolver: AbstractResolver, socket_factory: aiohttp.SocketFactoryType) -> None:
        def public_socket(address: aiohttp.AddrInfoType) -> socket.socket:
            # This is the last step before connecting, so no literal, redirect or second DNS answer avoids it.
            if not is_public(address[4][0]):
                raise OSError(errno.EACCES, _NOT_PUBLIC)
            return socket_factory(address)

        self._resolver = resolver
        self._direct = self._session(public_socket)
        self._proxied = self._session(socket_factory)  # the operator's proxy may well be private

    def _session(self, socket_factory: aiohttp.SocketFactoryType) -> aiohttp.ClientSession:
        # Not `trust_env`: it would also hand the passwords in ~/.netrc to the sites.
        return aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(resolver=self._resolver, socket_factory=socket_factory),
            cookie_jar=aiohttp.DummyCookieJar(),
            headers=_HEADERS,
            timeout=aiohttp.ClientTimeout(),  # the reader keeps the time
        )

    async def close(self) -> None:
        await self._direct.close()
        await self._proxied.close()

    async def get(self, address: str, permitted: Callable[[str], bool]) -> Document:
        """Follows redirects itself, so that each one is checked as the first URL was."""
        try:
            url = URL(address)
            for _ in range(MAX_REDIRECTS + 1):
                async with await self._open(url, permitted) as response:
                    if response.status not in _REDIRECTS or "Location" not in response.headers:
                        return await _document(response)
                    url = url.join(URL(response.headers["Location"]))
        except (aiohttp.ClientError, OSError, ValueError) as error:
            if isinstance(error, OSError) and error.errno == errno.EACCES:
                raise LookupFailed("not_allowed", _NOT_PUBLIC) from None
            raise LookupFailed("failed", "The page could not be reached") from error
        raise LookupFailed("failed", f"The page redirects more than {MAX_REDIRECTS} times")

    async def _open(self, url: URL, permitted: Callable[[str], bool]) -> aiohttp.ClientResponse:
        if url.scheme not in ("http", "https") or not url.raw_host or url.user or url.password:
            raise LookupFailed("not_allowed", "Only http and https URLs without a password can be opened")
        if not permitted(str(url)):
            raise LookupFailed("not_allowed", "The page's domain is not allowed")
        proxy = proxy_for(str(url))
        if not proxy:
            return await self._direct.get(url, allow_redirects=False)
        # The proxy does the dialling, so the best check left is on what the name means here.
        found = await self._resolver.resolve(url.raw_host, family=socket.AF_UNSPEC)
        if not all(is_public(entry["host"]) for entry in found):
            raise LookupFailed("not_allowed", _NOT_PUBLIC)
        return await self._proxied.get(url, allow_redirects=False, proxy=proxy)


async def _document(response: aiohttp.ClientResponse) -> Document:
    if response.status >= 300:
        raise LookupFailed("failed", f"The page answered with HTTP status {response.status}")
    kind = _KINDS.get(response.content_type, "text" if response.content_type.startswith("text/") else "")
    if not kind:
        raise LookupFailed("failed", "The page is not HTML, text or PDF")
    _check_size(response.content_length or 0)
    body = bytearray()
    async for chunk in response.content.iter_any():
        body += chunk
        _check_size(len(body))
    return Document(kind, response.charset or "", bytes(body))


def _check_size(size: int) -> None:
    if size > MAX_MEGABYTES * 2**20:
        raise LookupFailed("failed", f"The page is larger than {MAX_MEGABYTES} MB")
