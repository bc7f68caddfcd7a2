"""One request's decisions: ask the model, run its lookups, ask again. It knows no API."""

from collections.abc import Sequence
from functools import cached_property

from sidecar.config import Settings
from sidecar.engine import queries, strategy
from sidecar.engine.commands import CallModel, CheckKey, Command, Fail, Finish, Retrieve
from sidecar.engine.dropped_tools import dropped_tools
from sidecar.engine.fallback import NON_RETRYABLE_STATUSES, FallbackPolicy, FallbackStep
from sidecar.engine.lookups import LookupPolicy, Outcomes
from sidecar.engine.planner import Planner
from sidecar.engine.usage import TokenUsage
from sidecar.protocols.events import ToolCall
from sidecar.protocols.exchanges import Exchange, Lookup
from sidecar.protocols.request import ClientRequest, RoundPlan
from sidecar.protocols.results import Answered, CallsClientTool, CutOff, Empty, Rejected, RoundResult, WantsLookups
from sidecar.upstream.profile import CallsTools, DropsTools, ModelFact, ModelProfile, Overflow, RefusedFeature
from sidecar.upstream.refusals import NO_TOOLS, context_size

MAX_IDLE_EXCHANGES = 2  # exchanges in which nothing new ran, before the tools are withdrawn


