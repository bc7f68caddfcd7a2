"""Finds a URL that the model asks for in what the user wrote, however it was pasted."""

import re
from collections.abc import Iterable, Iterator
from itertools import islice
from urllib.parse import unquote

from sidecar.url_scan import MAX_URL_CHARS, possible_urls, words_at_host
from sidecar.urls import url_key

MAX_READINGS = 2000

_REQUESTED = re.compile(r"(https?://)?(?:www\.)?(\[[^]]+]|[^/?#:]+)[^/?#]*([^?#]*)", re.IGNORECASE)
_ESCAPE = re.compile(r"&amp;|&#0*38;|\\[_*~()&#/]")  # of HTML, Markdown and JSON


def given_url(url: str, texts: Iterable[str]) -> str | None:
    """The user's own spelling of `url`, or None. What the model adds to a URL is data that it could send out."""
    url = _unescape(url)
    requested = _REQUESTED.match(url)
    if not requested or len(url) > MAX_URL_CHARS:
        return None
    scheme, host, path = requested.groups("https://")
    key = url_key(url)
    readings = (reading for text in texts for reading in _readings(text, host, unquote(path).rstrip("/"), scheme))
    return next((reading for reading in islice(readings, MAX_READINGS) if url_key(reading) == key), None)


def _readings(text: str, host: str, path: str, default_scheme: str) -> Iterator[str]:
    """Each way to read the URLs in `text` that have this host and path, shortest first."""
    for word in words_at_host(text, host, default_scheme.lower()):
        pasted = _unescape(word)
        if path in unquote(pasted):
            yield from possible_urls(pasted, host)


def _unescape(url: str) -> str:
    return _ESCAPE.sub(lambda escape: "&" if escape[0][0] == "&" else escape[0][1], url)
