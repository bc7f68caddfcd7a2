"""Results kept between requests, in memory only.

A client's next request holds the answer, but not the searches behind it. They wait here under a digest of the caller,
the whole conversation before that answer, and the answer itself, so they return only to the very same history. Where
the history differs, the same credentials get back only the pages that its links name, with no query or reasoning.
"""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence

from cachetools import TTLCache
from msgspec import Struct
from msgspec.structs import replace

from sidecar.citations.links import highest_number, links_in, upload_numbers
from sidecar.domains import permits
from sidecar.evidence.sources import Evidence, Source
from sidecar.jsonio import Json, as_dict, as_str, dumps
from sidecar.protocols.call_reader import new_id
from sidecar.protocols.events import ToolCall
from sidecar.protocols.exchanges import ON_SERVER, Exchange, Lookup, lookups_in
from sidecar.protocols.request import SYSTEM_ROLES, ClientRequest, text_of
from sidecar.toolcalls.definitions import SEARCH
from sidecar.types import Scope
from sidecar.urls import url_key

EXPIRY_S = 3600
MAX_CHARS = 16_000_000
MAX_ANSWER_ITEMS = 64  # the reasoning, text and calls of one answer
_HINT_CHARS = 24

# Beside the history, these shape the prompt.
_CONTEXT = ("model", "system", "instructions", "prompt", "documents", "chat_template_kwargs", "previous_response_id")


class CallerScope(Struct, frozen=True):
    """All that tells one caller from another, whatever the settings make of it."""

    credentials: tuple[str, ...] = ()
    conversation: str = ""


class ConversationCache:
    def __init__(self, timer: Callable[[], float]) -> None:
        self._exchanges: TTLCache[bytes, Sequence[Exchange]] = TTLCache(MAX_CHARS, EXPIRY_S, timer, getsizeof=_size)
        self._pages: TTLCache[bytes, Source] = TTLCache(MAX_CHARS, EXPIRY_S, timer, getsizeof=_page_size)
        # The ends of the kept answers. They spare other requests the digest, which reads their whole history.
        self._hints: dict[str, None] = {}

    def keep(
        self, scope: CallerScope, request: ClientRequest, answer: Sequence[Json], exchanges: Sequence[Exchange]
    ) -> None:
        """`answer` is what the client will add to its history."""
        calls = (key for item in answer for key in request.api.call_keys(item) if key)
        if mark := next(calls, None) or next(filter(None, map(_answer_text, reversed(answer))), None):
            self._hints.pop(mark[-_HINT_CHARS:], None)
            self._hints[mark[-_HINT_CHARS:]] = None
            if len(self._hints) > MAX_CHARS // 1000:
                del self._hints[next(iter(self._hints))]
            *_, whole = _prefix_digests(scope, request)
            self._exchanges[_key(whole, mark)] = [request.api.to_keep(exchange, request) for exchange in exchanges]

    def keep_pages(self, scope: CallerScope, request: ClientRequest, cited: Iterable[Source]) -> None:
        for source in cited:
            self._pages[_page_key(scope, request, source.number, source.url)] = source

    def keep_response(self, scope: CallerScope, response_id: str, exchanges: Sequence[Exchange]) -> None:
        """For `previous_response_id`. The server holds these exchanges, but the answer may still cite their sources."""
        self._exchanges[_digest(scope.credentials, response_id)] = [
            Exchange(ON_SERVER, None, exchange.lookups) for exchange in exchanges
        ]

    def of_response(self, scope: CallerScope, request: ClientRequest) -> Sequence[Exchange]:
        previous = as_str(request.sent.get("previous_response_id"))
        return self._exchanges.get(_digest(scope.credentials, previous), ()) if previous else ()

    def restore(self, scope: CallerScope, request: ClientRequest, operators: Scope) -> Sequence[Exchange]:
        """The exchanges of earlier requests, oldest first. What the client replays comes before ours."""
        exchanges: list[Exchange] = []
        covered: set[int] = set()
        replayed: dict[int, list[Exchange]] = {}
        for exchange in request.replayed:
            replayed.setdefault(exchange.place, []).append(exchange)
        for answer, kept in self._answers(scope, request):
            sent = [exchange for place in (*answer, answer.stop) for exchange in replayed.pop(place, ())]
            exchanges += _filled(sent, kept) or [
                exchange if exchange.place == answer.start else replace(exchange, place=answer.start)
                for exchange in kept
            ]
            covered.update(answer)
        exchanges += (exchange for others in replayed.values() for exchange in others if exchange.has_results)
        if self._pages:
            exchanges += self._linked_pages(scope, request, covered, exchanges)
        exchanges = [*self.of_response(scope, request), *sorted(exchanges, key=lambda exchange: exchange.place)]
        lists = [operators, *(limits.scope for name, limits in request.options.tools.items() if name == SEARCH)]
        if lists := [domains for domains in lists if domains.allowed or domains.blocked]:
            exchanges = _edited(
                exchanges, lambda source: source if all(permits(each, source.url) for each in lists) else None
            )
        return _apart_from_uploads(request, exchanges) if exchanges else ()

    def _answers(self, scope: CallerScope, request: ClientRequest) -> Iterator[tuple[range, Sequence[Exchange]]]:
        """The places of each answer whose exchanges are kept. On Responses, one answer is several items."""
        digests: list[bytes] = []
        start = 0
        for place, item in enumerate(request.history if self._hints else ()):
            if not isinstance(item, dict) or item.get("role") == "user" or not _is_from_model(item):
                start = place + 1
                continue
            for mark in (*request.api.call_keys(item), _answer_text(item)):
                if not mark or mark[-_HINT_CHARS:] not in self._hints:
                    continue
                digests = digests or list(_prefix_digests(scope, request))
                starts = range(place, max(start, place - MAX_ANSWER_ITEMS) - 1, -1)
                if found := next(
                    ((at, kept) for at in starts if (kept := self._exchanges.get(_key(digests[at], mark)))), None
                ):
                    yield range(found[0], place + 1), found[1]
                    start = place + 1
                    break

    def _linked_pages(
        self, scope: CallerScope, request: ClientRequest, covered: set[int], exchanges: list[Exchange]
    ) -> list[Exchange]:
        pages: list[Exchange] = []
        known: set[int] | None = None
        for place, text in request.texts("assistant"):
            if place in covered or "]" not in text:
                continue
            if known is None:
                known = {source.number for source in _sources(exchanges)}
            keys = {number: _page_key(scope, request, number, url) for number, url in links_in(text)}
            found = [page for number in sorted(keys.keys() - known) if (page := self._pages.get(keys[number]))]
            if found:
                known.update(page.number for page in found)
                call = ToolCall(SEARCH, {}, new_id())
                pages.append(
                    Exchange(place, None, (Lookup(call.id, call, None, Evidence("", tuple(found)), by_model=False),))
                )
        return pages


