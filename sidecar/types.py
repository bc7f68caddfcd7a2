"""The few frozen types that cross modules."""

from typing import Literal

from msgspec import Struct

Topic = Literal["general", "news"]
TimeRange = Literal["day", "week", "month", "year"]

# Why a search or a page could not be had.
FailureKind = Literal["failed", "timeout", "limit", "rate_limit", "not_allowed", "not_given", "off", "bad_call"]
# How the read of a result's page ended. "given": the provider gave its text. "wall": it asks for consent or the like.
# "unneeded": the other pages answered the query first. "busy": the sidecar had no room for it.
PageStatus = Literal["read", "given", "unneeded", "late", "busy", "refused", "unreachable", "wall", "failed"]
# Why a request got less than the whole tool loop.
Fallback = Literal["no_note", "lower_limit", "short_results", "flattened", "plain", "round_limit", "refuses_tools"]
StrategyName = Literal["tools", "prompted", "first"]
StrategyReason = Literal[
    "default", "setting", "metadata", "refused", "usage", "always", "forced", "asked", "constrained"
]
# How a request turns thinking off: by an argument of the chat template, or by the API's own field for it.
ThinkingSwitch = Literal["template", "api", None]
ServerKind = Literal["vllm", "sglang", "llama.cpp", "ollama", "lmstudio", "tgi", "other"]
CitationMode = Literal["links", "marks", "none"]
SizeName = Literal["low", "medium", "high"]
SIZE_CHARS: dict[SizeName, int] = {"low": 2000, "medium": 4000, "high": 16_000}  # what one search hands over


def size_tokens(name: SizeName) -> int:
    return SIZE_CHARS[name] // 4


class Caller(Struct, frozen=True):
    """Who asks, for limits and the audit log. An empty `user` is a caller with no identity."""

    user: str = ""
    project: str = ""
    conversation: str = ""
    signed_in: bool = False  # named by the application that the sidecar is part of
    key: str = ""  # only so that it can be kept out of queries
    model: str = ""  # that the request names, for the audit log
    own_keys: tuple[str, ...] = ()  # their personal keys, where a URL with one in it could go to the scraper

    def __repr__(self) -> str:
        return f"Caller({self.user!r})"  # without the key


ADMIN = Caller(user="(admin)")  # searches from the management port; a real user may be called "admin"


class Scope(Struct, frozen=True):
    """Where results may come from. An entry covers its subdomains and may carry a path."""

    allowed: tuple[str, ...] = ()  # empty allows all
    blocked: tuple[str, ...] = ()
    public_only: bool = False  # no page on `private_hosts` may be opened, by a redirect either


class Query(Struct, frozen=True):
    text: str
    domains: tuple[str, ...] = ()  # the model's choice
    topic: Topic = "general"
    time_range: TimeRange | None = None
    scope: Scope = Scope()  # the client's choice
    country: str = ""  # from the request's user_location
    read_pages: bool = True  # false for `external_web_access: false`
    max_results: int | None = None  # the client's, within the operator's


class Result(Struct, frozen=True):
    title: str
    url: str
    snippet: str  # plain text, maybe longer than the model is shown
    score: float | None = None
    published_date: str | None = None  # YYYY-MM-DD
    source: str = ""
    text: str = ""  # the whole page, where the provider gave it: plain text, Markdown or HTML
    excerpts: tuple[str, ...] = ()  # the snippet's pieces as the provider gave them, where they hold code or a table


class PageRead(Struct, frozen=True):
    url: str
    status: PageStatus
    seconds: float
    reason: str = ""  # in our own few words, such as "HTTP 403" or "from the cache"
    final_url: str = ""  # after redirects, where the page was read
    is_private: bool = False  # it, or a redirect on the way to it, is on `private_hosts`


class ProviderCall(Struct, frozen=True):
    provider: str
    start: float  # seconds from the search's start
    seconds: float
    outcome: Literal["success", "error", "timeout", "cancelled"]
    personal_key: bool = False
    reason: str = ""  # our own words: never the provider's error body, a key or the query


class Findings(Struct, frozen=True):
    """What one search or page gave. No results is an answer too."""

    provider: str
    query: str  # as it left, after redaction
    results: tuple[Result, ...] = ()
    answer: str | None = None
    response_time: float = 0.0
    pages: tuple[PageRead, ...] = ()  # one for each result, where pages were read
    notes: tuple[str, ...] = ()  # sentences for the model, such as that the search was widened
    span_index: int | None = None  # its place among the lookups of the request's trace


class PageQuery(Struct, frozen=True):
    url: str
    question: str = ""
    scope: Scope = Scope()
    part: int = 1
    anchor: str = ""  # where in the page to start. It is never sent


class LookupFailed(Exception):
    """A search or a page could not be had.

    The message is our own wording, safe to show to the model and the client, such as
    "Web search rate limit exceeded; it resets at 14:05 UTC".
    """

    def __init__(self, kind: FailureKind, message: str) -> None:
        super().__init__(message)
        self.kind: FailureKind = kind

    def bare(self) -> "LookupFailed":
        """A copy to keep. A traceback would hold on to the whole request."""
        return LookupFailed(self.kind, str(self))
