"""How a page is reached: directly or by proxy, at a public address or on `private_hosts`, and in no other way."""

import asyncio
import errno
import socket
from typing import Any

import aiohttp
from aiohttp.abc import AbstractResolver
from msgspec import Struct
from yarl import URL

from sidecar.addresses import is_address, is_fake_address, is_listed, is_public, lists_networks
from sidecar.config import WebSearch
from sidecar.domains import permits
from sidecar.retrieval.pages.errors import (
    FAKE_ADDRESS,
    NO_ADDRESS_FOR_PROXY,
    PROXY_FAILED,
    TLS_FAILED,
    Refused,
    Unreachable,
)
from sidecar.retrieval.proxies import Proxies, ProxyFailed
from sidecar.types import Scope

LOCAL_LOOKUP_S = 0.5  # where the proxy resolves names, this machine's resolver may never answer
KEEPALIVE_S = 2  # a redirect may reuse a connection, but the next search seldom meets the same site

NO_ADDRESS = "its name has no address"
PRIVATE_ADDRESS = "its address is private"
_NOT_PUBLIC = "The page is not at a public address"
_NOT_FROM_A_SEARCH = "A private page is opened only at a URL that web_search gave you"


class Rules(Struct, frozen=True):
    """Where one read may go, redirects included."""

    options: WebSearch  # the operator's
    scope: Scope  # the client's


class Route(Struct, frozen=True):
    proxy: str | None
    is_private: bool
    # The networks that may be dialled beside the public ones. None allows any address.
    networks: tuple[str, ...] | None


def new_socket(address: aiohttp.AddrInfoType) -> socket.socket:
    return socket.socket(*address[:3])


class Routes:
    def __init__(self, resolver: AbstractResolver, socket_factory: aiohttp.SocketFactoryType) -> None:
        self._resolver = resolver
        self._socket_factory = socket_factory
        self._proxies = Proxies()
        # There is one for each value of `Route.networks`, since a reused connection is not checked again.
        self._connectors: dict[tuple[str, ...] | None, aiohttp.TCPConnector] = {}

    async def close(self) -> None:
        for connector in self._connectors.values():
            await connector.close()
        await self._proxies.close()
        await self._resolver.close()

    async def to_page(self, url: URL, rules: Rules, dialled_by_us: bool = True) -> Route:
        """Raises Refused for a page that the rules forbid, and Unreachable where that cannot be told."""
        _check_url(url, rules)
        route = await self._choose(url, rules, dialled_by_us)
        if route.is_private and rules.scope.public_only:
            raise Refused(_NOT_FROM_A_SEARCH, "private, and no search returned it")
        return route

    async def _choose(self, url: URL, rules: Rules, dialled_by_us: bool) -> Route:
        host, private_hosts = url.raw_host or "", rules.options.private_hosts
        proxy = self._proxies.for_url(url)
        if is_listed(host, private_hosts):
            return Route(proxy, is_private=True, networks=None)
        if proxy or not dialled_by_us:
            # Another machine does the dialling, so the best check left is on what the name means here.
            addresses = await self._addresses_for_proxy(host, rules) if proxy else await self.addresses(host)
            for address in addresses:
                if not _may_dial(address, private_hosts):
                    raise _not_public(address)
            return Route(proxy, is_private=any(map(_is_private, addresses)), networks=None)
        if lists_networks(private_hosts):
            addresses = await self.addresses(host)
            if any(is_listed(address, private_hosts) and not is_public(address) for address in addresses):
                return Route(None, is_private=any(map(_is_private, addresses)), networks=private_hosts)
        return Route(None, is_private=False, networks=())

    async def is_private(self, host: str, rules: Rules) -> bool:
        """For a page that is not downloaded. Only a host that may be on `private_hosts` is looked up."""
        private_hosts = rules.options.private_hosts
        if is_listed(host, private_hosts):
            return True
        if not lists_networks(private_hosts):
            return False
        try:
            return any(map(_is_private, await self.addresses(host)))
        except Unreachable:
            return True  # it cannot be told, and this is the safe side

    async def is_at_private_address(self, url: URL) -> bool:
        return all(map(_is_private, await self.addresses(url.raw_host or "")))

    def to_service(self, url: URL) -> Route:
        """The operator chose this address, so it is not guarded."""
        return Route(self._proxies.for_url(url), is_private=False, networks=None)

    def session(self, route: Route, **options: Any) -> aiohttp.ClientSession:
        return self._proxies.session(route.proxy, self._connector(route.networks), **options)

    async def addresses(self, host: str) -> list[str]:
        try:
            found = await self._resolver.resolve(host, family=socket.AF_UNSPEC)
        except (OSError, UnicodeError):
            raise Unreachable(NO_ADDRESS) from None
        return [entry["host"] for entry in found]

    async def _addresses_for_proxy(self, host: str, rules: Rules) -> list[str]:
        proxy_resolves = rules.options.proxy_resolves_names and not is_address(host)
        try:
            async with asyncio.timeout(LOCAL_LOOKUP_S if proxy_resolves else None):
                addresses = await self.addresses(host)
        except (Unreachable, TimeoutError):
            if not proxy_resolves:
                raise Unreachable(NO_ADDRESS_FOR_PROXY) from None
            return []
        return [address for address in addresses if not (proxy_resolves and is_fake_address(address))]

    def _connector(self, networks: tuple[str, ...] | None) -> aiohttp.TCPConnector:
        def guarded_socket(address: aiohttp.AddrInfoType) -> socket.socket:
            # This is the last step before connecting, so no literal, redirect or second DNS answer avoids it.
            if networks is not None and not _may_dial(address[4][0], networks):
                raise OSError(errno.EACCES, _not_public(address[4][0]).reason)
            return self._socket_factory(address)

        if networks not in self._connectors:
            connector = aiohttp.TCPConnector(
                resolver=self._resolver, socket_factory=guarded_socket, limit=0, keepalive_timeout=KEEPALIVE_S
            )
            self._connectors[networks] = connector
        return self._connectors[networks]


