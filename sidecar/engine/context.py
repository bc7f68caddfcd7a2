"""Fits the evidence into the model's context. The client's own messages are never what is cut."""

from collections.abc import Sequence
from functools import cached_property

from msgspec.structs import replace

from sidecar.config import Grant
from sidecar.evidence.tokens import estimate_from_sample, estimate_tokens
from sidecar.jsonio import as_dict, dumps, strings_in
from sidecar.protocols import blobs
from sidecar.protocols.exchanges import Exchange, Lookup, lookups_in
from sidecar.protocols.request import SYSTEM_ROLES, ClientRequest
from sidecar.upstream.profile import ModelProfile

# In tokens.
UNKNOWN_ROOM = 16_000  # for evidence, where the context's size is unknown
OUR_PROMPT = 300  # the tools and the note, or a prompted model's instruction
PER_MESSAGE = 8
ANSWER = 1024  # kept free, where the client sets no limit
LEAST_EVIDENCE = 300
PER_IMAGE = 800


class ContextBudget:
    def __init__(self, request: ClientRequest, grant: Grant, profile: ModelProfile) -> None:
        self._request = request
        self._chosen_size = request.api.context_tokens(request.body) or grant.context_tokens
        self._learnt_size = profile.context_tokens
        self._truncates = profile.truncates_prompt
        self._reported = 0

    @property
    def size(self) -> int | None:
        return self._chosen_size or self._learnt_size

    def learn_size(self, tokens: int | None) -> None:
        self._learnt_size = tokens or self._learnt_size

    def learn_prompt(self, tokens: int) -> None:
        """Takes the server's count of a prompt that held no evidence."""
        self._reported = tokens

    @property
    def overflows_anyway(self) -> bool:
        if self.size is None:
            return False
        was_cut = self._truncates and self._estimated >= self.size and self._prompt > self.size * 3 // 4
        return was_cut or self._prompt >= self.size

    def room(self, limit: int | None) -> int:
        """For evidence, if the answer may take `limit` tokens."""
        if self.size is None:
            return UNKNOWN_ROOM
        free = self.size - self._prompt
        if self._truncates and self.overflows_anyway:  # it is cut with or without us, so only the question counts
            free = (self.size - self._estimate(self._last_exchange())) // 2
        room = free - min(limit or min(ANSWER, self.size // 8), free // 2)
        # The estimate is on the high side, and a server that refuses an overflow gives us another try.
        return max(room, 0 if self._truncates else LEAST_EVIDENCE)

    def answer_room(self, exchanges: Sequence[Exchange]) -> int | None:
        """Older vLLM and TGI refuse a token limit that does not fit beside the prompt."""
        left = self.size - self._prompt - size_of(exchanges) if self.size else 0
        return left if left >= LEAST_EVIDENCE else None

    @cached_property
    def _estimated(self) -> int:
        body = self._request.body
        tools = estimate_tokens(dumps(body["tools"]).decode()) if body.get("tools") else 0
        return self._estimate([body.get("system"), body.get("instructions"), *self._request.history]) + tools

    @property
    def _prompt(self) -> int:
        """Older Ollama leaves cached tokens out of its count."""
        believable = self._reported >= self._estimated // (2 if self._truncates else 4)
        return self._reported if believable else self._estimated

    def _last_exchange(self) -> list[object]:
        history = [as_dict(item) for item in self._request.history]
        question = self._request.question_before(len(history)) or 0
        return [item for place, item in enumerate(history) if place >= question or item.get("role") in SYSTEM_ROLES]

    @staticmethod
    def _estimate(messages: list[object]) -> int:
        texts = list(strings_in(messages))
        prose = [text for text in texts if not _is_encoded(text)]
        images = PER_IMAGE * (len(texts) - len(prose))
        tokens = estimate_from_sample(" ".join(prose))
        return OUR_PROMPT + PER_MESSAGE * len(messages) + tokens + images


def fit(earlier: Sequence[Exchange], current: Sequence[Exchange], room: int) -> tuple[list[Exchange], list[Exchange]]:
    """This request's lookups share the room equally. Earlier exchanges get what is left, newest first."""
    current = _shared(current, room)
    room -= size_of(current)
    kept: list[Exchange] = []
    for exchange in reversed(earlier):
        if room >= min(exchange.tokens, LEAST_EVIDENCE) or exchange.replayed:
            kept += _shared([exchange], room)
            room -= kept[-1].tokens
    return kept[::-1], current


def size_of(exchanges: Sequence[Exchange]) -> int:
    return sum(exchange.tokens for exchange in exchanges)


def _shared(exchanges: Sequence[Exchange], room: int) -> list[Exchange]:
    if size_of(exchanges) <= room:
        return list(exchanges)
    lookups = sorted(lookups_in(exchanges), key=lambda lookup: lookup.tokens)
    room -= size_of(exchanges) - sum(lookup.tokens for lookup in lookups)
    fitted: dict[str, Lookup] = {}
    for done, lookup in enumerate(lookups):  # the smallest first, so that what it leaves goes to the others
        share = room // (len(lookups) - done)
        if lookup.evidence and lookup.tokens > share:
            lookup = replace(lookup, evidence=lookup.evidence.fit(share))
        fitted[lookup.id] = lookup
        room -= lookup.tokens
    return [
        replace(exchange, lookups=tuple(fitted[lookup.id] for lookup in exchange.lookups)) for exchange in exchanges
    ]


def _is_encoded(text: str) -> bool:
    return blobs.TOKEN in text or (len(text) > 1000 and text.isascii() and " " not in text and "\n" not in text)
