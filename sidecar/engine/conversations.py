"""Results kept between requests.

When the model searches and then calls a tool of the client's, the client's next request lacks the results. They
wait here, in memory only, under a digest of the caller, the whole conversation before that answer, and the call.
"""

import hashlib
from collections import deque
from collections.abc import Iterator, Sequence

from cachetools import TTLCache
from msgspec.structs import replace

from sidecar.jsonio import Json, as_dict, as_str, dumps
from sidecar.protocols.request import ClientRequest
from sidecar.protocols.turns import Turn

EXPIRY_S = 3600
MAX_CHARS = 16_000_000
MAX_ANSWER_ITEMS = 64  # the reasoning and text that may come before a call, in one answer

# Beside the history, these shape the prompt or name the end user.
_CONTEXT = ("model", "system", "instructions", "prompt", "documents", "chat_template_kwargs", "previous_response_id")
_CONTEXT_AND_USER = (*_CONTEXT, "user", "safety_identifier")


class ConversationCache:
    def __init__(self) -> None:
        self._turns: TTLCache[bytes, Sequence[Turn]] = TTLCache(MAX_CHARS, EXPIRY_S, getsizeof=_size)
        self._calls: TTLCache[str, bool] = TTLCache(MAX_CHARS // 1000, EXPIRY_S)  # spares most requests the digest

    def keep(self, scope: Sequence[str], request: ClientRequest, answer: Sequence[Json], turns: Sequence[Turn]) -> None:
        """`answer` is what the client will add to its history."""
        if call := next((key for item in answer for key in request.api.call_keys(item) if key), None):
            self._calls[call[:200]] = True
            *_, whole = _prefix_digests(scope, request)
            self._turns[_key(whole, call)] = [request.api.to_keep(turn, request) for turn in turns]

    def restore(self, scope: Sequence[str], request: ClientRequest) -> Sequence[Turn]:
        if request.replayed or not request.client_tools:
            return request.replayed
        calls = [
            [key for key in request.api.call_keys(as_dict(item)) if key[:200] in self._calls]
            for item in request.history
        ]
        if not any(calls):
            return ()
        restored: list[Turn] = []
        starts: deque[bytes] = deque(maxlen=MAX_ANSWER_ITEMS)  # where the answer in hand may have begun
        for place, (item, digest) in enumerate(zip(request.history, _prefix_digests(scope, request), strict=False)):
            starts.append(digest)
            keys = (_key(start, call) for call in calls[place] for start in reversed(starts))
            turns = next(filter(None, map(self._turns.get, keys)), ())
            restored += (replace(turn, place=place) for turn in turns)
            if turns or not _is_from_model(as_dict(item)):
                starts.clear()
        return restored


def _size(turns: Sequence[Turn]) -> int:
    results = sum(len(lookup.text()) for turn in turns for lookup in turn.lookups)
    return min(1000 + results + sum(len(dumps(turn.message)) for turn in turns), MAX_CHARS)


def _prefix_digests(scope: Sequence[str], request: ClientRequest) -> Iterator[bytes]:
    """The digest of all that comes before each item of the history, and last that of the whole."""
    conversation = hashlib.sha256()
    for item in ([request.api.name, *scope, *map(request.body.get, _CONTEXT_AND_USER)], *request.history):
        conversation.update(request.blobs.restore(dumps(item)) if request.blobs else dumps(item))
        yield conversation.digest()


def _key(prefix: bytes, call_key: str) -> bytes:
    return hashlib.sha256(prefix + dumps(call_key)).digest()


def _is_from_model(item: Json) -> bool:
    return item.get("role") == "assistant" or as_str(item.get("type")).endswith(("reasoning", "_call"))