def explain(error: Exception) -> Refused | Unreachable:
    """Our own words for aiohttp's error, whose text may hold the proxy's password."""
    if isinstance(error, OSError) and error.errno == errno.EACCES:
        return Refused(_NOT_PUBLIC, FAKE_ADDRESS if FAKE_ADDRESS in str(error) else PRIVATE_ADDRESS)
    if isinstance(error, aiohttp.ClientConnectorDNSError):
        return Unreachable(NO_ADDRESS)
    if isinstance(error, aiohttp.ClientSSLError):
        return Unreachable(TLS_FAILED)
    if isinstance(error, aiohttp.ClientProxyConnectionError | aiohttp.ClientHttpProxyError | ProxyFailed):
        return Unreachable(PROXY_FAILED)
    if isinstance(error, aiohttp.ClientConnectionError):
        return Unreachable("the connection failed")
    return Unreachable("the reply was broken")


def _check_url(url: URL, rules: Rules) -> None:
    if url.scheme not in ("http", "https") or not url.raw_host or "@" in url.raw_authority:
        raise Refused("Only http and https URLs without a password can be opened", "not a plain web address")
    operators = Scope(rules.options.allowed_domains, rules.options.blocked_domains)
    if not (permits(operators, str(url)) and permits(rules.scope, str(url))):
        raise Refused("The page's domain is not allowed", "outside the domain lists")


def _may_dial(address: str, private_hosts: tuple[str, ...]) -> bool:
    return is_public(address) or is_listed(address, private_hosts)


def _is_private(address: str) -> bool:
    """A proxy's fake address stands for a site on the web."""
    return not (is_public(address) or is_fake_address(address))


def _not_public(address: str) -> Refused:
    return Refused(_NOT_PUBLIC, FAKE_ADDRESS if is_fake_address(address) else PRIVATE_ADDRESS)
