"""Results kept between requests, in memory only.

A client's next request holds the answer, but not the searches behind it. They wait here under a digest of the caller,
the whole conversation before that answer, and the answer itself, so they return only to the very same history. Where
the history differs, the same credentials get back only the pages that its links name, with no query or reasoning.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence

from cachetools import TTLCache

from sidecar.citations.links import links_in
from sidecar.engine.history import edits, keys
from sidecar.engine.history.keys import CallerScope, Conversation
from sidecar.engine.history.replay import KeptAnswer, join_with_replayed
from sidecar.evidence.sources import Evidence, Source
from sidecar.jsonio import Json, as_dict, as_str, dumps
from sidecar.protocols.call_reader import new_id
from sidecar.protocols.events import ToolCall
from sidecar.protocols.exchanges import ON_SERVER, Exchange, Lookup, lookups_in
from sidecar.protocols.request import ClientRequest, text_of
from sidecar.toolcalls.definitions import SEARCH
from sidecar.types import Scope

EXPIRY_S = 3600
MAX_CHARS = 16_000_000
MAX_ANSWER_ITEMS = 64  # the reasoning, text and calls of one answer
MAX_LOOK_BACK = 5000  # items of a history. Looking through more would hold up other streams
_ENDING_CHARS = 24


class ConversationCache:
    def __init__(self, timer: Callable[[], float]) -> None:
        self._exchanges: TTLCache[bytes, Sequence[Exchange]] = TTLCache(MAX_CHARS, EXPIRY_S, timer, getsizeof=_size)
        self._pages: TTLCache[bytes, Source] = TTLCache(MAX_CHARS, EXPIRY_S, timer, getsizeof=_page_size)
        # How the kept answers end, oldest first. This spares other requests the digest, which reads their history.
        self._endings: dict[str, None] = {}

    def keep(self, conversation: Conversation, answer: Sequence[Json], exchanges: Sequence[Exchange]) -> None:
        """`answer` is what the client will add to its history."""
        request = conversation.request
        signature = keys.answer_signature(request, answer)
        if not signature:
            return
        self._note_ending(signature[-_ENDING_CHARS:])
        key = keys.answer_key(conversation.digests()[-1], signature)
        self._exchanges[key] = [request.api.to_keep(exchange, request) for exchange in exchanges]

    def keep_pages(self, conversation: Conversation, cited: Iterable[Source]) -> None:
        for source in cited:
            self._pages[keys.page_key(conversation, source.number, source.url)] = source

    def keep_response(self, scope: CallerScope, response_id: str, exchanges: Sequence[Exchange]) -> None:
        """For `previous_response_id`. The server holds these exchanges, but the answer may still cite their sources."""
        self._exchanges[keys.response_key(scope, response_id)] = [
            Exchange(ON_SERVER, None, exchange.lookups) for exchange in exchanges
        ]

    def of_response(self, scope: CallerScope, request: ClientRequest) -> Sequence[Exchange]:
        previous = as_str(request.sent.get("previous_response_id"))
        return self._exchanges.get(keys.response_key(scope, previous), ()) if previous else ()

    def restore(self, conversation: Conversation, operators: Scope) -> Sequence[Exchange]:
        """The exchanges of earlier requests, oldest first."""
        request = conversation.request
        answers = list(self._find_answers(conversation))
        exchanges = join_with_replayed(answers, request.replayed)
        exchanges += self._find_linked_pages(conversation, answers, exchanges)
        exchanges.sort(key=lambda exchange: exchange.place)
        exchanges = [*self.of_response(conversation.scope, request), *exchanges]
        if not exchanges:
            return ()
        exchanges = edits.drop_forbidden_sources(exchanges, request, operators)
        return edits.renumber_around_uploads(exchanges, request)

    def _note_ending(self, ending: str) -> None:
        self._endings.pop(ending, None)
        self._endings[ending] = None
        if len(self._endings) > MAX_CHARS // 1000:
            del self._endings[next(iter(self._endings))]

    def _find_answers(self, conversation: Conversation) -> Iterator[KeptAnswer]:
        """Each answer in the history whose exchanges are kept."""
        if not self._endings:
            return
        request = conversation.request
        earliest = 0  # where the answer in hand could start
        for place, item in _recent_items(request):
            if not _is_from_model(item):
                earliest = place + 1
                continue
            for signature in keys.item_signatures(request, item):
                if signature[-_ENDING_CHARS:] not in self._endings:
                    continue
                if answer := self._answer_ending_at(place, earliest, signature, conversation.digests()):
                    yield answer
                    earliest = place + 1
                    break

    def _answer_ending_at(self, end: int, earliest: int, signature: str, digests: list[bytes]) -> KeptAnswer | None:
        for start in reversed(range(max(earliest, end - MAX_ANSWER_ITEMS), end + 1)):
            if exchanges := self._exchanges.get(keys.answer_key(digests[start], signature)):
                return KeptAnswer(range(start, end + 1), exchanges)
        return None

    def _find_linked_pages(
        self, conversation: Conversation, answers: list[KeptAnswer], exchanges: list[Exchange]
    ) -> Iterable[Exchange]:
        """For each of the other answers, the kept pages that its links name."""
        if not self._pages:
            return ()
        restored = {place for answer in answers for place in answer.places}
        known = edits.source_numbers(exchanges)
        found = []
        for place, item in _recent_items(conversation.request):
            if item.get("role") != "assistant" or place in restored or "]" not in (text := text_of(item)):
                continue
            urls = {number: url for number, url in links_in(text) if number not in known}
            page_keys = [keys.page_key(conversation, number, urls[number]) for number in sorted(urls)]
            if pages := tuple(filter(None, map(self._pages.get, page_keys))):
                known.update(page.number for page in pages)
                found.append(_as_exchange(place, pages))
        return found


def _recent_items(request: ClientRequest) -> Iterator[tuple[int, Json]]:
    start = max(len(request.history) - MAX_LOOK_BACK, 0)
    return enumerate(map(as_dict, request.history[start:]), start)


def _is_from_model(item: Json) -> bool:
    if item.get("role") == "user":
        return False
    return item.get("role") == "assistant" or as_str(item.get("type")).endswith(("reasoning", "_call"))


def _as_exchange(place: int, pages: tuple[Source, ...]) -> Exchange:
    call = ToolCall(SEARCH, {}, new_id())
    return Exchange(place, None, (Lookup(call.id, call, None, Evidence("", pages), by_model=False),))


def _size(exchanges: Sequence[Exchange]) -> int:
    """A lookup's text is held about three times: as passages, as each source's text, and laid out."""
    results = 3 * sum(len(lookup.text) for lookup in lookups_in(exchanges))
    return min(1000 + results + sum(len(dumps(exchange.message)) for exchange in exchanges), MAX_CHARS)


def _page_size(page: Source) -> int:
    return min(500 + len(page.text) + len(page.url) + len(page.title), MAX_CHARS)
