"""The one record of a request's times and outcomes.

The log line, the metrics, the audit events, the Requests page and OpenTelemetry are all made from it. It holds no
conversation text, no page text and no error body, and its queries and URLs are redacted.

Times are in seconds. A `start` counts from the request's arrival, unless its comment says otherwise.
"""

import secrets
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from time import perf_counter, time_ns
from typing import Literal

from msgspec import Struct, field

from sidecar.types import Caller, FailureKind, Fallback, Findings, PageRead, ProviderCall, StrategyName, StrategyReason

REQUEST_ID_HEADER = "x-sidecar-request-id"
CLIENT_LEFT = 499  # the status of a request that got no whole response

Ending = Literal["ok", "upstream_error", "refused", "cancelled"]
# Why a request was passed on without search.
NotOffered = Literal[
    "unreadable",  # its body is not a JSON object, or was refused
    "switched_off",  # search is off, or no provider is ready
    "model_rule",  # the model's rule turns search off
    "not_asked",  # the model searches only on request, or the request is one that search would change
    "declined",  # a header or a field of the request rules search out
    "no_hosted_tool",  # on Responses and Messages, the client must declare the tool
    "client_has_search",
    "background_job",  # such as a front end's request for a title
    "counts_tokens",  # it only asks for the prompt's size
]
RoundEnding = Literal[
    "answered", "called_our_tool", "called_client_tool", "empty", "cut_off", "rejected", "relayed", "unreachable",
    "cancelled",
]  # fmt: skip
LookupStatus = Literal["success", "blocked", "error", "cancelled"]


def new_request_id() -> str:
    """24 hexadecimal digits. The second comes first, so that the store adds new ids at one end of its index."""
    return f"{time_ns() // 10**9:08x}{secrets.token_hex(8)}"


class RoundSpan(Struct):
    """One request to the model server."""

    start: float
    seconds: float = 0.0
    ending: RoundEnding = "cancelled"
    status: int = 0  # the HTTP status, if one came
    hidden: bool = False  # it only wrote the query, or proved the key
    fallback: Fallback | None = None  # why it asked for less than the round before
    first_token: float | None = None  # from the round's start
    prompt_tokens: int = 0
    completion_tokens: int = 0
    refused_calls: tuple[FailureKind, ...] = ()  # why some of its calls to our tools were not run


class LookupSpan(Struct):
    """One search, or one page that the model opened."""

    tool: Literal["web_search", "web_fetch"]
    start: float
    subject: str = ""  # the query or the URL
    seconds: float = 0.0
    status: LookupStatus = "cancelled"
    reason: str = ""  # why it failed, in our own words
    provider: str = ""  # the one that answered, or else the last one tried
    cached: bool = False
    calls: tuple[ProviderCall, ...] = ()  # each `start` counts from the lookup's
    results: int = 0
    pages_start: float = 0.0  # when the pages' reads began, from the lookup's start
    pages: tuple[PageRead, ...] = ()
    unread: tuple[str, ...] = ()  # the URLs of the results whose pages were not asked for
    evidence_limit: int = 0  # in characters
    evidence_chars: int = 0  # handed over

    @property
    def audit_status(self) -> Literal["success", "blocked", "error"]:
        """The audit log and the metrics count a lookup whose client left as an error, with that as its reason."""
        return "error" if self.status == "cancelled" else self.status


class CitationCounts(Struct):
    found: int = 0  # links to a source
    invented: int = 0  # URLs that are no source's
    # These three add up to `found`.
    kept: int = 0
    corrected: int = 0
    added: int = 0
    pages: tuple[str, ...] = ()  # the URLs of this request's lookups that were cited


class Trace(Struct):
    """The handler writes the request's own fields, the driver its rounds, and the retriever its lookups."""

    time: float  # of the request's arrival, in Unix time
    api: str  # chat, ollama, responses, messages or mcp
    id: str = field(default_factory=new_request_id)
    began: float = field(default_factory=perf_counter)  # of no use once the request has ended
    traceparent: str = ""  # the client's header
    model: str = ""
    user: str = ""
    project: str = ""
    conversation: str = ""
    strategy: StrategyName | None = None
    strategy_reason: StrategyReason | None = None
    not_offered: NotOffered | None = None
    rounds: list[RoundSpan] = []
    lookups: list[LookupSpan] = []
    first_token: float | None = None  # the first token or progress marker
    first_answer: float | None = None  # the first word after the last search
    waited_for_lookups: float = 0.0
    citations: CitationCounts = field(default_factory=CitationCounts)
    client_at_fault: bool = False  # the client's own request failed too, so no fallback counts against the model
    seconds: float = 0.0
    status: int = CLIENT_LEFT
    ending: Ending = "cancelled"

    def name_caller(self, caller: Caller) -> None:
        self.user, self.project, self.conversation = caller.user, caller.project, caller.conversation

    def note_evidence(self, findings: Findings, chars: int) -> None:
        """The evidence is packed after its lookup has ended, when it is known what the model has had already."""
        if findings.span_index is not None:
            self.lookups[findings.span_index].evidence_chars += chars

    def known_urls(self, urls: Collection[str]) -> tuple[str, ...]:
        """Those of `urls` that a lookup already names, and that therefore need no redaction."""
        named = (url for lookup in self.lookups for url in (*(page.url for page in lookup.pages), *lookup.unread))
        return tuple(dict.fromkeys(url for url in named if url in urls))

    def now(self) -> float:
        return perf_counter() - self.began

    @contextmanager
    def round(self, hidden: bool = False, fallback: Fallback | None = None) -> Iterator[RoundSpan]:
        span = RoundSpan(self.now(), hidden=hidden, fallback=fallback)
        self.rounds.append(span)
        try:
            yield span
        finally:
            span.seconds = self.now() - span.start

    @property
    def fallbacks(self) -> list[Fallback]:
        """Those that count against the model."""
        return [] if self.client_at_fault else [span.fallback for span in self.rounds if span.fallback]

    @property
    def overhead(self) -> float:
        """The time spent on neither the model nor a lookup."""
        return self.seconds - sum(span.seconds for span in self.rounds) - self.waited_for_lookups
