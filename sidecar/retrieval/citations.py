"""Finds the links and `[n]` marks in a finished answer, and checks them against the request's sources.

Offsets count code points, as a Python slice does. Repeats in the patterns are possessive or bounded, which
keeps a scan linear whatever the model wrote.
"""

import re
from dataclasses import dataclass

from sidecar.retrieval.sources import Source, Sources

_PLAIN = r"""[^\s<>"`()\[\]\u2014\u201c\u201d\u2026\u3001-\u3003\u3008-\u3011\uff01-\uff0f\uff1a-\uff1f]"""
# Brackets belong to a URL only in pairs, and a `[1]` at its end is a citation of its own.
_URL = rf"""
    (?i:https?):// (?=[\w\[]) (?:
        {_PLAIN}++
      | \( (?: {_PLAIN}++ | \( {_PLAIN}*+ \) )*+ \)
      | (?! (?:\[\d+\]){{1,9}}+ (?![\w=/&]) ) \[ {_PLAIN}*+ \] (?!\()
    )++
"""
_LABEL = r"\[ (?: [^\[\]\n]++ | \[ [^\[\]\n]*+ \] )*+ \]"
_LINK = rf"""{_LABEL} \( \ ?<? (?P<target>{_URL}) >? (?:\ "[^"\n]{{0,300}}+")? \ ?\) | (?P<bare>{_URL})"""
_CODE = r"(?s: ```.*?(?:```|\Z) | ~~~.*?(?:~~~|\Z) ) | ``.{1,300}?`` | `[^`\n]++`"
_SUBSCRIPT = r"(?<=[A-Za-z_]) (?P<subscript> (?:\[\d{1,4}\])++ )"
_MARK = r"[\[\u3010] \^? (?P<numbers> \d{1,4} (?:[,;]\ ?\d{1,4})*+ ) [\]\u3011]"

_LINKS = re.compile(rf"(?=[\[hH]) (?: {_LINK} )", re.VERBOSE)
_ANSWER = re.compile(rf"(?=[\[hH`~\u3010]) (?: {_CODE} | {_LINK} | {_SUBSCRIPT} | {_MARK} )", re.VERBOSE)
_PUNCTUATION = ".,;:!?'*_~|\u2019\xbb"
_ASCII_RUN = re.compile(r"[!-~]*")


@dataclass(frozen=True, slots=True)
class Link:
    """The span is the bare URL, or the whole of a Markdown link."""

    url: str
    start: int
    end: int


@dataclass(frozen=True, slots=True)
class Citation:
    source: Source
    start: int
    end: int

    @property
    def span(self) -> dict[str, str | int]:
        """The fields of OpenAI's `url_citation`."""
        return {"url": self.source.url, "title": self.source.title, "start_index": self.start, "end_index": self.end}


@dataclass(frozen=True, slots=True)
class Citations:
    found: list[Citation]  # in the order of the text
    invented: list[str]  # each URL once


def find_urls(text: str) -> list[Link]:
    """Every link, those in code included."""
    return [_readings(match)[0] for match in _LINKS.finditer(text)]


def check(text: str, sources: Sources) -> Citations:
    """What stands in code is neither a citation nor an invention."""
    found: list[Citation] = []
    invented: dict[str, None] = {}
    link_end = -1
    for match in _ANSWER.finditer(text):
        if match["numbers"] or (match["subscript"] and match.start() == link_end):
            marked = (sources.numbered(int(number)) for number in re.findall(r"\d+", match[0]))
            found += [Citation(source, *match.span()) for source in marked if source]
        elif match["target"] or match["bare"]:
            link_end = match.end()
            readings = _readings(match)
            for link in readings:
                if source := sources.find(link.url):
                    found.append(Citation(source, link.start, link.end))
                    break
            else:
                invented[readings[0].url] = None
    return Citations(found, list(invented))


def _readings(match: re.Match[str]) -> list[Link]:
    """Where the link may end, likeliest first. Only the sources can settle it for a bare URL."""
    if match["target"]:
        return [Link(match["target"], *match.span())]
    whole = match["bare"]
    trimmed = whole.rstrip(_PUNCTUATION)
    urls = [trimmed, whole[: len(trimmed) + 1]]  # as in /wiki/Acme_Inc.
    if not whole.isascii():  # Chinese and Japanese go on without a space
        urls += _ASCII_RUN.findall(whole)[:1]
    return [Link(url, match.start(), match.start() + len(url)) for url in urls]
