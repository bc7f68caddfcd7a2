"""Finds a URL that the model asks for in what the user wrote, however it was pasted."""

import re
from collections.abc import Iterable, Iterator
from itertools import islice
from urllib.parse import unquote

from sidecar.urls import url_key

MAX_URL_CHARS = 4000
MAX_READINGS = 2000

_REQUESTED = re.compile(r"(https?://)?(?:www\.)?(\[[^]]+]|[^/?#:]+)[^/?#]*([^?#]*)", re.IGNORECASE)
# What may stand before a host: a scheme, or else nothing that makes it part of another name, address or path.
_BEFORE_HOST = re.compile(r"(?:(https?://)|(?<![a-z0-9@./-]))(?:www\.)?\Z", re.IGNORECASE)
_RUN = re.compile(rf'[^\s<>"`]{{1,{MAX_URL_CHARS}}}')
_ESCAPE = re.compile(r"&amp;|&#0*38;|\\[_*~()&#/]")  # of HTML, Markdown and JSON
# Where a URL may end: before punctuation, or before a script that goes on without spaces.
_END = re.compile(
    r"""[,;'*|()\[\]{}\\] | [.:!?_~](?![A-Za-z0-9]) | &(?:quot|gt|lt|\#\w+); | [^\w!-~] | [\u0e00-\u0eff\u2e80-\ud7ff]
      | \Z""",
    re.VERBOSE,
)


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
    for found in islice(re.finditer(re.escape(host), text, re.IGNORECASE), 10 * MAX_READINGS):
        before = _BEFORE_HOST.search(text, max(found.start() - len("https://www."), 0), found.start())
        if not before or not (before[1] or "." in host or host == "localhost"):
            continue
        run = _RUN.match(text, before.start())
        pasted = ("" if before[1] else default_scheme.lower()) + _unescape(run[0]) if run else ""
        if path in unquote(pasted):
            yield from (pasted[: end.start()] for end in _END.finditer(pasted, pasted.find("//") + 2 + len(host)))


def _unescape(url: str) -> str:
    return _ESCAPE.sub(lambda escape: "&" if escape[0][0] == "&" else escape[0][1], url)
