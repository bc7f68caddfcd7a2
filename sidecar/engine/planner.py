"""Makes each round's plan: the tools or the instruction, and as much evidence as fits."""

from collections.abc import Sequence

from msgspec.structs import replace

from sidecar.config import Grant, WebSearch
from sidecar.engine import prompts
from sidecar.engine.context import LEAST_EVIDENCE, ContextBudget, fit, size_of
from sidecar.engine.fallback import FallbackPolicy, FallbackStep
from sidecar.engine.lookups import LookupPolicy
from sidecar.engine.strategies import Strategy
from sidecar.engine.usage import TokenUsage
from sidecar.evidence.tokens import usual_tokens
from sidecar.protocols.exchanges import ON_SERVER, TOKENS_PER_CALL, Exchange, lookups_in
from sidecar.protocols.request import ClientRequest, RoundPlan
from sidecar.upstream.profile import ModelProfile


class Planner:
    def __init__(
        self,
        request: ClientRequest,
        settings: WebSearch,
        grant: Grant,
        profile: ModelProfile,
        earlier: Sequence[Exchange],
        lookups: LookupPolicy,
        fallback: FallbackPolicy,
        context: ContextBudget,
    ) -> None:
        """It only reads `lookups`, `fallback` and `context`."""
        self._context = context
        self.shown: Sequence[Exchange] = ()  # as they were cut for the latest plan
        self._request = request
        self._profile = profile
        self._asks_for_marks = (grant.citations or settings.citations) != "none" and not request.options.constrained
        self._earlier = [exchange for exchange in earlier if exchange.place != ON_SERVER]
        self._lookups = lookups
        self._fallback = fallback
        displaces = profile.own_prompt and not request.has_system_message
        self._note = settings.system_note if not displaces and request.api.takes_note(request) else ""

    @property
    def has_evidence(self) -> bool:
        return bool(self._earlier or self._lookups.exchanges)

    def make_room(self, lookups: int, limit: int | None) -> list[Exchange]:
        """Gives up the earlier exchanges that this many new lookups will crowd out, and gives those that stay."""
        if self._earlier:
            needed = size_of(self._lookups.exchanges) + lookups * usual_tokens(self._lookups.evidence_chars)
            self._earlier, _ = fit(self._earlier, (), self._context.room(limit, self._earlier) - needed)
        return self._earlier

    def room_for_each(self, lookups: int, limit: int | None, message: object = None) -> int:
        """The tokens that each of this many new lookups can have, so that `fit` will not cut it.

        `message` is what the model said and thought beside its calls, which takes room too.
        """
        current = self._lookups.exchanges
        sizes = [lookup.tokens for lookup in lookups_in(current)]
        beside = size_of([*current, Exchange(0, message, ())]) - sum(sizes) + lookups * TOKENS_PER_CALL
        room = self._context.room(limit) - beside
        return max(room // max(lookups + len(sizes), 1), (room - sum(sizes)) // max(lookups, 1))

    def plan(self, strategy: Strategy, usage: TokenUsage) -> RoundPlan:
        request, step, left_out = self._request, self._fallback.step, self._fallback.left_out
        if step is FallbackStep.PLAIN:
            self.shown = ()
            return plain_plan(request, usage.tokens_spent)
        exchanges, spent = self._fitted(usage)
        self.shown = exchanges
        if not self._asks_for_marks:
            exchanges = prompts.without_marks(exchanges)
        if step is FallbackStep.FLAT:
            return RoundPlan(parts=prompts.as_plain_text(request, exchanges), tokens_spent=spent)
        # Without a count, a stream could overrun its limit, and a template that drops tools would go unnoticed.
        needs_usage = self._profile.takes_usage_option or not self._profile.calls_tools or usage.tokens_left is not None
        ask_usage = request.stream and needs_usage and "usage" not in left_out
        # Ollama would silently drop the question to make room. It is better to be refused, and to send less.
        strict = bool(exchanges) and not self._context.overflows_anyway
        plan = strategy.plan(request, self._lookups.tools, "" if "note" in left_out else self._note, exchanges)
        no_shift = strict and self._profile.takes_shift_option
        return replace(plan, tokens_spent=spent, ask_usage=ask_usage, strict_context=strict, no_shift=no_shift)

    def lowers_limit(self, last: RoundPlan, usage: TokenUsage) -> bool:
        """Whether the next round would have a lower token limit than the last."""
        return self._fitted(usage)[1] > last.tokens_spent

    def _fitted(self, usage: TokenUsage) -> tuple[list[Exchange], int]:
        """The exchanges that fit, and how much to take off the client's token limit."""
        if not self.has_evidence:
            return [], usage.tokens_spent
        limit, current = usage.tokens_left, self._lookups.exchanges
        room = self._context.room(limit, [*self._earlier, *current])
        if self._fallback.shortens:
            least = (LEAST_EVIDENCE + TOKENS_PER_CALL) * max(len(list(lookups_in(current))), 1)
            room = min(room, max(min(room, size_of([*self._earlier, *current])) // 3, least))
        exchanges = [exchange for part in fit(self._earlier, current, room) for exchange in part]
        return exchanges, usage.tokens_spent + (limit - self._context.lowered_limit(limit, exchanges) if limit else 0)


def plain_plan(request: ClientRequest, tokens_spent: int = 0) -> RoundPlan:
    """The client's own request. It sent any results that are in it, so they stay even where no tool is on offer."""
    exchanges = [exchange for exchange in request.replayed if exchange.has_results]
    return RoundPlan(parts=prompts.as_tool_calls(request, exchanges), tokens_spent=tokens_spent)