class Run:
    """Given a result, each method returns the next command."""

    def __init__(
        self, request: ClientRequest, settings: Settings, profile: ModelProfile, earlier: Sequence[Exchange]
    ) -> None:
        """`earlier` are the exchanges of the conversation's earlier requests."""
        self._request, self._profile, self._earlier = request, profile, earlier
        self._grant = settings.grant(request.model)
        self.strategy = strategy.for_request(request, self._grant, profile)
        self.lookups = LookupPolicy(request, settings.web_search, self._grant, earlier)
        self.fallback = FallbackPolicy(profile.refused)
        self.usage = TokenUsage(request)
        self.lessons: list[ModelFact] = []
        self._planner = Planner(
            request, settings.web_search, self._grant, profile, earlier, self.lookups, self.fallback
        )
        self._asked = CallModel(RoundPlan())  # the latest
        self._last: RoundResult | None = None
        self._key_checked = False
        self._suspected: list[ModelFact] = []  # the model's own only once a lesser request has worked
        self._admitted_before = self._idle_exchanges = 0

    @property
    def offers_search(self) -> bool:
        return self.fallback.step is not FallbackStep.PLAIN

    def start(self) -> Command:
        if self.strategy.name != "first":
            return self._call_model()
        return CheckKey() if self._ready_query else self._ask_aside()

    def first_plan(self) -> RoundPlan:
        """For counting a request's tokens."""
        return self._call_model().plan

    def after_key_check(self, accepted: bool) -> Command:
        """Where the check proved nothing, a real request with the caller's key must come before the search."""
        self._key_checked = True
        if accepted:
            return self._search_first("")
        return self._step_down(None) if self._asked.hidden else self._ask_aside()

    def relays(self, status: int) -> bool:
        """Whether a reply with this status is the client's answer as it is, provided that nothing has been sent."""
        if status == 200:
            return not self.offers_search and not self.usage.rounds
        return not self.offers_search or status in NON_RETRYABLE_STATUSES

    def relayed(self, status: int) -> None:
        if status == 200:
            self.lessons += self._suspected
        elif not self.offers_search and not self.lookups.exchanges:
            self.fallback.taken.clear()  # the client's own request is at fault, as with an unknown model

    def admit(self, call: ToolCall) -> Sequence[Lookup]:
        """The lookups to start for a call, while its round goes on."""
        takes_calls = self.fallback.step < FallbackStep.FLAT and not self._asked.hidden
        return self.lookups.admit(call) if takes_calls else ()

    def after_round(self, result: RoundResult) -> Command:
        reply, has_calls = result.reply, bool(self.lookups.pending)
        seen = self._request.stream and not self._asked.hidden
        if isinstance(result, Rejected):
            if seen and (reply.answered or reply.reasoned):
                return Fail(result.message)  # a retry would repeat what the client has
            if result.status != 200 and self.relays(result.status):
                return Fail(f"The model server answered with status {result.status}: {result.message}")
            if self._asked.hidden:  # the user's own words will do for a query, if the key is good
                return self._step_down(None) if self._key_checked or result.status == 404 else CheckKey()
            return self._retry(result)
        if self._asked.hidden:
            self.usage.add(reply, against_limit=False)
            return self._search_first(str(reply.text))
        only_thought = isinstance(result, Empty) and reply.reasoned and not (result.lost_call or self.lookups.exchanges)
        stands = isinstance(result, Answered | CallsClientTool) or (seen and reply.answered) or only_thought
        if not (stands or has_calls or not self.offers_search):
            return self._retry(result)
        self._learn_from(result)
        self.usage.add(reply)
        self._last = result
        return Retrieve(self.lookups.pending) if has_calls else self._finish()

    def after_lookups(self, outcomes: Outcomes, context_tokens: int | None = None) -> Command:
        """`context_tokens` is the context's size, where the server has told it only since the request began."""
        last = self._last
        self._planner.context.learn_size(context_tokens)
        self.lookups.show_only(self._planner.make_room(len(self.lookups.pending), self.usage.tokens_left))
        if not isinstance(last, WantsLookups | CallsClientTool):
            self.lookups.complete(outcomes)
            return self._call_model()
        self.lookups.complete(outcomes, last.calls, last.message)
        sent_json = self._request.options.constrained and self._request.stream and last.reply.answered
        if isinstance(last, CallsClientTool) or sent_json or self.usage.is_spent:
            return self._finish()
        self._idle_exchanges += len(self.lookups.admitted) == self._admitted_before
        if self._idle_exchanges >= MAX_IDLE_EXCHANGES:
            self.fallback.withdraw_tools()
        return self._call_model()

    @cached_property
    def _ready_query(self) -> str:
        return queries.ready_query(self._request)

    def _ask_aside(self) -> CallModel:
        """The hidden round that writes the query. Where the query is known, it only proves the caller's key."""
        request, server = self._request, self._profile.server
        if self._ready_query:
            hidden = request.api.aside(request, "Hello", 1, server)
        else:
            hidden = request.api.aside(request, queries.query_prompt(request), queries.MAX_QUERY_TOKENS, server)
        self._asked = CallModel(RoundPlan(), hidden=hidden)
        return self._asked

    def _search_first(self, written: str) -> Command:
        query = self._ready_query or queries.written_query(self._request, written)
        for call in queries.first_calls(self._request, query, self.lookups.fetches):
            self.lookups.admit(call, by_model=False)
        return Retrieve(self.lookups.pending) if self.lookups.pending else self._call_model()

    def _call_model(self, discard_last: bool = False) -> CallModel:
        self._admitted_before = len(self.lookups.admitted)
        # Searching first offers no tool, but a model copies the calls that it sees in earlier exchanges.
        has_seen_calls = any(exchange.by_model for exchange in (*self._earlier, *self.lookups.exchanges))
        tools = self.lookups.names if self.strategy.name != "first" or has_seen_calls else ()
        self._asked = CallModel(self._planner.plan(self.strategy.name, self.usage), tools, discard_last)
        return self._asked

    def _finish(self) -> Finish:
        """The one place that ranks the reasons to stop."""
        last = self._last
        if isinstance(last, CallsClientTool):
            return Finish("length" if last.reply.out_of_tokens else "tool_calls")
        # vLLM does not say so when the token limit cuts a call off.
        ran_out = isinstance(last, CutOff) or bool(last and last.reply.out_of_tokens)
        return Finish("length" if ran_out or (not isinstance(last, Answered) and self.usage.is_spent) else "stop")

    def _retry(self, failed: RoundResult) -> Command:
        request, plan = self._request, self._asked.plan
        if request.stream and failed.reply.reasoned:  # the client has seen those tokens, so they count
            self.usage.add(failed.reply)
        self._last = failed
        self.lookups.drop_pending()
        if self.usage.is_spent:
            return self._finish()
        refusal = failed.message if isinstance(failed, Rejected) and failed.by_server else None
        if not self.offers_search:
            return Fail(failed.message if isinstance(failed, Rejected) else "The model's answer was empty.")
        if refusal is None:
            return self._step_down(None)
        if plan.tools and not (self.lookups.exchanges or request.body.get("tools")) and NO_TOOLS.search(refusal):
            return self._without_tools(refusal)
        if extra := self.fallback.leave_out(plan, refusal):
            if extra == "usage" or not request.has_system_message:
                self._suspected.append(RefusedFeature(extra, refusal))
            return self._call_model(discard_last=True)
        return self._step_down(refusal)

    def _step_down(self, refusal: str | None) -> CallModel:
        self._suspected = []
        if refusal and (size := context_size(refusal, self._request.raw)):
            self._planner.context.learn_size(size)
            if not self._request.api.context_tokens(self._request.body):  # `num_ctx` says nothing of other requests
                self._suspected.append(Overflow(size))
        elif refusal and self._asked.plan.ask_usage and self._profile.server == "other" and not self.usage.rounds:
            self._suspected.append(
                RefusedFeature("usage", refusal)
            )  # a gateway need not name the field that it refuses
        self.fallback.step_down(refusal, has_results=self._planner.has_evidence and not self._asked.hidden)
        return self._call_model(discard_last=True)

    def _without_tools(self, refusal: str) -> Command:
        self._suspected.append(RefusedFeature("tools", refusal))
        self.fallback.taken.append("refuses_tools")
        self.strategy = strategy.for_request(self._request, self._grant, ModelProfile(no_tools="refused"))
        return self.start()

    def _learn_from(self, result: RoundResult) -> None:
        plan, profile = self._asked.plan, self._profile
        self.lessons += self._suspected
        self._suspected = []
        if not self._planner.has_evidence:
            self._planner.context.learn_prompt(result.reply.prompt_tokens)
        if profile.calls_tools or not plan.tools:
            return
        if result.reply.native_call:
            self.lessons.append(CallsTools())
        elif self._request.api.name != "ollama" and dropped_tools(self._request, plan, result.reply):
            self.lessons.append(DropsTools())
