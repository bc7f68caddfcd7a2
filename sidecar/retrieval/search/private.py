"""Keeps a search that can only match `private_hosts` away from public providers."""

import asyncio
import re
import socket
from contextlib import suppress

from cachetools import TTLCache
from msgspec.structs import replace
from yarl import URL

from sidecar.addresses import is_address, is_fake_address, is_listed, is_public, lists_networks
from sidecar.clock import Clock
from sidecar.config import Provider, WebSearch
from sidecar.domains import DomainFilter
from sidecar.retrieval.errors import SearchFailed
from sidecar.retrieval.resolver import Resolver
from sidecar.retrieval.search.health import ProviderHealth
from sidecar.types import Query, Scope

LOOKUP_S = 1.0
NAME_MEMORY_S = 60
MAX_NAMES = 1000

_SITE_TERM = re.compile(r"""(?<![^\s(])site:\s?["']?([^\s()"']+)["']?(?:\s+OR(?=\s+site:))?""", re.IGNORECASE)
_EMPTY_BRACKETS = re.compile(r"\(\s+\)|(?<!\S)\(\)")


class PrivateSites:
    """A site is private if `private_hosts` lists its name, or a network that holds its address."""

    def __init__(self, clock: Clock) -> None:
        self._resolver = Resolver()
        self._addresses: TTLCache[str, list[str]] = TTLCache(MAX_NAMES, NAME_MEMORY_S, clock.monotonic)

    async def close(self) -> None:
        await self._resolver.close()

    async def cover(self, domains: DomainFilter, options: WebSearch) -> bool:
        """Whether every site that the filter allows is private."""
        locations = domains.allowed_locations()
        for location in locations or ():
            if not await self._is_private(location.host, options.private_hosts):
                return False
        return bool(locations)

    async def with_site_terms_as_domains(self, query: Query, options: WebSearch) -> Query:
        """Models also choose sites by writing `site:wiki.corp`, which a wiki would search for as words."""
        sites = tuple(_SITE_TERM.findall(query.text))
        if not await self.cover(DomainFilter(Scope(sites)), options):
            return query
        words = " ".join(_EMPTY_BRACKETS.sub("", _SITE_TERM.sub("", query.text)).split())
        return replace(query, text=words or query.text, domains=sites)

    async def providers(self, members: list[ProviderHealth], options: WebSearch) -> list[ProviderHealth]:
        """Those that may see a private search. Raises SearchFailed where there is none."""
        private = [member for member in members if await self._is_own(member.provider, options.private_hosts)]
        if not private:
            raise SearchFailed(
                "not_allowed",
                "Web search was not run: those sites are private, and no search provider covers them",
                reason="it can only match private_hosts, and no provider is private: add your provider's host there",
            )
        # Beside a merged source, the pool is the web, even where it is reached through a bridge on this network.
        return [member for member in private if member.provider.merge] or private

    async def _is_own(self, provider: Provider, private_hosts: tuple[str, ...]) -> bool:
        if provider.hosted:
            return False
        host = URL(provider.url).raw_host or ""
        if provider.type == "searxng":
            # It passes each query on to its engines, so being inside a listed network says nothing.
            return not {host, f"{host}/32", f"{host}/128"}.isdisjoint(private_hosts)
        is_local = not is_public(host) if is_address(host) else "." not in host
        return is_local or await self._is_private(host, private_hosts)

    async def _is_private(self, host: str, private_hosts: tuple[str, ...]) -> bool:
        if is_listed(host, private_hosts):
            return True
        if is_address(host) or not lists_networks(private_hosts):
            return False
        return any(is_listed(address, private_hosts) for address in await self._private_addresses(host))

    async def _private_addresses(self, host: str) -> list[str]:
        addresses = self._addresses.get(host)
        if addresses is None:
            addresses = []
            with suppress(OSError, UnicodeError):  # a timeout is an OSError too
                async with asyncio.timeout(LOOKUP_S):
                    addresses = [entry["host"] for entry in await self._resolver.resolve(host, 0, socket.AF_UNSPEC)]
            self._addresses[host] = addresses
        return [address for address in addresses if not (is_public(address) or is_fake_address(address))]
