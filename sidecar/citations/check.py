"""Finds the links and `[n]` marks in a finished answer, and checks them against the request's sources.

Offsets count code points, as a Python slice does. Repeats in the patterns are possessive or bounded, which
keeps a scan linear whatever the model wrote.
"""

import re

from msgspec import Struct

from sidecar.citations.marks import MARK_START, read_marks
from sidecar.evidence.sources import Source, Sources
from sidecar.markdown import MarkdownContext

# The characters that end a URL in running text, as the inside of a character class.
URL_ENDINGS = r"""\s<>"`()\[\]\u2014\u201c\u201d\u2026\u3001-\u3003\u3008-\u3011\uff01-\uff0f\uff1a-\uff1f"""
# A link as `CitationLinker` writes it. Brackets are left only around an IPv6 address.
CITATION_LINK = r"\(\[(?P<number>\d{1,4}):[ ][\w.:-]*+\]\((?P<url>(?i:https?)://[^\s()]++)\)\)"

_PLAIN = f"[^{URL_ENDINGS}]"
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

_LINKS = re.compile(rf"(?=[\[hH]) (?: {_LINK} )", re.VERBOSE)
_ANSWER = re.compile(rf"(?=[(hH]|{MARK_START}) (?: {CITATION_LINK} | {_LINK} | {MARK_START} )", re.VERBOSE)
_PUNCTUATION = ".,;:!?'*_~|\u2019\xbb"
_ASCII_RUN = re.compile(r"[!-~]*")


class Link(Struct, frozen=True):
    """The span is the bare URL, or the whole of a Markdown link."""

    url: str
    start: int
    end: int


class Citation(Struct, frozen=True):
    source: Source
    start: int
    end: int

    @property
    def span(self) -> dict[str, str | int]:
        """The fields of OpenAI's `url_citation`."""
        return {"url": self.source.url, "title": self.source.title, "start_index": self.start, "end_index": self.end}


class Citations(Struct, frozen=True):
    found: list[Citation]  # in the order of the text
    invented: list[str]  # each URL once


def find_urls(text: str) -> list[Link]:
    """Every link, those in code included."""
    return [_readings(match)[0] for match in _LINKS.finditer(text)]


def short_citations(text: str) -> str:
    """Each link that the sidecar wrote as its `[2]` again, for where Markdown is not rendered."""
    return re.sub(CITATION_LINK, r"[\g<number>]", text)


def check(text: str, sources: Sources) -> Citations:
    """What stands in code is neither a citation nor an invention."""
    found: list[Citation] = []
    invented: dict[str, None] = {}
    context = MarkdownContext()
    position = passed = 0
    while match := _ANSWER.search(text, position):
        context.add(text[passed : match.start()])
        context.update()
        passed, position = match.span()
        if context.in_code_block or context.in_inline_code:
            continue
        if readings := _readings(match):
            cited = (Citation(source, link.start, link.end) for link in readings if (source := sources.find(link.url)))
            if citation := next(cited, None):
                found.append(citation)
            else:
                invented[readings[0].url] = None
        else:
            marks, position = read_marks(text, match.start(), context, sources)
            found += [Citation(source, mark.start, mark.end) for mark in marks for source in mark.sources]
    return Citations(found, list(invented))


def _readings(match: re.Match[str]) -> list[Link]:
    """Where the link may end, likeliest first. Only the sources can settle it for a bare URL."""
    if url := match["target"] or match.groupdict().get("url"):
        return [Link(url, *match.span())]
    if not (whole := match["bare"]):
        return []
    trimmed = whole.rstrip(_PUNCTUATION)
    urls = [trimmed, whole[: len(trimmed) + 1]]  # as in /wiki/Acme_Inc.
    if not whole.isascii():  # Chinese and Japanese go on without a space
        urls += _ASCII_RUN.findall(whole)[:1]
    return [Link(url, match.start(), match.start() + len(url)) for url in urls]
