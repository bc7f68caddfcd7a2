"""A trace in the pages' words: how the request ended, and a step for each round, lookup, provider call and page."""

from collections.abc import Collection, Iterator

from msgspec import Struct

from sidecar.engine.strategies import BY_NAME, Strategy
from sidecar.tracing import LookupSpan, NotOffered, RoundEnding, RoundSpan, Trace
from sidecar.types import FailureKind, Fallback, PageStatus, ProviderCall

Verdict = tuple[str, str]  # a pill's word, and its tone: good, warn, bad or none

_ROUNDS: dict[RoundEnding, Verdict] = {
    "answered": ("Answered", "good"),
    "called_our_tool": ("Called a tool", "good"),
    "called_client_tool": ("Called the client’s tool", "good"),  # noqa: RUF001
    "empty": ("Gave no answer", "warn"),
    "cut_off": ("Cut off in a call", "warn"),
    "rejected": ("Failed", "bad"),
    "relayed": ("Relayed", "good"),
    "unreachable": ("Unreachable", "bad"),
    "cancelled": ("Cancelled", ""),
}
_LOOKUPS: dict[str, Verdict] = {
    "success": ("Success", "good"),
    "blocked": ("Blocked", "warn"),
    "error": ("Failed", "bad"),
    "cancelled": ("Client left", ""),
}
_DID_NOT = {"error": "failed", "blocked": "was blocked"}
_CALLS: dict[str, Verdict] = {
    "success": ("Answered", "good"),
    "error": ("Failed", "bad"),
    "timeout": ("Timed out", "bad"),
    "cancelled": ("Given up", "warn"),
}
_PAGES: dict[PageStatus, Verdict] = {
    "read": ("Read", "good"),
    "given": ("Text from the provider", "good"),
    "unneeded": ("Not needed", ""),
    "late": ("Late", "warn"),
    "busy": ("Sidecar busy", "warn"),
    "refused": ("Refused", "bad"),
    "unreachable": ("Unreachable", "bad"),
    "wall": ("Consent or login wall", "warn"),
    "failed": ("Failed", "bad"),
}
_FALLBACKS: dict[Fallback, str] = {
    "no_note": "asked again without the system note",
    "lower_limit": "asked again with a token limit that fits the context",
    "short_results": "asked again with less evidence",
    "flattened": "asked again with the results as plain text",
    "plain": "asked again without search",
    "round_limit": "asked without tools, since its calls brought nothing new",
    "refuses_tools": "asked again with an instruction in place of tools",
}
_REFUSED_CALLS: dict[FailureKind, str] = {
    "limit": "it was past the limit for one request",
    "not_given": "its URL came from neither the user nor a result",
    "off": "page reading is switched off",
    "bad_call": "it was malformed",
}
_NOT_OFFERED: dict[NotOffered, str] = {
    "unreadable": "its body was refused, or is not a JSON object",
    "switched_off": "web search was switched off, or no provider was ready",
    "model_rule": "the rule for this model turns search off",
    "not_asked": "this request gets search only if it asks, and it did not",
    "declined": "a header or a field of the request ruled search out",
    "no_hosted_tool": "the client did not declare a web search tool, which this API needs",
    "client_has_search": "the client brought its own search tool",
    "background_job": "it was a background job, such as writing a title",
    "counts_tokens": "it only counted tokens",
}


class Step(Struct, frozen=True):
    label: str
    verdict: Verdict
    start: float = 0.0  # from the request's arrival
    seconds: float | None = None  # None for what took no time of its own
    notes: tuple[str, ...] = ()
    url: str = ""
    is_cited: bool = False
    parts: tuple["Step", ...] = ()


def steps(trace: Trace) -> list[Step]:
    """In the order in which they began."""
    rounds = [of_round(span, number) for number, span in enumerate(trace.rounds, 1)]
    lookups = [of_lookup(span, trace.citations.pages) for span in trace.lookups]
    return sorted([*rounds, *lookups], key=lambda step: step.start)


