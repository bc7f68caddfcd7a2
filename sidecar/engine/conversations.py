"""Results that last.

When the model searches and then calls a tool of the client's, the client's next request lacks the results. They
wait here, in memory only, under a digest of the caller, the whole conversation before that answer, and the call.
"""

import hashlib
from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any

from cachetools import TTLCache

from sidecar.jsonio import as_dict, as_str, dumps
from sidecar.protocols.exchange import Exchange
from sidecar.protocols.turns import Turn

EXPIRY_S = 3600
MAX_CHARS = 16_000_000
MAX_ANSWER_ITEMS = 64  # the reasoning and text that may come before a call, in one answer

# Beside the history, these shape the prompt or name the end user.
_CONTEXT = ("model", "system", "instructions", "prompt", "documents", "chat_template_kwargs", "previous_response_id")
_CONTEXT_AND_USER = (*_CONTEXT, "user", "safety_identifier")


def _size(turns: Sequence[Turn]) -> int:
    results = sum(len(lookup.text(False)) for turn in turns for lookup in turn.lookups)
    return min(1000 + results + sum(len(dumps(turn.said)) for turn in turns), MAX_CHARS)


class Memory:
    def __init__(self) -> None:
        self._turns: TTLCache[bytes, Sequence[Turn]] = TTLCache(MAX_CHARS, EXPIRY_S, getsizeof=_size)
        self._calls: TTLCache[str, bool] = TTLCache(MAX_CHARS // 1000, EXPIRY_S)  # spares most requests the digest

    def keep(self, scope: Sequence[str], exchange: Exchange, call_key: str, turns: Sequence[Turn]) -> None:
        self._calls[call_key[:200]] = True
        *_, whole = _prefix_digests(scope, exchange)
        self._turns[_key(whole, call_key)] = turns

    def restore(self, scope: Sequence[str], exchange: Exchange) -> None:
        if not self._calls:
            return
        calls: dict[int, list[str]] = {}
        for place, key in exchange.calls_in_history():
            if key[:200] in self._calls:
                calls.setdefault(place, []).append(key)
        if not calls:
            return
        starts: deque[bytes] = deque(maxlen=MAX_ANSWER_ITEMS)  # where the answer in hand may have begun
        for place, (item, digest) in enumerate(zip(exchange.history, _prefix_digests(scope, exchange), strict=False)):
            starts.append(digest)
            keys = (_key(start, call) for call in calls.get(place, ()) for start in reversed(starts))
            if turns := next(filter(None, map(self._turns.get, keys)), None):
                exchange.restored[place] = turns
                for lookup in (lookup for turn in turns for lookup in turn.lookups):
                    exchange.used_ids.add(lookup.call.id)
                    if lookup.listing:
                        exchange.sources.restore(lookup.listing)
            if turns or not _is_from_model(item):
                starts.clear()


def _prefix_digests(scope: Sequence[str], exchange: Exchange) -> Iterator[bytes]:
    """The digest of all that comes before each item of the history, and last that of the whole."""
    conversation = hashlib.sha256()
    for item in ([exchange.api, *scope, *map(exchange.body.get, _CONTEXT_AND_USER)], *exchange.history):
        encoded = dumps(as_dict(item) or item)
        conversation.update(exchange.blobs.restore(encoded) if exchange.blobs else encoded)
        yield conversation.digest()


def _key(prefix: bytes, call_key: str) -> bytes:
    return hashlib.sha256(prefix + dumps(call_key)).digest()


def _is_from_model(item: Any) -> bool:
    fields = as_dict(item)
    return fields.get("role") == "assistant" or as_str(fields.get("type")).endswith(("reasoning", "_call"))
