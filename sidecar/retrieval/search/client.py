"""Carries an adapter's call over HTTP. Whatever goes wrong comes back as a ProviderError."""

import asyncio
from typing import Any

import aiohttp
from msgspec.structs import replace
from multidict import CIMultiDict
from yarl import URL

from sidecar import jsonio
from sidecar.config import Provider
from sidecar.retrieval.proxies import Proxies
from sidecar.retrieval.search.providers import ADAPTERS, duckduckgo
from sidecar.retrieval.search.providers.base import (
    BARE_LIST,
    ErrorKind,
    ErrorReply,
    OnReply,
    ProviderError,
    ProviderQuery,
    ProviderRequest,
    ProviderResponse,
    RawReply,
    unreadable,
)
from sidecar.retrieval.search.providers.http import select_results

MAX_REPLY_MB = 2  # after decompression
MAX_PAGES_REPLY_MB = 8  # for a provider with `params` or `results`, which may ask for whole pages
_HEADERS = {"User-Agent": "search-sidecar", "Accept": "application/json"}


class ProviderClient:
    def __init__(self) -> None:
        self._connector = aiohttp.TCPConnector(limit=0)
        self._proxies = Proxies()

    async def close(self) -> None:
        await self._connector.close()
        await self._proxies.close()

    async def fetch(
        self, provider: Provider, query: ProviderQuery, on_reply: OnReply | None = None
    ) -> ProviderResponse:
        """A provider that refuses a query with a language or country is asked once more without them."""
        if provider.type == "duckduckgo":
            return await self._fetch_duckduckgo(provider, query, on_reply)
        try:
            return await self._fetch(provider, query, on_reply)
        except ProviderError as error:
            if error.kind is not ErrorKind.QUERY or not (query.language or query.country):
                raise
        return await self._fetch(provider, replace(query, language="", country=""), on_reply)

    async def _fetch_duckduckgo(
        self, provider: Provider, query: ProviderQuery, on_reply: OnReply | None
    ) -> ProviderResponse:
        proxy = self._proxies.for_url(URL(provider.url or duckduckgo.URL))
        reply, results = await duckduckgo.search(provider, query, proxy)
        if on_reply:
            on_reply(reply)
        return duckduckgo.understand(reply, results)

    async def _fetch(self, provider: Provider, query: ProviderQuery, on_reply: OnReply | None) -> ProviderResponse:
        adapter = ADAPTERS[provider.type]
        key = provider.key.get_secret_value()
        if not (key.isascii() and key.isprintable()):
            raise ProviderError(ErrorKind.SETUP, "its key holds a character that no key has: paste it again")
        request = adapter.with_settings(adapter.request(query, key), provider, query)
        address = provider.url.partition("?")[0].removesuffix(request.path) or adapter.origin
        response, data = await self._send(provider, address + request.path, request)
        if on_reply:
            on_reply(RawReply(response.status, data.decode(errors="replace")))
        body = _as_object(data)
        if response.status != 200:
            raise adapter.classify(ErrorReply(response.status, response.headers, body, request.body or {}))
        if not body:
            raise unreadable()
        if provider.results:  # JMESPath is pure Python, and the reply may be long
            body = await asyncio.to_thread(select_results, provider.results, body)
        return adapter.read(body, query)

    async def _send(
        self, provider: Provider, url: str, request: ProviderRequest
    ) -> tuple[aiohttp.ClientResponse, bytes]:
        payload = None
        if request.body is not None:
            payload = aiohttp.BytesPayload(jsonio.dumps(request.body), content_type="application/json")
        proxy = None
        try:
            proxy = self._proxies.for_url(URL(url))
            session = self._proxies.session(proxy, self._connector, headers=_HEADERS)
            async with (
                session,
                session.request(
                    "POST" if payload else "GET",
                    url,
                    params={name: _as_parameter(value) for name, value in (request.params or {}).items()},
                    data=payload,
                    headers=_headers(provider, request),
                    allow_redirects=False,  # a redirect would carry the key to another host
                ) as response,
            ):
                is_custom = provider.params or provider.results
                return response, await _read(response, MAX_PAGES_REPLY_MB if is_custom else MAX_REPLY_MB)
        except (aiohttp.ClientError, OSError, ValueError) as error:
            raise ProviderError(ErrorKind.TEMPORARY, _explain(error, proxied=proxy is not None)) from None


def _as_parameter(value: Any) -> str:
    if isinstance(value, list):
        return ",".join(map(_as_parameter, value))
    return value if isinstance(value, str) else jsonio.dumps(value).decode()


def _headers(provider: Provider, request: ProviderRequest) -> CIMultiDict[str]:
    headers = CIMultiDict(request.headers)
    headers.update({name: value.get_secret_value() for name, value in provider.headers.items()})
    if not provider.hosted and "@" in URL(provider.url).raw_authority:  # its user and password take this header
        headers.popall("Authorization", None)
    return headers


async def _read(response: aiohttp.ClientResponse, most_mb: int) -> bytes:
    data = bytearray()
    async for chunk in response.content.iter_any():
        data += chunk
        if len(data) > most_mb << 20:
            data.clear()  # the error's traceback keeps this frame until the next garbage collection
            raise ProviderError(ErrorKind.TEMPORARY, f"its reply is larger than {most_mb} MB: check its url and params")
    return bytes(data)


def _as_object(data: bytes) -> jsonio.Json:
    try:
        value = jsonio.loads(data)
    except ValueError:
        return {}
    return {BARE_LIST: value} if isinstance(value, list) else jsonio.as_dict(value)


def _explain(error: Exception, *, proxied: bool) -> str:
    """Never the error's own text, which may hold the query or the proxy's password."""
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        return "its certificate is not trusted: check its url, or set SSL_CERT_FILE to your CA bundle"
    if isinstance(error, aiohttp.ClientSSLError):
        return "the TLS handshake failed: check whether its url should start with http://"
    if proxied:
        return "it could not be reached through the proxy: check HTTPS_PROXY, HTTP_PROXY and NO_PROXY"
    if isinstance(error, aiohttp.ClientConnectorDNSError):
        return "its host name was not found: check its url and DNS, or set HTTPS_PROXY"
    if isinstance(error, aiohttp.ClientConnectorError):
        return "it could not be reached: check its url and that it is running"
    if isinstance(error, ValueError):
        return "no request can be made to its url: check it"
    return "its reply broke off or was not HTTP: check its url, and see its log"
