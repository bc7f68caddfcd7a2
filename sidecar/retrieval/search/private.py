"""Keeps a search that can only match `private_hosts` away from public providers."""

from ipaddress import ip_address

from yarl import URL

from sidecar.addresses import is_listed, is_public
from sidecar.config import Provider, WebSearch
from sidecar.domains import DomainFilter
from sidecar.retrieval.errors import SearchFailed
from sidecar.retrieval.search.health import ProviderHealth


def only_private(domains: DomainFilter, options: WebSearch) -> bool:
    locations = domains.allowed_locations()
    return bool(locations) and all(is_listed(location.host, options.private_hosts) for location in locations or ())


def private_members(members: list[ProviderHealth], options: WebSearch) -> list[ProviderHealth]:
    """Raises SearchFailed where there is none."""
    private = [member for member in members if _is_private(member.provider, options.private_hosts)]
    if not private:
        raise SearchFailed(
            "not_allowed",
            "Web search was not run: those sites are private, and no search provider covers them",
            reason="it can only match private_hosts, and no provider is private: add your provider's host there",
        )
    # Beside a merged source, the pool is the web, even where it is reached through a bridge on this network.
    return [member for member in private if member.provider.merge] or private


def _is_private(provider: Provider, private_hosts: tuple[str, ...]) -> bool:
    if provider.hosted:
        return False
    host = URL(provider.url).raw_host or ""
    if is_listed(host, private_hosts):
        return True
    # A SearXNG passes each query on to its engines, so its own address says nothing.
    return provider.type == "http" and _is_local(host)


def _is_local(host: str) -> bool:
    try:
        ip_address(host)
    except ValueError:
        return "." not in host
    return not is_public(host)
