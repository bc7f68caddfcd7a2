"""Ranks a search's snippets and pages as they arrive, or the passages of one opened page."""

import re

from msgspec.structs import asdict, replace

from sidecar.evidence.document import Block, Document
from sidecar.evidence.findings import OpenedPage, RankedFindings
from sidecar.evidence.from_text import document_from_text
from sidecar.evidence.page import Page, index_document
from sidecar.evidence.parts import PART_FACTOR
from sidecar.evidence.passages import Passage
from sidecar.evidence.ranking import Ranking
from sidecar.evidence.sufficiency import answering_pages
from sidecar.retrieval.steps import run_in_slices
from sidecar.types import Findings, PageQuery, PageRead, Result
from sidecar.url_scan import find_urls

# These words ask for something to be done with the whole page. A passage that happens to hold one answers nothing.
_ABOUT_THE_WHOLE = re.compile(
    r"\b(?:summar\w+|sum up|tl;?dr|overview|translat\w+|(?:into|to|in) English|proofread|explain|read"
    r"|please|(?:tell|give) me|you|about|says?|(?:main|key) (?:points|ideas|takeaways)|full|whole|entire|briefly"
    r"|(?:web ?)?page|link|url|article|post|document|contents?|text)\b",
    re.IGNORECASE,
)


class Research:
    """One search's ranking."""

    def __init__(self, findings: Findings) -> None:
        self.ranking = Ranking(findings.query)
        self._findings = findings
        self._results = list(findings.results)

    async def add_snippets(self) -> None:
        for at, result in enumerate(self._results):
            await run_in_slices(self.ranking.add(at, index_document(snippet_document(result)), is_snippet=True))

    async def add_page(self, at: int, page: Page) -> None:
        result = self._results[at]
        self._results[at] = replace(result, published_date=result.published_date or page.date)
        await run_in_slices(self.ranking.add(at, page))

    def answering_pages(self) -> int:
        return answering_pages(self.ranking)

    async def findings(self, size: int, pages: tuple[PageRead, ...]) -> RankedFindings:
        passages = await run_in_slices(self.ranking.best(size))
        findings = replace(self._findings, results=tuple(self._results), pages=pages)
        return RankedFindings(**asdict(findings), passages=passages)


def snippet_document(result: Result) -> Document:
    if not result.excerpts:
        return Document(result.title, blocks=(Block("paragraph", result.snippet),) if result.snippet else ())
    blocks: list[Block] = []
    for excerpt in result.excerpts:
        if blocks:
            blocks.append(Block("paragraph", "\u2026"))
        # The provider has cut these out, so one excerpt's heading must not stand above the next excerpt.
        for block in document_from_text(excerpt).blocks:
            blocks.append(Block("paragraph", block.text) if block.kind == "heading" else block)
    return Document(result.title, blocks=tuple(blocks), is_cut=True)


async def open_page(provider: str, query: PageQuery, page: Page, read: PageRead, size: int) -> OpenedPage:
    """The page, under the URL that was asked for. A later part is read in order, whatever the question."""
    passages = await _answers(page, query.question, PART_FACTOR * size) if query.part == 1 else ()
    return OpenedPage(
        provider,
        query.question,
        (Result(page.title, query.url, "", published_date=page.date),),
        pages=(read,),
        passages=passages,
        page=page,
        part=query.part,
        anchor=query.anchor,
    )


async def _answers(page: Page, question: str, size: int) -> tuple[Passage, ...]:
    """Nothing where the question names no subject that the page holds, as with "Summarise this page: https://…"."""
    for link in find_urls(question):
        question = question.replace(link.url, " ")
    ranking = Ranking(_ABOUT_THE_WHOLE.sub(" ", question))
    await run_in_slices(ranking.add(0, page))
    return await run_in_slices(ranking.best(size)) if ranking.has_matches else ()
