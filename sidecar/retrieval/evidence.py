"""One call from a query or a URL to what a model would read, for callers that have no model."""

from msgspec.structs import replace

from sidecar.config import Settings
from sidecar.evidence.sources import Evidence, Sources
from sidecar.retrieval.retriever import Retriever
from sidecar.tracing import Trace
from sidecar.types import Caller, PageQuery, Query
from sidecar.urls import anchor_of, with_scheme


async def gather_evidence(
    retriever: Retriever,
    query: Query | PageQuery,
    caller: Caller,
    settings: Settings,
    search_chars: int,
    sources: Sources | None = None,
    trace: Trace | None = None,
) -> Evidence:
    """Raises only LookupFailed. Calls that share `sources` share their numbers, and repeat nothing."""
    if isinstance(query, PageQuery):
        query = replace(query, url=with_scheme(query.url), anchor=query.anchor or anchor_of(query.url))
    findings = await retriever.retrieve(query, caller, settings, search_chars, trace)
    evidence = (Sources() if sources is None else sources).add(findings, search_chars)
    if trace:
        trace.note_evidence(findings, len(evidence.web_text))
    return evidence
