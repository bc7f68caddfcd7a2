"""Carries an adapter's call over HTTP. Whatever goes wrong comes back as a ProviderError."""

from functools import lru_cache
from urllib.request import getproxies, proxy_bypass

import aiohttp
from yarl import URL

from sidecar import jsonio
from sidecar.config import Provider
from sidecar.retrieval.providers import ADAPTERS
from sidecar.retrieval.providers.base import ErrorKind, ErrorReply, ProviderError, ProviderQuery, Reply, unreadable

MAX_REPLY_MB = 2  # after decompression


class ProviderClient:
    def __init__(self) -> None:
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(total=None),  # the pool keeps the deadline
            headers={"User-Agent": "search-sidecar", "Accept": "application/json"},
        )
        self._proxy_for = lru_cache(proxy_for)

    async def close(self) -> None:
        await self._session.close()

    async def fetch(self, provider: Provider, query: ProviderQuery) -> Reply:
        adapter = ADAPTERS[provider.type]
        key = provider.key.get_secret_value()
        if not (key.isascii() and key.isprintable()):
            raise ProviderError(ErrorKind.SETUP, "its key holds a character that no key has: paste it again")
        call = adapter.request(query, key)
        origin = provider.url.removesuffix(call.path) or adapter.origin
        payload = call.body and aiohttp.BytesPayload(jsonio.dumps(call.body), content_type="application/json")
        proxy = None
        try:
            proxy = self._proxy_for(origin)
            async with self._session.request(
                "POST" if call.body else "GET",
                origin + call.path,
                params=call.params,
                data=payload,
                headers=call.headers,
                proxy=proxy,
                allow_redirects=False,  # a redirect would carry the key to another host
            ) as response:
                body = await _read_object(response)
        except (aiohttp.ClientError, OSError, ValueError) as error:
            raise ProviderError(ErrorKind.TEMPORARY, _explain(error, proxied=proxy is not None)) from None
        if response.status != 200:
            raise adapter.classify(ErrorReply(response.status, response.headers, body))
        if not body:
            raise unreadable()
        return adapter.read(body, query)


def proxy_for(origin: str) -> str | None:
    """aiohttp's `trust_env` would do this on a thread for every call, and add passwords from ~/.netrc."""
    url = URL(origin)
    proxy = getproxies().get(url.scheme)
    if not proxy or proxy_bypass(f"{url.host}:{url.port}"):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


async def _read_object(response: aiohttp.ClientResponse) -> jsonio.Json:
    data = bytearray()
    async for chunk in response.content.iter_any():
        data += chunk
        if len(data) > MAX_REPLY_MB << 20:
            data.clear()  # the error's traceback keeps this frame until the next garbage collection
            raise ProviderError(ErrorKind.TEMPORARY, f"its reply is larger than {MAX_REPLY_MB} MB")
    try:
        return jsonio.as_dict(jsonio.loads(bytes(data)))
    except ValueError:
        return {}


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
    return "its reply broke off or was not HTTP"
