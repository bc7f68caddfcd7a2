"""A *lookup* is one search or page read. A *turn* is one round's lookups, with what the model said beside them."""

from typing import Any

from msgspec import Struct

from sidecar.protocols.events import ToolCall
from sidecar.retrieval.sources import Evidence, failure_text
from sidecar.types import LookupFailed, PageQuery, Query

SHORT_TOKENS = 300


class Lookup(Struct, frozen=True):
    id: str  # the client sees it, on the APIs that show a search as an item
    call: ToolCall
    query: Query | PageQuery | None = None
    evidence: Evidence | None = None
    error: LookupFailed | None = None

    def text(self) -> str:
        """What the model is told."""
        if self.evidence:
            return self.evidence.text()
        return failure_text(self.error) if self.error else ""


class Turn(Struct, frozen=True):
    place: int  # the index of the history's item that it comes before
    message: Any  # the model's text and reasoning, in the API's own form
    lookups: tuple[Lookup, ...]
