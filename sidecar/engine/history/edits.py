"""Makes the sources of earlier turns fit the present request: its domain lists, and its uploads' numbers."""

from collections.abc import Callable, Iterable

from msgspec.structs import replace

from sidecar.citations.numbering import highest_number, upload_numbers
from sidecar.domains import permits
from sidecar.evidence.sources import Source
from sidecar.protocols.exchanges import Exchange, Lookup, lookups_in
from sidecar.protocols.request import SYSTEM_ROLES, ClientRequest
from sidecar.toolcalls.definitions import SEARCH
from sidecar.types import Scope


def drop_forbidden_sources(exchanges: list[Exchange], request: ClientRequest, operators: Scope) -> list[Exchange]:
    scopes = [operators]
    if SEARCH in request.options.tools:
        scopes.append(request.options.tools[SEARCH].scope)
    scopes = [scope for scope in scopes if scope.allowed or scope.blocked]
    if not scopes:
        return exchanges

    def if_permitted(source: Source) -> Source | None:
        return source if all(permits(scope, source.url) for scope in scopes) else None

    return _edit_sources(exchanges, if_permitted)


def renumber_around_uploads(exchanges: list[Exchange], request: ClientRequest) -> list[Exchange]:
    """A file uploaded in a later turn may have been given the number of one of our sources, which then moves."""
    texts = [text for _, text in request.texts("user", *SYSTEM_ROLES) if "<" in text]
    taken = upload_numbers(texts)
    if not taken:
        return exchanges
    ours = source_numbers(exchanges)
    highest = max(highest_number(texts), *ours, 0)
    moved = {old: highest + step for step, old in enumerate(sorted(taken & ours), 1)}
    return _edit_sources(exchanges, lambda source: replace(source, number=moved.get(source.number, source.number)))


def source_numbers(exchanges: Iterable[Exchange]) -> set[int]:
    return {source.number for lookup in lookups_in(exchanges) if lookup.evidence for source in lookup.evidence.sources}


def _edit_sources(exchanges: list[Exchange], edit: Callable[[Source], Source | None]) -> list[Exchange]:
    """With each source changed, or left out."""

    def edit_lookup(lookup: Lookup) -> Lookup:
        if not lookup.evidence:
            return lookup
        sources = tuple(filter(None, map(edit, lookup.evidence.sources)))
        if sources == lookup.evidence.sources:
            return lookup
        return replace(lookup, evidence=replace(lookup.evidence, sources=sources, ranked=()))

    return [replace(exchange, lookups=tuple(map(edit_lookup, exchange.lookups))) for exchange in exchanges]
