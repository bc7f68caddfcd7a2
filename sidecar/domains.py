"""Domain lists. An entry covers its subdomains, and may carry a path: `example.org/docs`."""

import re
from collections.abc import Iterable
from functools import lru_cache

from msgspec import Struct
from yarl import URL

from sidecar.types import Scope
from sidecar.urls import normalize_domain

_HOST = re.compile(r"[a-z0-9_:-]+(\.[a-z0-9_-]+)*")
# Parsers disagree on where the host ends in a URL that holds a space, or a backslash before its query.
_AMBIGUOUS = re.compile(r"\s|^[^?#\\]*+\\")


class Location(Struct, frozen=True):
    host: str  # ASCII, in lower case
    path: str  # decoded, in lower case, and ending in a slash so that a prefix is whole segments


def locate(url: str) -> Location | None:
    """Where a web URL points. Anything else, a URL with credentials included, gives None."""
    if _AMBIGUOUS.search(url) or not url.isprintable():
        return None
    try:
        parsed = URL(url)
        host = (parsed.raw_host or "").rstrip(".")
    except ValueError:
        return None
    if parsed.scheme not in ("http", "https") or "@" in parsed.raw_authority or not _HOST.fullmatch(host):
        return None
    return Location(host, "/".join([*filter(None, parsed.path.lower().split("/")), ""]))


class DomainList:
    """Indexed by host, so that a long list costs a look-up no more than a short one."""

    def __init__(self, entries: Iterable[str]) -> None:
        urls = (f"http://{normalize_domain(entry)}" for entry in entries)
        self.locations = tuple(filter(None, map(locate, urls)))
        self.whole_hosts = tuple(location.host for location in self.locations if not location.path)
        self._paths: dict[str, list[str]] = {}
        for location in self.locations:
            self._paths.setdefault(location.host, []).append(location.path)

    def covers(self, location: Location) -> bool:
        host = location.host
        while host:
            if host in self._paths and location.path.startswith(tuple(self._paths[host])):
                return True
            host = host.partition(".")[2]
        return False


_indexed = lru_cache(maxsize=32)(DomainList)


class DomainFilter:
    """Several scopes, all of which a location must satisfy."""

    def __init__(self, *scopes: Scope) -> None:
        self._allowed = [_indexed(scope.allowed) for scope in scopes if scope.allowed]
        self._blocked = [_indexed(scope.blocked) for scope in scopes if scope.blocked]

    def allows(self, location: Location) -> bool:
        return all(entries.covers(location) for entries in self._allowed) and not any(
            entries.covers(location) for entries in self._blocked
        )

    def allowed_locations(self) -> list[Location] | None:
        """What the allow lists have in common, less what is blocked. None where there is no allow list."""
        if not self._allowed:
            return None
        return [location for entries in self._allowed for location in entries.locations if self.allows(location)]

    def blocked_hosts(self) -> tuple[str, ...]:
        return sum((entries.whole_hosts for entries in self._blocked), ())


def permits(scope: Scope, url: str) -> bool:
    """Whether `url` is a web URL inside the scope."""
    location = locate(url)
    return location is not None and DomainFilter(scope).allows(location)
