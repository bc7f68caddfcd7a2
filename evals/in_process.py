"""Evidence made without sockets: for the trivial baselines, and for the many runs that test the ranking's weights."""

from functools import cache

from evals.harness import REFERENCES
from evals.real_pages import RealQuestion
from sidecar.evidence.document import Document
from sidecar.evidence.page import index_document
from sidecar.evidence.sources import Sources
from sidecar.evidence.writing import opening_of, write_passages
from sidecar.retrieval.pages.formats import Refresh, Unreadable, read_document
from sidecar.retrieval.research import Research
from sidecar.types import Findings, Result


def is_handed_over(question, text):
    """A short answer, such as "2", must not be found in a source's number or URL."""
    return question.is_answered_in(text if isinstance(question, RealQuestion) else REFERENCES.sub(" ", text))


@cache
def parsed(page):
    try:
        return index_document(read_document(page.body(), page.content_type, "", "https://site.example/"))
    except (Unreadable, Refresh):
        return index_document(Document())


def snippets(question):
    """What a search gives where no page is read."""
    return "\n".join(f"{page.title}\n{page.snippet}" for page in question.pages)


def openings(question, budget):
    """An equal share of each page, from its top."""
    texts, share = [], budget // len(question.pages)
    for result in question.pages:
        page = parsed(result)
        text = write_passages(map(page.passage, range(min(len(page), share))), result.title)
        texts += result.title, opening_of(text, share)
    return "\n".join(texts)


async def ranked(question, budget):
    """What the sidecar hands over, less the line that repeats the query."""
    results = [Result(page.title, f"https://site.example/{at}", page.snippet) for at, page in enumerate(question.pages)]
    research = Research(Findings("web", question.query, tuple(results)))
    await research.add_snippets()
    for at, page in enumerate(question.pages):
        await research.add_page(at, parsed(page))
    evidence = Sources().add(await research.findings(budget, ()), budget)
    return evidence.results().replace(f'"{question.query}"', "")
