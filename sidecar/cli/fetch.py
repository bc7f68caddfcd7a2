"""`sidecar fetch`: one page, as a model would read it."""

from sidecar.cli.options import Setup
from sidecar.cli.search import OPERATOR, open_without_model, search_size
from sidecar.cli.terminal import Failure, say
from sidecar.retrieval.evidence import gather_evidence
from sidecar.types import LookupFailed, PageQuery

_RULES = "web_search.private_hosts and the domain lists say which pages may be read."


async def fetch(url: str, setup: Setup, question: str = "", part: int = 1, size: int | None = None) -> None:
    query = PageQuery(url, question, part=part)
    async with open_without_model(setup) as (retriever, settings):
        try:
            evidence = await gather_evidence(retriever, query, OPERATOR, settings, search_size(size, settings))
        except LookupFailed as error:
            raise Failure(f"{error}.\n{_RULES}" if error.kind == "not_allowed" else f"{error}.") from None
    say(evidence.text())
