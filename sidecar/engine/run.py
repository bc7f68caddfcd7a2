"""One request's decisions: ask the model, run its lookups, ask again. It knows no API and does no I/O.

The driver calls `start` once, and then `step` with each event. Both give a list of commands, in which only the last
may be one that the driver waits for. `states.py` names the states, and docs/architecture.md has their table.
"""

from collections.abc import Sequence
from functools import cached_property, partial

from msgspec.structs import replace

from sidecar.config import Settings
from sidecar.engine import strategies
from sidecar.engine.commands import (
    CallModel,
    CheckKey,
    Command,
    Fail,
    Finish,
    Relay,
    Remember,
    ShowLookup,
    ShowResults,
    StartLookup,
    UseStrategy,
    WaitForLookups,
    WithdrawResults,
)
from sidecar.engine.context import ContextBudget
from sidecar.engine.events import Event, KeyChecked, LookupsEnded, ResponseBegan, Unreachable
from sidecar.engine.fallback import NON_RETRYABLE_STATUSES, OVERFLOW, FallbackPolicy
from sidecar.engine.learning import Learning
from sidecar.engine.lookups import LookupPolicy
from sidecar.engine.planner import Planner
from sidecar.engine.quotes import is_quoted
from sidecar.engine.sizes import evidence_size
from sidecar.engine.states import Asking, CheckingKey, Done, LookingUp, NotStarted, State, WritingQuery
from sidecar.engine.strategies.queries import FirstLookups, only_thought
from sidecar.engine.usage import TokenUsage
from sidecar.evidence.sources import Sources
from sidecar.protocols.events import ToolCall
from sidecar.protocols.exchanges import Exchange, lookups_in
from sidecar.protocols.request import ClientRequest, RoundPlan
from sidecar.protocols.results import (
    Answered,
    CallsClientTool,
    CutOff,
    Empty,
    Rejected,
    RoundResult,
    StopReason,
    WantsLookups,
)
from sidecar.upstream.profile import AlwaysThinks, ModelProfile, Overflow, RefusedFeature
from sidecar.upstream.refusals import NO_TOOLS, context_size

MAX_IDLE_ROUNDS = 2  # rounds that ask for nothing new, before the tools are withdrawn


