"""Checks the URLs that a model wrote in a finished answer against the request's sources."""

from collections.abc import Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from sidecar.citations.attribution import Attributor
from sidecar.citations.links import LINK, Citation
from sidecar.evidence.passages import sentences
from sidecar.evidence.sources import Sources
from sidecar.markdown import MarkdownContext
from sidecar.url_scan import FoundUrl, find_readings

MAX_CLAIM = 600  # characters


class Citations(Struct, frozen=True):
    found: list[Citation]  # in the order of the text
    invented: list[str]  # each URL once


def check_urls(text: str, sources: Sources, known: Sequence[Citation] = ()) -> Citations:
    """Adds to the citations that are `known`, whose spans are not read again. A URL in code does not count."""
    found = list(known)
    invented: dict[str, None] = {}
    context = MarkdownContext()
    position = 0
    for readings in _urls_between(text, known):
        context.add(text[position : readings[0].start])
        context.update()
        position = readings[0].start
        if context.in_code_block or context.in_inline_code:
            continue
        if citation := _first_cited(text, readings, sources):
            found.append(citation)
        else:
            invented[readings[0].url] = None
    return Citations(sorted(found, key=lambda citation: citation.start), list(invented))


def with_quote(citation: Citation, text: str, attributor: Attributor) -> Citation:
    """Gives a URL that the model wrote its source's sentence, as the linker does for a mark."""
    if citation.claim or citation.quote:
        return citation
    line = text[max(citation.start - MAX_CLAIM, 0) : citation.start].rpartition("\n")[2]
    claim = "".join(sentences(line.rstrip(" ("))[-1:])
    [match] = attributor.as_marked(claim, [citation.source])
    return replace(citation, claim=claim, quote=match.sentence)


def _urls_between(text: str, known: Sequence[Citation]) -> Iterator[list[FoundUrl]]:
    starts = [0, *(citation.end for citation in known)]
    ends = [*(citation.start for citation in known), len(text)]
    for start, end in zip(starts, ends, strict=True):
        if text.find("://", start, end) >= 0:
            yield from find_readings(text, start, end)


def _first_cited(text: str, readings: list[FoundUrl], sources: Sources) -> Citation | None:
    for reading in readings:
        if source := sources.find(reading.url):
            # A model may copy a link of ours from an earlier turn, with the parentheses around it.
            copied = LINK.match(text, reading.start - 1) if reading.start else None
            start, end = copied.span() if copied else (reading.start, reading.end)
            return Citation(source, start, end)
    return None