def of_round(span: RoundSpan, number: int) -> Step:
    verdict = (f"HTTP {span.status}", "bad") if span.status >= 400 else _ROUNDS[span.ending]
    return Step(f"Round {number}", verdict, span.start, span.seconds, tuple(_round_notes(span)))


def of_lookup(span: LookupSpan, cited: Collection[str] = ()) -> Step:
    parts = [_of_call(call, span.start) for call in span.calls]
    for page in span.pages:
        start, seconds = span.start + span.pages_start, None if page.status == "given" else page.seconds
        notes = (page.reason,) if page.reason else ()
        parts.append(Step(page.url, _PAGES[page.status], start, seconds, notes, page.url, page.url in cited))
    parts += [Step(url, ("Snippet only", ""), url=url, is_cited=url in cited) for url in span.unread]
    found_nothing = span.status == "success" and not span.results
    verdict = ("No results", "warn") if found_nothing else _LOOKUPS[span.status]
    label = f"{span.tool}: {span.subject}"
    return Step(label, verdict, span.start, span.seconds, tuple(_lookup_notes(span)), parts=tuple(parts))


def strategy(trace: Trace) -> Strategy | None:
    return BY_NAME[trace.strategy](trace.strategy_reason) if trace.strategy and trace.strategy_reason else None


def why_no_search(trace: Trace) -> str:
    if trace.not_offered:
        return f"search was not offered: {_NOT_OFFERED[trace.not_offered]}"
    if trace.lookups or trace.ending != "ok":
        return ""
    if "plain" in trace.fallbacks:
        return "the request failed with search, so the model answered without it"
    if any(span.refused_calls for span in trace.rounds):
        return "the model asked for a lookup, which was refused"
    return "search was offered, and the model did not use it"


def trouble(trace: Trace) -> str:
    """The first thing to know of a request that did not go well. Empty for one that did."""
    last = trace.rounds[-1] if trace.rounds else None
    if trace.ending == "cancelled":
        was_searching = any(lookup.status == "cancelled" for lookup in trace.lookups)
        return "the client left during a lookup" if was_searching else "the client left before the answer ended"
    if trace.ending == "ok":
        failed = [lookup for lookup in trace.lookups if lookup.status in _DID_NOT]
        return f"a lookup {_DID_NOT[failed[0].status]}: {failed[0].reason}" if failed else ""
    if trace.api == "mcp":
        return "the call was malformed, or its tool is switched off"
    if not last:
        return f"the sidecar answered with HTTP {trace.status}, and did not ask the model"
    if last.status >= 400:
        return f"the model server answered with HTTP {last.status}"
    if trace.status == 500:
        return "the sidecar itself failed, and its log has the error"
    if last.ending == "unreachable":
        return "the model server could not be reached"
    return "the model server's reply broke off, or held no answer"


def _of_call(call: ProviderCall, lookup_start: float) -> Step:
    notes = tuple(filter(None, (call.reason, "on the user's own key" if call.personal_key else "")))
    return Step(call.provider, _CALLS[call.outcome], lookup_start + call.start, call.seconds, notes)


def _round_notes(span: RoundSpan) -> Iterator[str]:
    if span.hidden:
        yield "hidden from the client"
    if span.fallback:
        yield _FALLBACKS[span.fallback]
    if span.prompt_tokens or span.completion_tokens:
        yield f"{span.prompt_tokens:,} tokens in, {span.completion_tokens:,} out"
    if span.first_token is not None:
        yield f"first token after {span.first_token:.2f} s"
    for kind in dict.fromkeys(span.refused_calls):
        yield f"a call was not run, as {_REFUSED_CALLS.get(kind, 'it is not allowed')}"


def _lookup_notes(span: LookupSpan) -> Iterator[str]:
    if span.status != "success":
        yield f"{span.provider}: {span.reason}" if span.provider and span.tool == "web_search" else span.reason
        return
    if span.tool == "web_search":
        yield f"{span.results} result{'s' * (span.results != 1)} from {span.provider}"
    if span.cached:
        yield "from the cache"
    if span.evidence_chars:
        yield f"{span.evidence_chars:,} characters of evidence, of {span.evidence_limit:,} allowed"
