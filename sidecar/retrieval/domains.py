"""Domain lists. An entry covers its subdomains, and may carry a path: `example.org/docs`."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from yarl import URL

from sidecar.types import Scope

_HOST = re.compile(r"[a-z0-9_:-]+(\.[a-z0-9_-]+)*")
_ENTRY_PREFIX = re.compile(r"^(https?://)?\*?\.?", re.IGNORECASE)
# Parsers disagree on where the host ends in a URL that holds one of these.
_AMBIGUOUS = re.compile(r"[\\\s]")


class Place(NamedTuple):
    host: str  # ASCII, in lower case
    path: str  # decoded, in lower case, and ending in a slash so that a prefix is whole segments


def locate(url: str) -> Place | None:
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
    return Place(host, "/".join([*filter(None, parsed.path.lower().split("/")), ""]))


class DomainList:
    """Indexed by host, so that a long list costs a look-up no more than a short one."""

    def __init__(self, entries: Iterable[str]) -> None:
        urls = ("http://" + _ENTRY_PREFIX.sub("", entry.strip()).removesuffix("*") for entry in entries)
        self.places = tuple(filter(None, map(locate, urls)))
        self.whole_hosts = tuple(place.host for place in self.places if not place.path)
        self._paths: dict[str, list[str]] = {}
        for host, path in self.places:
            self._paths.setdefault(host, []).append(path)

    def covers(self, place: Place) -> bool:
        host = place.host
        while host:
            if host in self._paths and place.path.startswith(tuple(self._paths[host])):
                return True
            host = host.partition(".")[2]
        return False


_indexed = lru_cache(maxsize=32)(DomainList)


class Fence:
    """Several scopes, all of which a place must satisfy."""

    def __init__(self, *scopes: Scope) -> None:
        self._allowed = [_indexed(scope.allowed) for scope in scopes if scope.allowed]
        self._blocked = [_indexed(scope.blocked) for scope in scopes if scope.blocked]

    def admits(self, place: Place) -> bool:
        return all(entries.covers(place) for entries in self._allowed) and not any(
            entries.covers(place) for entries in self._blocked
        )

    def open_places(self) -> list[Place] | None:
        """What the allow lists have in common, less what is blocked. None where there is no allow list."""
        if not self._allowed:
            return None
        return [place for entries in self._allowed for place in entries.places if self.admits(place)]

    def closed_hosts(self) -> tuple[str, ...]:
        return sum((entries.whole_hosts for entries in self._blocked), ())


def permits(scope: Scope, url: str) -> bool:
    """Whether `url` is a web URL inside the scope."""
    place = locate(url)
    return place is not None and Fence(scope).admits(place)