def _filled(sent: Sequence[Exchange], kept: Sequence[Exchange]) -> list[Exchange]:
    """The replayed exchanges, each lookup with our own copy where the client's has no results or the same ones."""
    ours = {lookup.id: lookup for lookup in lookups_in(kept)}

    def best(lookup: Lookup) -> Lookup:
        own = ours.get(lookup.id)
        return own if own and not lookup.error and _texts(lookup) in ([], _texts(own)) else lookup

    exchanges = (replace(exchange, lookups=tuple(map(best, exchange.lookups))) for exchange in sent)
    return [exchange for exchange in exchanges if exchange.has_results]


def _apart_from_uploads(request: ClientRequest, exchanges: list[Exchange]) -> list[Exchange]:
    """A file uploaded in a later turn may have been given the number of one of our sources, which then moves."""
    texts = [text for _, text in request.texts("user", *SYSTEM_ROLES) if "<" in text]
    taken = upload_numbers(texts)
    if not taken:
        return exchanges
    numbers = {source.number for source in _sources(exchanges)}
    highest = max(highest_number(texts), *numbers, 0)
    moved = {old: highest + step for step, old in enumerate(sorted(taken & numbers), 1)}
    return _edited(exchanges, lambda s: replace(s, number=moved[s.number]) if s.number in moved else s)


def _edited(exchanges: list[Exchange], edit: Callable[[Source], Source | None]) -> list[Exchange]:
    """With each source changed, or left out."""

    def edited(lookup: Lookup) -> Lookup:
        if (
            not lookup.evidence
            or (sources := tuple(filter(None, map(edit, lookup.evidence.sources)))) == lookup.evidence.sources
        ):
            return lookup
        return replace(lookup, evidence=replace(lookup.evidence, sources=sources, ranked=()))

    return [replace(exchange, lookups=tuple(map(edited, exchange.lookups))) for exchange in exchanges]


def _sources(exchanges: Iterable[Exchange]) -> Iterator[Source]:
    return (source for lookup in lookups_in(exchanges) if lookup.evidence for source in lookup.evidence.sources)


def _texts(lookup: Lookup) -> list[tuple[str, str]]:
    return [(source.url, source.text) for source in lookup.evidence.sources] if lookup.evidence else []


def _answer_text(item: Json) -> str:
    """Clients trim an answer, and take the thinking out of it."""
    text = text_of(item) if item.get("role") == "assistant" else ""
    return (text.rpartition("</think>")[2] if "<" in text else text).strip()


def _is_from_model(item: Json) -> bool:
    return item.get("role") == "assistant" or as_str(item.get("type")).endswith(("reasoning", "_call"))


def _prefix_digests(scope: CallerScope, request: ClientRequest) -> Iterator[bytes]:
    """The digest of all that comes before each item of the history, and last that of the whole."""
    conversation = hashlib.sha256()
    for item in ([request.api.name, scope, *_end_user(request), *map(request.body.get, _CONTEXT)], *request.history):
        conversation.update(request.blobs.restore(dumps(item)) if request.blobs else dumps(item))
        yield conversation.digest()


def _end_user(request: ClientRequest) -> tuple[object, ...]:
    body = request.body
    return body.get("user"), body.get("safety_identifier"), as_dict(body.get("metadata")).get("user_id")


def _key(prefix: bytes, mark: str) -> bytes:
    return hashlib.sha256(prefix + mark.encode(errors="surrogatepass")).digest()


def _page_key(scope: CallerScope, request: ClientRequest, number: int, url: str) -> bytes:
    return _digest(scope.credentials, *_end_user(request), number, url_key(url))


def _digest(*values: object) -> bytes:
    return hashlib.sha256(dumps(values)).digest()


def _size(exchanges: Sequence[Exchange]) -> int:
    """A lookup's text is held about three times: as passages, as snippets, and laid out."""
    results = 3 * sum(len(lookup.text) for lookup in lookups_in(exchanges))
    return min(1000 + results + sum(len(dumps(exchange.message)) for exchange in exchanges), MAX_CHARS)


def _page_size(page: Source) -> int:
    return min(500 + len(page.text) + len(page.url) + len(page.title), MAX_CHARS)
