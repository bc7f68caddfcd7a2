"""Which proxy a call to a provider, a page or the scraper goes through."""

import re
from contextlib import suppress
from functools import cached_property
from typing import Any
from urllib.request import getproxies, proxy_bypass

import aiohttp
from yarl import URL

_LOOPBACK = re.compile(r"localhost|127(\.\d+){3}|::1")  # a proxy would look on its own machine
_SOCKS_VERSIONS = {"socks": "socks5", "socks5": "socks5", "socks5h": "socks5", "socks4": "socks4", "socks4a": "socks4"}
_SOCKS_PORT = 1080


class ProxyFailed(aiohttp.ClientConnectionError):
    """The proxy's address cannot be used, or a SOCKS proxy did not connect us."""


class Proxies:
    """aiohttp's `trust_env` would read the environment on a thread for every call, and add passwords from ~/.netrc."""

    def __init__(self) -> None:
        self._socks: dict[URL, aiohttp.BaseConnector] = {}

    async def close(self) -> None:
        for connector in self._socks.values():
            await connector.close()

    @cached_property
    def _by_scheme(self) -> dict[str, str]:
        return getproxies()

    def for_url(self, url: URL) -> str | None:
        proxy = self._by_scheme.get(url.scheme) or self._by_scheme.get("all")
        if not proxy or _LOOPBACK.fullmatch(url.host or "") or proxy_bypass(f"{url.host}:{url.port}"):
            return None
        return proxy if "://" in proxy else f"http://{proxy}"

    def session(self, proxy: str | None, connector: aiohttp.BaseConnector, **options: Any) -> aiohttp.ClientSession:
        """A session for one call, which has no timeout of its own. Its connections outlive it, in `connector`."""
        options |= {"connector_owner": False, "timeout": aiohttp.ClientTimeout()}
        url = _parsed(proxy) if proxy else None
        if url and url.scheme in _SOCKS_VERSIONS:
            return aiohttp.ClientSession(connector=self._socks_connector(url), middlewares=[_socks_errors], **options)
        return aiohttp.ClientSession(connector=connector, proxy=url, **options)

    def _socks_connector(self, proxy: URL) -> aiohttp.BaseConnector:
        """As with an HTTP proxy, the proxy is given the name. Only SOCKS4 needs an address."""
        from aiohttp_socks import ProxyConnector

        if proxy not in self._socks:
            url = proxy.with_scheme(_SOCKS_VERSIONS[proxy.scheme]).with_port(proxy.explicit_port or _SOCKS_PORT)
            self._socks[proxy] = ProxyConnector.from_url(str(url), rdns=proxy.scheme != "socks4", limit=0)
        return self._socks[proxy]


def _parsed(proxy: str) -> URL:
    with suppress(ValueError):
        url = URL(proxy)
        if url.host and url.scheme in ("http", "https", *_SOCKS_VERSIONS):
            return url
    raise ProxyFailed("the proxy's address is not an http, https or socks URL")


async def _socks_errors(request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType) -> aiohttp.ClientResponse:
    """Callers catch aiohttp's errors, and those of aiohttp-socks are not among them."""
    from aiohttp_socks import ProxyConnectionError, ProxyError, ProxyTimeoutError

    try:
        return await send(request)
    except (ProxyConnectionError, ProxyError, ProxyTimeoutError, EOFError) as error:
        raise ProxyFailed("the SOCKS proxy failed") from error
