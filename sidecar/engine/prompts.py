"""Where the evidence goes in a prompt.

An exchange is laid out the same way in every later round and request, so that the server's prompt cache keeps working.
"""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from sidecar.evidence import wording
from sidecar.jsonio import dumps
from sidecar.protocols.exchanges import Exchange, Lookup, lookups_in
from sidecar.protocols.request import AddedText, ClientRequest, Message, text_of
from sidecar.types import PageQuery

MAX_REPEATED_QUESTION = 400  # characters

Part = Exchange | Message | AddedText


def as_tool_calls(request: ClientRequest, exchanges: Iterable[Exchange]) -> list[Part]:
    return [exchange if exchange.by_model else _before_question(request, exchange) for exchange in exchanges]


def as_messages(request: ClientRequest, exchanges: Iterable[Exchange]) -> list[Part]:
    """For a prompted model: its calls as it would write them, and then the results in the user's name."""
    parts: list[Part] = []
    for exchange in exchanges:
        if not exchange.by_model:
            parts.append(_before_question(request, exchange))
            continue
        place = request.question_before(exchange.place)
        question = "" if place is None else text_of(request.history[place])
        reminder = question if len(question) <= MAX_REPEATED_QUESTION else ""
        said = (
            text_of({"content": exchange.message}) if exchange.replayed else ""
        )  # the history has lost it to the exchange
        parts += [
            Message(exchange.place, "assistant", _joined(said, "\n".join(map(_written_call, exchange.lookups)))),
            Message(exchange.place, "user", _joined(_results([exchange]), reminder, _how_to_cite(request, [exchange]))),
        ]
    return parts


def as_plain_text(request: ClientRequest, exchanges: Sequence[Exchange]) -> list[Part]:
    """With no message added, for a server that refuses the other forms."""
    parts: list[Part] = [_before_question(request, exchange) for exchange in exchanges if not exchange.by_model]
    called = [exchange for exchange in exchanges if exchange.by_model]
    if results := _joined(_results(called), _how_to_cite(request, called)):
        place = request.question_before(len(request.history))
        parts.append(
            Message(len(request.history), "user", results) if place is None else AddedText(place, after=results)
        )
    return parts


def without_marks(exchanges: Iterable[Exchange]) -> list[Exchange]:
    """The same exchanges, with no request to cite."""
    return [
        replace(exchange, lookups=tuple(replace(lookup, asks_for_marks=False) for lookup in exchange.lookups))
        for exchange in exchanges
    ]


def _before_question(request: ClientRequest, exchange: Exchange) -> Part:
    """A small model answers best when the question follows the results."""
    place = request.question_before(exchange.place)
    before, after = _results([exchange]), _how_to_cite(request, [exchange])
    return Message(exchange.place, "user", _joined(before, after)) if place is None else AddedText(place, before, after)


def _results(exchanges: Iterable[Exchange]) -> str:
    """The question stands beside them, so a query is worth its tokens only to tell several searches apart."""
    lookups = list(lookups_in(exchanges))
    texts = (
        lookup.evidence.results(len(lookups) > 1, lookup.by_model) if lookup.evidence else lookup.text
        for lookup in lookups
    )
    return _joined(*dict.fromkeys(texts))


def _how_to_cite(request: ClientRequest, exchanges: Iterable[Exchange]) -> str:
    """A small model heeds it only after the question. Nothing where a schema or a grammar sets the answer's form."""
    for lookup in lookups_in(exchanges):
        if lookup.evidence and lookup.evidence.sources and not request.options.constrained:
            first = lookup.evidence.sources[0].number
            return wording.how_to_cite(first) if lookup.asks_for_marks else wording.HOW_TO_ANSWER
    return ""


def _joined(*paragraphs: str) -> str:
    return "\n\n".join(filter(None, paragraphs))


def _written_call(lookup: Lookup) -> str:
    query, arguments = lookup.query, lookup.call.arguments
    subject = query.url if isinstance(query, PageQuery) else query.text if query else None
    quoted = dumps(subject or arguments.get("query") or arguments.get("url") or "").decode()
    part = f", part={query.part}" if isinstance(query, PageQuery) and query.part > 1 else ""
    return f"{lookup.call.name}({quoted}{part})"
