"""A *lookup* is one search or page read. An *exchange* is one round's lookups, with what the model said beside them."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import islice
from typing import Any

from msgspec import Struct

from sidecar.evidence.sources import Evidence, Source, failure_text
from sidecar.evidence.tokens import estimate_tokens
from sidecar.jsonio import strings_in
from sidecar.protocols.events import ToolCall
from sidecar.toolcalls.definitions import FETCH
from sidecar.types import LookupFailed, PageQuery, Query

TOKENS_PER_CALL = 60  # the call, and the template's marks around it and its result
MAX_REPLAYED_RESULTS = 100
ON_SERVER = -1  # the place of an exchange that is part of the server's stored response


class Lookup(Struct, frozen=True, dict=True):
    id: str  # the client sees it, on the APIs that show a search as an item
    call: ToolCall
    query: Query | PageQuery | None = None
    evidence: Evidence | None = None
    error: LookupFailed | None = None
    by_model: bool = True  # False where the sidecar searched first
    note: str = ""  # tells the model how its call was changed
    asks_for_marks: bool = True

    @cached_property
    def text(self) -> str:
        """What the model is told."""
        if self.evidence:
            return self.evidence.text(self.asks_for_marks)
        return failure_text(self.error, self.call.name == FETCH) if self.error else ""

    @cached_property
    def tokens(self) -> int:
        return estimate_tokens(self.text)


class Exchange(Struct, frozen=True, dict=True):
    place: int  # the index of the history's item that it comes before
    message: Any  # the model's text and reasoning, in the API's own form
    lookups: tuple[Lookup, ...]
    replayed: bool = False  # `message` was taken out of the client's own history

    @property
    def by_model(self) -> bool:
        return all(lookup.by_model for lookup in self.lookups)

    @property
    def has_results(self) -> bool:
        """A client may replay a search without them."""
        return all(lookup.evidence or lookup.error for lookup in self.lookups)

    @cached_property
    def tokens(self) -> int:
        said = estimate_tokens(" ".join(strings_in(self.message))) if self.message else 0
        return said + sum(lookup.tokens + TOKENS_PER_CALL for lookup in self.lookups)


def replayed_sources(sources: Iterable[Source]) -> tuple[Source, ...]:
    """A client may send any number of results, and one many times."""
    return tuple({source.number: source for source in islice(sources, MAX_REPLAYED_RESULTS)}.values())


def lookups_in(exchanges: Iterable[Exchange]) -> Iterator[Lookup]:
    return (lookup for exchange in exchanges for lookup in exchange.lookups)
