"""When two URLs name one page, and how an entry of a domain list is spelled."""

import re
from contextlib import suppress
from functools import lru_cache
from urllib.parse import unquote

_URL = re.compile(r"(?:https?://)?(?:www\.)?([^/?#]*)([^?#]*)\??([^#]*)(#[!/].*)?", re.IGNORECASE)
_DEFAULT_PORT = re.compile(r"\.?(?::(?:80|443))?$")
# Parameters that say where a visitor came from, and never which page is meant.
_TRACKING = re.compile(
    r"(?:utm_\w*|(?:g|d|fb|ms|tt|tw|y)cl(?:k?id|src)|[gw]braid|gad_source|srsltid|igshid|mc_[ce]id|mkt_tok"
    r"|_hs(?:enc|mi)|_g[al]|ref_src)(?:=|$)",
    re.IGNORECASE,
)
_STARTS_WITH_HOST = re.compile(r"(?:[\w.-]+|\[[\da-fA-F:]+])(?::\d+)?(?:[/?#]|$)")
_BEFORE_DOMAIN = re.compile(r"^(?:site:)?(?:[a-z]+://)?\*?\.?")
_DOMAIN = re.compile(r"[\w-]+(?:\.[\w-]+)*(?:/\S*)?")


def url_key(url: str) -> str:
    """The same for all spellings of one page's URL. It is for comparing, and is no URL itself.

    It ignores the scheme, `www.`, the host's case and default port, escapes, a last slash, tracking parameters
    and an anchor. A fragment that starts with `#/` or `#!` is a route of a single-page app, and counts.
    """
    return _recent_key(url) if len(url) < 500 else _key(url)


def _key(url: str) -> str:
    parts = _URL.match(url)
    assert parts  # every part is optional
    host, path, query, route = parts.groups("")
    host = _DEFAULT_PORT.sub("", host.lower(), count=1)
    if not host.isascii() and len(host) < 256:
        with suppress(UnicodeError):
            host = host.encode("idna").decode()
    query = "&".join(pair for pair in query.split("&") if pair and not _TRACKING.match(pair))
    return host + unquote(path.rstrip("/") + (query and f"?{query}") + route)


_recent_key = lru_cache(maxsize=4096)(_key)  # a result's URL is compared several times, and again on each later turn


def with_scheme(url: str) -> str:
    """People and models write `example.org/page` for an https URL."""
    return f"https://{url}" if _STARTS_WITH_HOST.match(url) else url


def anchor_of(url: str) -> str:
    """The place in the page that a URL names. A single-page app's route is none, and neither is `:~:text=`."""
    anchor = url.partition("#")[2].partition(":~:")[0]
    return "" if anchor.startswith(("/", "!")) else anchor


def normalize_domain(entry: str) -> str:
    """`host` or `host/path`, from an entry as people paste it: with a scheme, `site:`, a wildcard or capitals."""
    return _BEFORE_DOMAIN.sub("", entry.strip().lower()).rstrip("/*")


def is_domain(entry: str) -> bool:
    """Whether a normalized entry is a host name, with or without a path."""
    return _DOMAIN.fullmatch(entry) is not None
