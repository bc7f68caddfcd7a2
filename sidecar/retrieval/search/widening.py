"""Tries a wider search when a narrow one finds nothing, and tells the model so."""

from collections.abc import Awaitable, Callable
from contextlib import suppress

from msgspec.structs import replace

from sidecar.retrieval.errors import EnginesFailed
from sidecar.retrieval.search.plan import SearchPlan
from sidecar.types import Findings

RunSearch = Callable[[SearchPlan], Awaitable[Findings]]

ANY_SITE = "Those sites gave nothing, so the search was widened to other sites."
ANY_TOPIC_OR_TIME = "Nothing matched the topic or time range, so these results are not limited to it."


async def search_widening(search: RunSearch, narrow: SearchPlan | None, wide: SearchPlan, note: str) -> Findings:
    """The narrow search's results, or else the wide one's with `note`. `narrow` is None where it may not run."""
    if narrow:
        with suppress(EnginesFailed):  # that found nothing either
            findings = await search(narrow)
            if findings.results:
                return findings
    findings = await search(wide)
    return replace(findings, notes=(note, *findings.notes))