class Run:
    def __init__(
        self,
        request: ClientRequest,
        settings: Settings,
        profile: ModelProfile,
        earlier: Sequence[Exchange],
        sources: Sources,
    ) -> None:
        """`earlier` are the exchanges of the conversation's earlier requests. Only the run writes to `sources`."""
        self._state: State = NotStarted()
        self._request = request
        self._profile = profile
        self._earlier = earlier
        self._grant = settings.grant(request.model)
        self._strategy = strategies.for_request(request, self._grant, profile)
        self._context = ContextBudget(request, self._grant, profile)
        size = evidence_size(settings.web_search, self._grant, profile, self._context.size, request.options.size)
        self._lookups = LookupPolicy(request, settings.web_search, size.chars, earlier, sources)
        self._fallback = FallbackPolicy(profile.refused)
        self._usage = TokenUsage(request)
        self._learning = Learning(request, profile)
        self._planner = Planner(
            request, settings.web_search, self._grant, profile, earlier, self._lookups, self._fallback, self._context
        )
        self._idle_rounds = 0

    def start(self) -> list[Command]:
        if not self._request.api.generates:  # the request only counts the first round's tokens
            return self._ask()
        if not self._strategy.searches_first:
            return [UseStrategy(self._strategy), *self._ask()]
        if self._first.ready:
            return [UseStrategy(self._strategy), *self._check_key()]
        return [UseStrategy(self._strategy), *self._write_query()]

    def step(self, event: Event) -> list[Command]:
        match self._state, event:
            case _, Unreachable(error):
                return self._fail(str(error))
            case CheckingKey() as state, KeyChecked(accepted):
                return self._after_key_check(state, accepted)
            case WritingQuery() | Asking(), ResponseBegan() as response:
                return self._relay_or_read(response)
            case WritingQuery(), ToolCall():
                return []
            case WritingQuery() as state, result if isinstance(result, RoundResult):
                return self._after_query_round(state, result)
            case Asking(), ToolCall() as call:
                return self._start_lookups(call) if self._fallback.offers_tools else []
            case Asking() as state, result if isinstance(result, RoundResult):
                return self._after_round(state, result)
            case LookingUp() as state, LookupsEnded() as ended:
                return self._after_lookups(state, ended)
        raise RuntimeError(f"A run that is {type(self._state).__name__} cannot take {type(event).__name__}")

    @cached_property
    def _first(self) -> FirstLookups:
        return FirstLookups(self._request, self._profile, self._lookups.fetches)

    # What each state does with its events.

    def _after_key_check(self, state: CheckingKey, accepted: bool) -> list[Command]:
        if accepted:
            return self._search_first(written=[])
        if state.query_round_failed:
            return self._give_up_search()
        # The check may have proved nothing, so a real request with the caller's key must come before the search.
        return self._write_query(key_was_checked=True)

    def _relay_or_read(self, response: ResponseBegan) -> list[Command]:
        """With no command, the driver reads the response."""
        offers_search, succeeded = self._fallback.offers_search, response.status == 200
        if not self._request.api.generates:
            return self._relay(Relay(offers_search=False))
        if response.client_has_output:
            return []
        if succeeded and not offers_search and not self._usage.rounds:
            return [*self._learning.confirm(), *self._relay(Relay(offers_search))]
        if not succeeded and self._is_final(response.status):
            return self._relay(Relay(offers_search, client_at_fault=not offers_search and not self._lookups.exchanges))
        return []

    def _after_query_round(self, state: WritingQuery, result: RoundResult) -> list[Command]:
        if not isinstance(result, Rejected):
            self._usage.add(result.output, against_limit=False)
            thinks = only_thought(result.output) and not self._first.ready
            facts = [*[Remember(AlwaysThinks())] * thinks, *self._learning.about_speed(result.output)]
            return [*facts, *self._search_first(self._first.written(result.output))]
        if self._is_final(result.status):
            return self._fail_with_status(result)
        if state.key_was_checked or result.status == 404:
            return self._give_up_search()
        return self._check_key(query_round_failed=True)  # a refused key gets the server's own error

    def _after_round(self, state: Asking, result: RoundResult) -> list[Command]:
        output = result.output
        if isinstance(result, Rejected):
            if self._request.stream and (output.answered or output.reasoned):
                return self._fail(result.message)  # a retry would repeat what the client has
            if self._is_final(result.status):
                return self._fail_with_status(result)
            return self._retry(state, result)
        if self._fallback.offers_search and not self._lookups.pending and not self._is_an_answer(result):
            return self._retry(state, result)

        facts = [*self._learning.confirm(), *self._learning.about_tools(state.plan, output)]
        facts += self._learning.about_speed(output, state.new_text)
        has_searched = self._lookups.pending or self._planner.shown  # other requests are spared the estimate
        if has_searched and (weight := self._context.learn_count(output.prompt_tokens, self._planner.shown)):
            facts.append(Remember(weight))
        self._usage.add(output)
        if not self._lookups.pending:
            return [*facts, *self._finish(result)]
        repeats_only = len(self._lookups.admitted) == state.lookups_before
        return [*facts, *self._wait_for_lookups(LookingUp(result, repeats_only))]

    def _after_lookups(self, state: LookingUp, ended: LookupsEnded) -> list[Command]:
        lookups, asked_by = self._lookups, state.asked_by
        self._context.learn_size(ended.context_tokens)
        lookups.show_only(self._planner.make_room(len(lookups.pending), self._usage.tokens_left))
        message = asked_by.message if isinstance(asked_by, WantsLookups | CallsClientTool) else None
        room = self._planner.room_for_each(len(lookups.pending), self._usage.tokens_left, message)
        if not isinstance(asked_by, WantsLookups | CallsClientTool):
            return [ShowResults(lookups.complete(ended.outcomes, room)), *self._ask()]

        shown = ShowResults(lookups.complete(ended.outcomes, room, asked_by.calls, message))
        client_has_json = self._request.options.constrained and self._request.stream and asked_by.output.answered
        if isinstance(asked_by, CallsClientTool) or client_has_json or self._usage.is_spent:
            return [shown, *self._finish(asked_by)]
        self._idle_rounds += state.repeats_only
        if self._idle_rounds >= MAX_IDLE_ROUNDS:
            self._fallback.withdraw_tools()
        return [shown, *self._ask()]

    # Each of these enters a state, and gives the commands that belong to it.

    def _check_key(self, query_round_failed: bool = False) -> list[Command]:
        self._state = CheckingKey(query_round_failed)
        return [CheckKey()]

    def _write_query(self, key_was_checked: bool = False) -> list[Command]:
        self._state = WritingQuery(key_was_checked)
        request, reason = self._first.hidden_request(), self._fallback.take_reason()
        return [CallModel(request, RoundPlan(), (), lambda call: True, hidden=True, fallback=reason)]

    def _ask(self, discard_last: bool = False) -> list[Command]:
        plan = self._planner.plan(self._strategy, self._usage)
        self._lookups.note_shown(self._planner.shown)
        exchanges = [*self._earlier, *self._lookups.exchanges]
        newest = self._planner.shown[-1:] if isinstance(self._state, LookingUp) else ()
        new_text = "".join(lookup.text for lookup in lookups_in(newest))
        self._state = Asking(plan, len(self._lookups.admitted), new_text)
        call = CallModel(
            self._request,
            plan,
            self._lookups.names if self._strategy.expects_calls(exchanges) else (),
            partial(is_quoted, self._request, exchanges, self._fallback.offers_tools),
            offers_search=self._fallback.offers_search,
            discard_last=discard_last,
            fallback=self._fallback.take_reason(),
        )
        return [call]

    def _wait_for_lookups(self, state: LookingUp) -> list[Command]:
        self._state = state
        # Once a round with no size of its own has been answered, the server runs the model at its usual size.
        own_size = self._request.api.context_tokens(self._request.body)
        is_loaded = bool(self._usage.rounds) and not own_size
        ask_size = self._profile.context_guessed and is_loaded and not self._lookups.exchanges
        return [WaitForLookups(self._lookups.pending, ask_size)]

    def _relay(self, command: Relay) -> list[Command]:
        self._state = Done()
        return [command]

    def _finish(self, last: RoundResult) -> list[Command]:
        """The one place that ranks the reasons to stop."""
        self._state = Done()
        if isinstance(last, CallsClientTool):
            ran_out = last.output.out_of_tokens
        else:
            # vLLM does not say so when the token limit cuts a call off.
            unanswered = not isinstance(last, Answered) and self._usage.is_spent
            ran_out = last.output.out_of_tokens or isinstance(last, CutOff) or unanswered
        stop: StopReason = "length" if ran_out else "tool_calls" if isinstance(last, CallsClientTool) else "stop"
        return [Finish(stop, self._usage.total, tuple(self._lookups.exchanges))]

    def _fail(self, message: str) -> list[Command]:
        self._state = Done()
        return [Fail(message, self._usage.total)]

    def _fail_with_status(self, result: Rejected) -> list[Command]:
        return self._fail(f"The model server answered with status {result.status}: {result.message}")

    # Lookups.

    def _search_first(self, written: list[ToolCall]) -> list[Command]:
        commands: list[Command] = []
        for call in self._first.ready or written:
            commands += self._start_lookups(call, by_model=False)
        if not self._lookups.pending:
            commands.append(ShowLookup(self._lookups.admit_no_query()))
        return [*commands, *self._wait_for_lookups(LookingUp())]

    def _start_lookups(self, call: ToolCall, by_model: bool = True) -> list[Command]:
        running = set(self._lookups.admitted)
        commands: list[Command] = []
        for lookup in self._lookups.admit(call, by_model):
            if lookup.query and not lookup.error and lookup.query not in running:
                commands.append(StartLookup(lookup.query, self._lookups.evidence_chars))
            commands.append(ShowLookup(lookup))
        return commands

    # Rounds that failed.

    def _is_final(self, status: int) -> bool:
        """Whether this is an error that asking for less cannot mend."""
        return status != 200 and (not self._fallback.offers_search or status in NON_RETRYABLE_STATUSES)

    def _is_an_answer(self, result: RoundResult) -> bool:
        if isinstance(result, Answered | CallsClientTool):
            return True
        if self._request.stream and result.output.answered:  # the client has it already
            return True
        # A model that only thinks would do the same without the sidecar.
        only_thought = isinstance(result, Empty) and result.output.reasoned and not result.lost_call
        return only_thought and not self._lookups.exchanges

    def _retry(self, state: Asking, failed: RoundResult) -> list[Command]:
        request, plan = self._request, state.plan
        if request.stream and failed.output.reasoned:  # the client has seen those tokens, so they count
            self._usage.add(failed.output)
        self._lookups.drop_pending()
        if self._usage.is_spent:
            return self._finish(failed)
        if not self._fallback.offers_search:
            return self._fail(failed.message if isinstance(failed, Rejected) else "The model's answer was empty.")
        if not (isinstance(failed, Rejected) and failed.by_server):
            return self._step_down(plan, error=None)

        error = failed.message
        only_our_tools = plan.tools and not (self._lookups.exchanges or request.body.get("tools"))
        if only_our_tools and NO_TOOLS.search(error):
            return self._start_without_tools(error)
        if extra := self._fallback.leave_out(plan, error):
            if extra == "usage" or not request.has_system_message:
                self._learning.suspect(RefusedFeature(extra, error))
            return self._ask(discard_last=True)
        return self._step_down(plan, error)

    def _start_without_tools(self, error: str) -> list[Command]:
        self._learning.suspect(RefusedFeature("tools", error))
        self._fallback.note("refuses_tools")
        self._strategy = strategies.for_request(self._request, self._grant, replace(self._profile, no_tools="refused"))
        return self.start()

    def _step_down(self, plan: RoundPlan, error: str | None) -> list[Command]:
        """`error` is the server's own, where it gave one."""
        self._learning.forget()
        if error and (size := context_size(error, self._request.raw)):
            self._context.learn_size(size)
            if not self._request.api.context_tokens(self._request.body):  # `num_ctx` says nothing of other requests
                self._learning.suspect(Overflow(size))
        elif error and plan.ask_usage and not self._profile.takes_usage_option and not self._usage.rounds:
            self._learning.suspect(RefusedFeature("usage", error))  # a gateway need not name the field that it refuses
        if error and self._planner.has_evidence and OVERFLOW.search(error):
            self._context.learn_refusal()
            if self._context.refusals == 1 and self._planner.lowers_limit(plan, self._usage):
                self._fallback.note("lower_limit")
                return self._ask(discard_last=True)
        self._fallback.step_down(error, has_results=self._planner.has_evidence)
        if self._lookups.exchanges and not self._fallback.offers_search:
            return [WithdrawResults(), *self._ask(discard_last=True)]
        return self._ask(discard_last=True)

    def _give_up_search(self) -> list[Command]:
        self._learning.forget()
        self._fallback.step_down(None, has_results=False)
        return self._ask(discard_last=True)
