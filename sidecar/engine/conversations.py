"""Results that last.

When the model searches and then calls a tool of the client's, the client's next request lacks the results. They
wait here, in memory only, under a digest of the caller, the conversation so far and that call.
"""

import hashlib
from collections.abc import Iterable, Iterator, Sequence

from cachetools import TTLCache

from sidecar.jsonio import dumps
from sidecar.protocols.exchange import SYSTEM_ROLES, Exchange
from sidecar.protocols.turns import Turn

EXPIRY_S = 3600
MAX_CHARS = 16_000_000


def _size(turns: Sequence[Turn]) -> int:
    results = sum(len(lookup.text(False)) for turn in turns for lookup in turn.lookups)
    return min(1000 + results + sum(len(dumps(turn.said)) for turn in turns), MAX_CHARS)


class Memory:
    def __init__(self) -> None:
        self._turns: TTLCache[bytes, Sequence[Turn]] = TTLCache(MAX_CHARS, EXPIRY_S, getsizeof=_size)
        self._calls: TTLCache[str, bool] = TTLCache(MAX_CHARS // 1000, EXPIRY_S)  # spares most requests the digest

    def keep(self, scope: Sequence[str], exchange: Exchange, call_key: str, turns: Sequence[Turn]) -> None:
        self._calls[call_key[:200]] = True
        for _, digest in _digests(scope, exchange, [(len(exchange.history), call_key)]):
            self._turns[digest] = turns

    def restore(self, scope: Sequence[str], exchange: Exchange) -> None:
        if not self._calls:
            return
        calls = [(place, key) for place, key in exchange.calls_in_history() if key[:200] in self._calls]
        for place, digest in _digests(scope, exchange, calls):
            if turns := self._turns.get(digest):
                exchange.restored[place] = turns
                for lookup in (lookup for turn in turns for lookup in turn.lookups):
                    exchange.used_ids.add(lookup.call.id)
                    exchange.sources.restore(lookup.listing.sources if lookup.listing else ())


def _digests(scope: Sequence[str], exchange: Exchange, calls: Iterable[tuple[int, str]]) -> Iterator[tuple[int, bytes]]:
    """Clients rewrite the model's messages, so only their own count as the conversation."""
    conversation = hashlib.sha256(dumps([exchange.api, exchange.model, *scope]))
    texts = exchange.texts(*SYSTEM_ROLES, "user")
    upcoming = next(texts, None)
    for place, key in calls:
        while upcoming and upcoming[0] < place:
            conversation.update(dumps(upcoming[1]))
            upcoming = next(texts, None)
        yield place, hashlib.sha256(conversation.digest() + dumps(key)).digest()
