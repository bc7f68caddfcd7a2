"""Findings as retrieval would give them, with no socket."""

from sidecar.evidence.document import Document
from sidecar.evidence.findings import OpenedPage, RankedFindings
from sidecar.evidence.from_text import document_from_text
from sidecar.evidence.page import index_document
from sidecar.evidence.ranking import Ranking
from sidecar.retrieval.research import snippet_document
from sidecar.types import PageRead, Result


def finish(steps):
    while True:
        try:
            next(steps)
        except StopIteration as end:
            return end.value


def page_of(content):
    """From a Document, or from Markdown."""
    return index_document(content if isinstance(content, Document) else document_from_text(content))


def searched(query, results, pages=(), size=4000, **more):
    """`pages` are the contents of the first results."""
    ranking = Ranking(query)
    for at, result in enumerate(results):
        finish(ranking.add(at, index_document(snippet_document(result)), is_snippet=True))
    for at, content in enumerate(pages):
        finish(ranking.add(at, page_of(content)))
    return RankedFindings("web", query, tuple(results), passages=finish(ranking.best(size)), **more)


def opened(query, content, size=16_000):
    page, ranking = page_of(content), Ranking(query.question)
    finish(ranking.add(0, page))
    return OpenedPage(
        "web_fetch",
        query.question,
        (Result("Page", query.url, ""),),
        passages=finish(ranking.best(size)) if ranking.has_matches else (),
        page=page,
        pages=(PageRead(query.url, "read", 0, final_url=query.url),),
        part=query.part,
        anchor=query.anchor,
    )
