"""Which proxy a call to a provider, a page or the scraper goes through."""

import re
from functools import cached_property
from typing import Any
from urllib.request import getproxies, proxy_bypass

import aiohttp
from yarl import URL

_LOOPBACK = re.compile(r"localhost|127(\.\d+){3}|::1")  # a proxy would look on its own machine
_SOCKS = re.compile(r"socks(?:([45])[ah]?)?://(.*)", re.IGNORECASE)


class Proxies:
    """aiohttp's `trust_env` would read the environment on a thread for every call, and add passwords from ~/.netrc."""

    def __init__(self) -> None:
        self._socks: dict[str, aiohttp.BaseConnector] = {}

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
        if proxy and (socks := _SOCKS.fullmatch(proxy)):
            return aiohttp.ClientSession(connector=self._socks_connector(socks), middlewares=[_socks_errors], **options)
        return aiohttp.ClientSession(connector=connector, proxy=proxy, **options)

    def _socks_connector(self, socks: re.Match[str]) -> aiohttp.BaseConnector:
        """As with an HTTP proxy, the proxy is given the name. Only SOCKS4 needs an address."""
        from aiohttp_socks import ProxyConnector

        proxy, version, address = socks[0], socks[1] or "5", socks[2]
        if proxy not in self._socks:
            sends_names = not proxy.lower().startswith("socks4:")
            self._socks[proxy] = ProxyConnector.from_url(f"socks{version}://{address}", rdns=sends_names, limit=0)
        return self._socks[proxy]


async def _socks_errors(request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType) -> aiohttp.ClientResponse:
    """Callers catch aiohttp's errors, and those of aiohttp-socks are not among them."""
    from aiohttp_socks import ProxyConnectionError, ProxyError, ProxyTimeoutError

    try:
        return await send(request)
    except (ProxyConnectionError, ProxyError, ProxyTimeoutError, EOFError) as error:
        raise aiohttp.ClientConnectionError("the SOCKS proxy failed") from error
