"""Carries an adapter's call over HTTP. Whatever goes wrong comes back as a ProviderError."""

from typing import Any
from urllib.parse import parse_qsl

import aiohttp
from msgspec.structs import replace
from multidict import CIMultiDict
from yarl import URL

from sidecar import jsonio
from sidecar.config import Provider
from sidecar.retrieval.proxies import Proxies
from sidecar.retrieval.search.providers import ADAPTERS
from sidecar.retrieval.search.providers.base import (
    BARE_LIST,
    Adapter,
    ErrorKind,
    ErrorReply,
    ProviderError,
    ProviderQuery,
    ProviderRequest,
    ProviderResponse,
    unreadable,
)

MAX_REPLY_MB = 2  # after decompression
MAX_PAGES_REPLY_MB = 8  # for a provider with `params`, which may ask for whole pages
_HEADERS = {"User-Agent": "search-sidecar", "Accept": "application/json"}


class ProviderClient:
    def __init__(self) -> None:
        self._connector = aiohttp.TCPConnector(limit=0)
        self._proxies = Proxies()

    async def close(self) -> None:
        await self._connector.close()
        await self._proxies.close()

    async def fetch(self, provider: Provider, query: ProviderQuery) -> ProviderResponse:
        """A provider that refuses a query with a language or country is asked once more without them."""
        try:
            return await self._fetch(provider, query)
        except ProviderError as error:
            if error.kind is not ErrorKind.QUERY or not (query.language or query.country):
                raise
        return await self._fetch(provider, replace(query, language="", country=""))

    async def _fetch(self, provider: Provider, query: ProviderQuery) -> ProviderResponse:
        adapter = ADAPTERS[provider.type]
        key = provider.key.get_secret_value()
        if not (key.isascii() and key.isprintable()):
            raise ProviderError(ErrorKind.SETUP, "its key holds a character that no key has: paste it again")
        request = adapter.request(query, key)
        proxy = None
        try:
            url, params, payload = _encode(adapter, provider, request)
            proxy = self._proxies.for_url(URL(url))
            session = self._proxies.session(proxy, self._connector, headers=_HEADERS)
            async with (
                session,
                session.request(
                    "POST" if payload else "GET",
                    url,
                    params=params,
                    data=payload,
                    headers=_headers(provider, request),
                    allow_redirects=False,  # a redirect would carry the key to another host
                ) as response,
            ):
                body = await _read_object(response, MAX_PAGES_REPLY_MB if provider.params else MAX_REPLY_MB)
        except (aiohttp.ClientError, OSError, ValueError) as error:
            raise ProviderError(ErrorKind.TEMPORARY, _explain(error, proxied=proxy is not None)) from None
        if response.status != 200:
            raise adapter.classify(ErrorReply(response.status, response.headers, body))
        if not body:
            raise unreadable()
        return adapter.read(body, query)


def _encode(
    adapter: Adapter, provider: Provider, request: ProviderRequest
) -> tuple[str, jsonio.Json, aiohttp.BytesPayload | None]:
    """The URL, its parameters and the body. The operator's `params` go where the request's own fields go."""
    address, _, url_query = provider.url.partition("?")
    url = (address.removesuffix(request.path) or adapter.origin) + request.path
    params: jsonio.Json = dict(parse_qsl(url_query))
    if request.body:
        body = jsonio.dumps(adapter.add_params(request.body, provider.params))
        return url, params, aiohttp.BytesPayload(body, content_type="application/json")
    params = adapter.add_params(request.params or {}, params | provider.params)
    return url, {name: _as_parameter(value) for name, value in params.items()}, None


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


async def _read_object(response: aiohttp.ClientResponse, most_mb: int) -> jsonio.Json:
    data = bytearray()
    async for chunk in response.content.iter_any():
        data += chunk
        if len(data) > most_mb << 20:
            data.clear()  # the error's traceback keeps this frame until the next garbage collection
            raise ProviderError(ErrorKind.TEMPORARY, f"its reply is larger than {most_mb} MB: check its url and params")
    try:
        value = jsonio.loads(bytes(data))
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
