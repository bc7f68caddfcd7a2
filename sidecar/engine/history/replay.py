"""Joins the exchanges that we kept with those that the client sent back in its history."""

from collections.abc import Iterable, Sequence

from msgspec import Struct
from msgspec.structs import replace

from sidecar.protocols.exchanges import Exchange, Lookup, lookups_in


class KeptAnswer(Struct, frozen=True):
    places: range  # in the history. On Responses, one answer is several items
    exchanges: Sequence[Exchange]


def join_with_replayed(answers: Iterable[KeptAnswer], replayed: Iterable[Exchange]) -> list[Exchange]:
    """For each answer, what the client replays comes before our own copy."""
    by_place: dict[int, list[Exchange]] = {}
    for exchange in replayed:
        by_place.setdefault(exchange.place, []).append(exchange)

    joined: list[Exchange] = []
    for answer in answers:
        sent: list[Exchange] = []
        for place in (*answer.places, answer.places.stop):
            sent += by_place.pop(place, ())
        if filled := _fill_in_results(sent, answer.exchanges):
            joined += filled
        else:
            joined += (replace(exchange, place=answer.places.start) for exchange in answer.exchanges)

    for unmatched in by_place.values():
        joined += (exchange for exchange in unmatched if exchange.has_results)
    return joined


def _fill_in_results(sent: Sequence[Exchange], kept: Sequence[Exchange]) -> list[Exchange]:
    """The replayed exchanges, each lookup with our own copy where the client's has no results or the same ones."""
    ours = {lookup.id: lookup for lookup in lookups_in(kept)}

    def best(lookup: Lookup) -> Lookup:
        own = ours.get(lookup.id)
        return own if own and not lookup.error and _texts(lookup) in ([], _texts(own)) else lookup

    exchanges = (replace(exchange, lookups=tuple(map(best, exchange.lookups))) for exchange in sent)
    return [exchange for exchange in exchanges if exchange.has_results]


def _texts(lookup: Lookup) -> list[tuple[str, str]]:
    return [(source.url, source.text) for source in lookup.evidence.sources] if lookup.evidence else []
