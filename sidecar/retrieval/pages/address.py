"""A page's address as a browser would send it. No I/O."""

import re
import string
from urllib.parse import quote

from yarl import URL

MAX_REFRESH_S = 5  # a page that waits longer is meant to be read

_SENT_AS_IS = "".join(set(string.punctuation) - set('"<>'))
_DOT_SEGMENT = re.compile(r"/(?:\.|%2e){1,2}(?:/|$)", re.IGNORECASE)
_REFRESH = re.compile(r"""\s*+(\d{1,9}+)[\d.]*+[\s;,]++(?:url\s*+=\s*+)?+(?:"([^"]*)|'([^']*)|(.*))""", re.IGNORECASE)


def as_sent(address: str, base: URL | None = None) -> URL:
    """Keeps the path and the query as they are spelt, because a signed link breaks otherwise. Raises ValueError."""
    spelt = URL(address.strip(), encoded=True)
    if base is not None:
        spelt = base.join(spelt)
    # Only yarl's own parsing gives the host in ASCII, and resolves `..` as the domain lists do.
    normal = URL(str(spelt))
    return URL.build(
        scheme=normal.scheme,
        authority=normal.raw_authority,
        path=normal.raw_path if _DOT_SEGMENT.search(spelt.raw_path) else _escaped(spelt.raw_path),
        query_string=_escaped(spelt.raw_query_string),
        fragment=_escaped(spelt.raw_fragment),
        encoded=True,
    )


def origin_of(address: str | URL) -> str:
    """The host and port, or "" for what is no URL."""
    try:
        url = URL(address)
        return f"{(url.raw_host or '').rstrip('.')}:{url.port}"
    except ValueError:
        return ""


def without_anchor(address: str) -> str:
    """A fragment that starts with `#/` or `#!` is a route of a single-page app, and stays."""
    page, _, fragment = address.partition("#")
    return address if fragment.startswith(("/", "!")) else page


def refresh_target(header: str) -> str:
    """Where a `Refresh` header sends a browser at once, or ""."""
    refresh = _REFRESH.match(header)
    if not refresh or int(refresh[1]) > MAX_REFRESH_S:
        return ""
    return (refresh[2] or refresh[3] or refresh[4] or "").strip()


def _escaped(text: str) -> str:
    return quote(text, safe=_SENT_AS_IS, errors="surrogateescape")
