"""Finds URLs in running text, where nothing says where one ends.

Offsets count code points, as a Python slice does. Repeats in the patterns are possessive or bounded, which keeps a
scan linear whatever the text holds.
"""

import re
from collections.abc import Iterator
from itertools import islice
from urllib.parse import quote

from msgspec import Struct

MAX_URL_CHARS = 4000
MAX_MENTIONS = 20_000  # of one host in one text

# The characters that end a URL, as the inside of a character class.
_NEVER_INSIDE = r"""\s<>"`"""
_ENDINGS = rf"{_NEVER_INSIDE}()\[\]\u2014\u201c\u201d\u2026\u3001-\u3003\u3008-\u3011\uff01-\uff0f\uff1a-\uff1f"
_UNSAFE = re.compile(rf"[{_ENDINGS}\\|\x00-\x1f\x7f-\x9f\u200b-\u200f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")

_PLAIN = f"[^{_ENDINGS}]"
# Brackets belong to a URL only in pairs, and a `[1]` at its end is a citation of its own.
_URL = rf"""
    (?i:https?):// (?=[\w\[]) (?:
        {_PLAIN}++
      | \( (?: {_PLAIN}++ | \( {_PLAIN}*+ \) )*+ \)
      | (?! (?:\[\d+\]){{1,9}}+ (?![\w=/&]) ) \[ {_PLAIN}*+ \] (?!\()
    )++
"""
_LABEL = r"\[ (?: [^\[\]\n]++ | \[ [^\[\]\n]*+ \] )*+ \]"
_MARKDOWN_LINK = rf"""{_LABEL} \( \ ?<? (?P<target>{_URL}) >? (?:\ "[^"\n]{{0,300}}+")? \ ?\)"""
_LINK = re.compile(rf"(?=[\[hH]) (?: {_MARKDOWN_LINK} | (?P<bare>{_URL}) )", re.VERBOSE)
_PUNCTUATION = ".,;:!?'*_~|\u2019\xbb"
_ASCII_RUN = re.compile(r"[!-~]*")
_OPEN_URL = re.compile(r"://[^\s)]*\Z")

# What may stand before a host: a scheme, or else nothing that makes it part of another name, address or path.
_BEFORE_HOST = re.compile(r"(?:(https?://)|(?<![a-z0-9@./-]))(?:www\.)?\Z", re.IGNORECASE)
_WORD = re.compile(rf"[^{_NEVER_INSIDE}]{{1,{MAX_URL_CHARS}}}")
# Where a URL may end: before punctuation, or before a script that goes on without spaces.
_POSSIBLE_END = re.compile(
    r"""[,;'*|()\[\]{}\\] | [.:!?_~](?![A-Za-z0-9]) | &(?:quot|gt|lt|\#\w+); | [^\w!-~] | [\u0e00-\u0eff\u2e80-\ud7ff]
      | \Z""",
    re.VERBOSE,
)


class FoundUrl(Struct, frozen=True):
    """The span is the bare URL, or the whole of a Markdown link."""

    url: str
    start: int
    end: int


def find_urls(text: str) -> list[FoundUrl]:
    """Every URL with a scheme, those in code included."""
    return [readings[0] for readings in find_readings(text)]


def find_readings(text: str, start: int = 0, end: int | None = None) -> Iterator[list[FoundUrl]]:
    """For each URL with a scheme, the ways to read it, likeliest first."""
    for match in _LINK.finditer(text, start, len(text) if end is None else end):
        if match["target"]:
            yield [FoundUrl(match["target"], *match.span())]
            continue
        whole = match["bare"]
        trimmed = whole.rstrip(_PUNCTUATION)
        urls = [trimmed, whole[: len(trimmed) + 1]]  # as in /wiki/Acme_Inc.
        if not whole.isascii():  # Chinese and Japanese go on without a space
            urls += _ASCII_RUN.findall(whole)[:1]
        yield [FoundUrl(url, match.start(), match.start() + len(url)) for url in urls]


def words_at_host(text: str, host: str, default_scheme: str) -> Iterator[str]:
    """Each URL of one host, even without a scheme, together with all that clings to its end."""
    for mention in islice(re.finditer(re.escape(host), text, re.IGNORECASE), MAX_MENTIONS):
        before = _BEFORE_HOST.search(text, max(mention.start() - len("https://www."), 0), mention.start())
        if not before:
            continue
        has_scheme = bool(before[1])
        is_name = "." in host or host == "localhost"
        if (has_scheme or is_name) and (word := _WORD.match(text, before.start())):
            yield word[0] if has_scheme else default_scheme + word[0]


def possible_urls(word: str, host: str) -> Iterator[str]:
    """Each beginning of such a word that could be the whole URL, shortest first."""
    host_end = word.find("//") + 2 + len(host)
    return (word[: end.start()] for end in _POSSIBLE_END.finditer(word, host_end))


def ends_in_url(text: str) -> bool:
    return "://" in text and bool(_OPEN_URL.search(text))


def escape_endings(part: str) -> str:
    """Escapes whatever in a part of a URL would end it early, or would not show."""
    return _UNSAFE.sub(lambda char: quote(char[0], errors="replace"), part)
