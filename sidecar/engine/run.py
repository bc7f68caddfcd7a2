"""One request's decisions: ask the model, run its lookups, ask again. It knows no API."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from sidecar.config import Settings
from sidecar.engine.commands import CallModel, Command, Fail, Finish, Retrieve
from sidecar.engine.fallback import NON_RETRYABLE_STATUSES, FallbackPolicy, FallbackStep
from sidecar.engine.lookups import LookupPolicy
from sidecar.engine.usage import Usage
from sidecar.jsonio import as_dict, strings_in
from sidecar.protocols.decoder import Live
from sidecar.protocols.events import ToolCall
from sidecar.protocols.request import SYSTEM_ROLES, ClientRequest, RoundPlan
from sidecar.protocols.results import Answered, CallsClientTool, CutOff, Empty, Rejected, RoundResult, WantsLookups
from sidecar.protocols.tool_calls import new_id
from sidecar.protocols.tools import SEARCH
from sidecar.protocols.turns import Lookup, Turn
from sidecar.retrieval.sources import Sources, estimate_tokens
from sidecar.types import Findings, LookupFailed, PageQuery, Query
from sidecar.upstream.profile import ModelProfile, Refusal

MAX_IDLE_TURNS = 2  # turns in which nothing new ran, before the tools are withdrawn
MAX_CALLS_A_TURN = 32


class Run:
    """Given a result, each method returns the next command."""

    def __init__(
        self, request: ClientRequest, settings: Settings, profile: ModelProfile, earlier: Sequence[Turn]
    ) -> None:
        """`earlier` are the turns of the conversation's earlier requests."""
        self.turns: list[Turn] = []
        self.sources = Sources()
        self.usage = Usage(request)
        self.fallback = FallbackPolicy()
        self.lookups = LookupPolicy(request, settings.web_search, self.sources)
        self.evidence_chars = settings.web_search.evidence_chars
        self.refusal: Refusal | None = None
        self._request = request
        self._earlier = earlier
        displaces = profile.own_prompt and not request.has_system_message
        takes_note = request.api.takes_note(request) and not (displaces or profile.refuses_note)
        self._note = settings.web_search.system_note if takes_note else ""
        self._started: list[Lookup] = []  # in the round in hand
        self._last: RoundResult | None = None
        self._admitted_before = self._idle_turns = 0
        for lookup in _lookups_in(earlier):
            if lookup.evidence:
                self.sources.restore(lookup.evidence)
        if profile.refuses_tools:
            self.fallback.start_plain("refuses_tools")

    @property
    def offers_search(self) -> bool:
        return self.fallback.step is not FallbackStep.PLAIN

    def start(self) -> CallModel:
        return self._call_model()

    def relays(self, status: int) -> bool:
        """Whether a reply with this status is the client's answer as it is, provided that nothing has been sent."""
        if status == 200:
            return not self.offers_search and not self.usage.rounds
        return not self.offers_search or status in NON_RETRYABLE_STATUSES

    def relayed(self, status: int) -> None:
        if status == 200:
            self._note_success()
        elif not self.offers_search and not self.turns:
            self.fallback.taken.clear()  # the client's own request is at fault, as with an unknown model

    def admit(self, call: ToolCall) -> Sequence[Lookup]:
        """The lookups to start for a call, while its round goes on."""
        if self.fallback.step >= FallbackStep.FLAT or len(self._started) >= MAX_CALLS_A_TURN:
            return ()
        self._started.append(self.lookups.admit(call))
        return self._started[-1:]

    def is_quoted(self, markup: str) -> bool:
        """Whether a text stands in a message of the user, a tool or a page."""
        given = (
            item for item in self._request.history if as_dict(item).get("role") not in ("assistant", *SYSTEM_ROLES)
        )
        found = (lookup.text() for lookup in _lookups_in([*self._earlier, *self.turns]) if lookup.evidence)
        return any(markup in text for texts in (*map(strings_in, given), found) for text in texts)

    def after_round(self, result: RoundResult) -> Command:
        reply, streams = result.reply, self._request.stream
        if isinstance(result, Rejected):
            if streams and (reply.answered or reply.reasoned):
                return Fail(result.message)  # a retry would repeat what the client has
            if result.status != 200 and self.relays(result.status):
                return Fail(f"The model server answered with status {result.status}: {result.message}")
            return self._retry(result)
        if self._forces and not self._started:  # Ollama and llama.cpp ignore `tool_choice`
            self.usage.add(replace(reply, completion_tokens=0, deltas=0))
            call = ToolCall(SEARCH, {"query": self._question()})
            self._last = WantsLookups(reply, (call,), None)
            return Retrieve(tuple(self.admit(call)))
        stands = (
            isinstance(result, Answered | CallsClientTool) or (streams and reply.answered) or not self.offers_search
        )
        if not (stands or self._started or (isinstance(result, Empty) and reply.reasoned and not self.turns)):
            return self._retry(result)
        self._note_success()
        self.usage.add(reply)
        self._last = result
        return Retrieve(tuple(self._started)) if self._started else self._finish()

    def after_lookups(self, found: Mapping[Query | PageQuery, Findings | LookupFailed]) -> Command:
        last = self._last
        assert isinstance(last, WantsLookups | CallsClientTool)
        self._add_turn(last.calls, last.message, found)
        sent_json = self._request.options.constrained and self._request.stream and last.reply.answered
        if isinstance(last, CallsClientTool) or sent_json or self.usage.is_spent:
            return self._finish()
        self._idle_turns += len(self.lookups.admitted) == self._admitted_before
        if self._idle_turns >= MAX_IDLE_TURNS:
            self.fallback.withdraw_tools()
        return self._call_model()

    @property
    def _forces(self) -> bool:
        return self._request.options.search == "forced" and not self.turns and self.fallback.step < FallbackStep.FLAT

    def _question(self) -> str:
        last = next((text for _, text in reversed(list(self._request.texts("user"))) if text), "")
        return last.rpartition("Perform a web search for the query:")[2].strip()[:400]

    def _finish(self) -> Finish:
        """The one place that ranks the reasons to stop."""
        last = self._last
        if isinstance(last, CallsClientTool):
            return Finish("length" if last.reply.out_of_tokens else "tool_calls")
        # vLLM does not say so when the token limit cuts a call off.
        ran_out = isinstance(last, CutOff) or bool(last and last.reply.out_of_tokens)
        return Finish("length" if ran_out or (self.usage.is_spent and not isinstance(last, Answered)) else "stop")

    def _retry(self, failed: RoundResult) -> Command:
        if self._request.stream and failed.reply.reasoned:  # the client has seen those tokens, so they count
            self.usage.add(failed.reply)
        self._last = failed
        if self.usage.is_spent:
            return self._finish()
        if not self.offers_search:
            return Fail(failed.message if isinstance(failed, Rejected) else "The model's answer was empty.")
        has_results = bool(self.turns or self._earlier)
        self.fallback.step_down(failed, has_results, bool(self._note), self._request.options.search == "forced")
        return self._call_model(discard_last=True)

    def _note_success(self) -> None:
        """A refusal is the model's own only once a lesser request has worked."""
        failed, step = self._last, self.fallback.step
        if isinstance(failed, Rejected) and failed.by_server and not (self.turns or self._earlier):
            if step is FallbackStep.PLAIN and not self._request.body.get("tools"):
                self.refusal = Refusal("tools", failed.message)
            elif step is FallbackStep.NO_NOTE and not self._request.has_system_message:
                self.refusal = Refusal("note", failed.message)

    def _add_turn(
        self, calls: Sequence[ToolCall], message: Any, found: Mapping[Query | PageQuery, Findings | LookupFailed]
    ) -> None:
        """Numbers the sources in the order of the calls. Each call gets an id that the conversation does not have."""
        api, lookups = self._request.api, []
        used = {"", *(key for item in self._request.history for key in api.call_keys(as_dict(item)))}
        used.update(lookup.call.id for lookup in _lookups_in([*self._earlier, *self.turns]))
        for lookup, call in zip(self._started, calls, strict=False):
            lookup = replace(lookup, call=replace(call, id=new_id()) if call.id in used else call)
            used.add(lookup.call.id)
            outcome = found[lookup.query] if lookup.query and not lookup.error else lookup.error
            if isinstance(outcome, Findings):
                self.lookups.found.update(result.url for result in outcome.results)
                lookups.append(replace(lookup, evidence=self.sources.add(outcome, self.evidence_chars)))
            else:
                lookups.append(replace(lookup, error=outcome))
        self.turns.append(Turn(len(self._request.history), message, tuple(lookups)))

    def _call_model(self, discard_last: bool = False) -> CallModel:
        self._started, self._admitted_before = [], len(self.lookups.admitted)
        live: Live = "nothing" if self._forces else "json" if self._request.options.constrained else "text"
        return CallModel(self._plan(), tuple(tool.name for tool in self.lookups.tools), live, discard_last)

    def _plan(self) -> RoundPlan:
        step, spent = self.fallback.step, self.usage.tokens_spent
        if step is FallbackStep.PLAIN:
            return RoundPlan(turns=self._request.replayed, tokens_spent=spent)
        turns = (*self._earlier, *self.turns)
        if self.fallback.shortens:
            turns = tuple(replace(turn, lookups=tuple(map(_shortened, turn.lookups))) for turn in turns)
        note = "" if self.fallback.drops_note else self._note
        if step is FallbackStep.FLAT:
            results = "\n\n".join(dict.fromkeys(lookup.text() for lookup in _lookups_in(turns)))
            return RoundPlan(appendix=results, tokens_spent=spent)
        return RoundPlan(self.lookups.tools, note, turns, "", spent, force=self._forces and step is FallbackStep.FULL)


def _shortened(lookup: Lookup) -> Lookup:
    if not lookup.evidence:
        return lookup
    return replace(lookup, evidence=lookup.evidence.fit(max(estimate_tokens(lookup.text()) // 3, 300)))


def _lookups_in(turns: Sequence[Turn]) -> Iterator[Lookup]:
    return (lookup for turn in turns for lookup in turn.lookups)
