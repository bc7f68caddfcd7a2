"""Which addresses are public, and which private ones the operator has listed."""

from contextlib import suppress
from functools import lru_cache
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network

_GLOBAL_UNICAST = ip_network("2000::/3")
_FAKE_ADDRESSES = ip_network("198.18.0.0/15")
_NAT64 = ip_network("64:ff9b::/96")
# Public by `is_global` in some or all Python versions, yet cloud hosts serve their metadata there.
_CLOUD_INTERNAL = (ip_network("192.0.0.0/24"), ip_network("168.63.129.16/32"))


def is_public(host: str) -> bool:
    """`host` is an IP address. One that wraps an IPv4 address is judged by that."""
    address = ip_address(host)
    if isinstance(address, IPv6Address):
        if address in _NAT64:
            address = IPv4Address(address.packed[-4:])
        elif wrapped := address.ipv4_mapped or address.sixtofour:
            address = wrapped
        elif address not in _GLOBAL_UNICAST:
            return False
    return address.is_global and not address.is_multicast and not any(address in n for n in _CLOUD_INTERNAL)


def is_listed(host: str, private_hosts: tuple[str, ...]) -> bool:
    """Whether the operator's `private_hosts` holds this name, or this address in one of its networks."""
    try:
        address = ip_address(host)
    except ValueError:
        return host.lower().rstrip(".") in private_hosts
    return any(address in network for network in _networks(private_hosts))


def lists_networks(private_hosts: tuple[str, ...]) -> bool:
    return bool(_networks(private_hosts))


def is_address(host: str) -> bool:
    try:
        ip_address(host)
    except ValueError:
        return False
    return True


def is_fake_address(host: str) -> bool:
    """Proxies such as Clash give every name an address in this network, and carry the connections to it."""
    return ip_address(host) in _FAKE_ADDRESSES


@lru_cache(maxsize=4)
def _networks(entries: tuple[str, ...]) -> list[IPv4Network | IPv6Network]:
    networks = []
    for entry in entries:
        with suppress(ValueError):
            networks.append(ip_network(entry, strict=False))
    return networks
