"""Fits the evidence into the model's context. The client's own messages are never what is cut."""

from collections.abc import Sequence
from functools import cached_property
from math import inf

from msgspec.structs import replace

from sidecar.config import Grant
from sidecar.engine.estimates import TokenRange
from sidecar.jsonio import as_dict, dumps, strings_in
from sidecar.protocols import blobs
from sidecar.protocols.exchanges import Exchange, Lookup, lookups_in
from sidecar.protocols.request import SYSTEM_ROLES, ClientRequest
from sidecar.upstream.profile import ModelProfile, TokenWeight

# In tokens.
UNKNOWN_ROOM = 16_000  # for evidence, where the context's size is unknown
OUR_PROMPT = 300  # the tools and the note, or a prompted model's instruction
PER_MESSAGE = 8
ANSWER = 1024  # kept free, where the client sets no limit
LEAST_EVIDENCE = 300
PER_IMAGE = 800

WEIGHT_PER_REFUSAL = 1 / 3  # a request is refused three times at most before its evidence is dropped


class ContextBudget:
    """Goes by the server's own count of the prompt once it has one, and by an estimate until then."""

    def __init__(self, request: ClientRequest, grant: Grant, profile: ModelProfile) -> None:
        self._request = request
        self._chosen_size = request.api.context_tokens(request.body) or grant.context_tokens
        self._learnt_size = profile.context_tokens
        self._truncates = profile.truncates_prompt
        self._weights = dict(profile.token_weights)
        self._counted: int | None = None  # the prompt's tokens without the evidence
        self.refusals = 0

    @property
    def size(self) -> int | None:
        return self._chosen_size or self._learnt_size

    def learn_size(self, tokens: int | None) -> None:
        self._learnt_size = tokens or self._learnt_size

    def learn_refusal(self) -> None:
        """The server has refused a round as too long, so the estimates were too low."""
        self.refusals += 1

    def learn_count(self, tokens: int, shown: Sequence[Exchange]) -> TokenWeight | None:
        """Takes the server's count of a prompt that held this evidence, and gives what that shows of the tokenizer."""
        evidence = _range_of(shown)
        whole = self._estimate + evidence
        cuts_at = self.size if self._truncates and self.size else inf
        # Some gateways make a count up, and a server that cuts a prompt counts only what is left.
        if tokens < whole.low * (0.6 if whole.low >= cuts_at else 0.3):
            return None
        may_be_cut = whole.low >= cuts_at or (whole.high >= cuts_at and tokens > cuts_at * 3 / 4)
        weight = None if may_be_cut or not self._is_all_text else whole.weight_of(tokens)
        if weight is not None:
            self._weights[whole.script] = weight
        if self._counted is None:
            self._counted = max(tokens - evidence.at(self._weights.get(evidence.script, 0)), self._estimate.low // 2)
        return None if weight is None else TokenWeight(whole.script, weight)

    @property
    def overflows_anyway(self) -> bool:
        if self.size is None:
            return False
        was_cut = self._truncates and self._likely(self._estimate) >= self.size and self._prompt > self.size * 3 // 4
        return was_cut or self._prompt >= self.size

    def room(self, limit: int | None, exchanges: Sequence[Exchange] = ()) -> int:
        """For evidence like these exchanges, in the high estimate's tokens, if the answer may take `limit` tokens."""
        if self.size is None:
            return UNKNOWN_ROOM
        free = self.size - self._prompt
        if self._truncates and self.overflows_anyway:  # it is cut with or without us, so only the question counts
            free = (self.size - self._likely(_range_of_messages(self._last_exchange()))) // 2
        room = free - min(limit or min(ANSWER, self.size // 8), free // 2)
        if self._weights and (evidence := _range_of(exchanges)).high:
            room = room * evidence.high // self._of_evidence(evidence)
        # A server that refuses an overflow gives us another try.
        return max(room, 0 if self._truncates else LEAST_EVIDENCE)

    def lowered_limit(self, limit: int, exchanges: Sequence[Exchange]) -> int:
        """vLLM and TGI refuse a limit that does not fit beside the prompt. An estimate alone never lowers one."""
        if self.size is None or (self._counted is None and not self.refusals):
            return limit
        evidence, free = _range_of(exchanges), self.size - self._prompt
        if not self.refusals and evidence.low + limit <= free:
            return limit
        left = free - self._of_evidence(evidence)
        return min(left, limit) if left >= LEAST_EVIDENCE else limit

    @property
    def _prompt(self) -> int:
        return self._counted or self._likely(self._estimate)

    def _likely(self, tokens: TokenRange) -> int:
        """With no weight to go by, it is better to be refused than to cut for nothing, unless the server won't say."""
        is_silent = self._truncates and not self._request.api.can_forbid_truncation
        return tokens.at(self._weight(tokens.script, unknown=1 if is_silent else 0))

    def _of_evidence(self, tokens: TokenRange) -> int:
        return tokens.at(self._weight(tokens.script, unknown=1))

    def _weight(self, script: str, unknown: float) -> float:
        return min(self._weights.get(script, unknown) + self.refusals * WEIGHT_PER_REFUSAL, 1)

    @cached_property
    def _estimate(self) -> TokenRange:
        body = self._request.body
        tools = [dumps(body["tools"]).decode()] if body.get("tools") else []
        return _range_of_messages([body.get("system"), body.get("instructions"), *self._request.history, *tools])

    @property
    def _is_all_text(self) -> bool:
        """Whether the server counts nothing that the estimate cannot read."""
        request = self._request
        has_pictures = any(request.api.pictures(as_dict(item)) for item in request.history)
        return not (has_pictures or request.body.get("previous_response_id"))

    def _last_exchange(self) -> list[object]:
        history = [as_dict(item) for item in self._request.history]
        question = self._request.question_before(len(history)) or 0
        return [item for place, item in enumerate(history) if place >= question or item.get("role") in SYSTEM_ROLES]


def _range_of_messages(messages: list[object]) -> TokenRange:
    texts = list(strings_in(messages))
    prose = [text for text in texts if not _is_encoded(text)]
    images = PER_IMAGE * (len(texts) - len(prose))
    return TokenRange.of(" ".join(prose), OUR_PROMPT + PER_MESSAGE * len(messages) + images)


def _range_of(exchanges: Sequence[Exchange]) -> TokenRange:
    lookups = list(lookups_in(exchanges))
    beside = size_of(exchanges) - sum(lookup.tokens for lookup in lookups)
    return TokenRange.of(" ".join(lookup.text for lookup in lookups), beside)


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
