"""What a provider's file must do: build the request, read the reply, classify the error. None does I/O."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime
from enum import Enum, auto
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from sidecar.config import Provider
from sidecar.evidence.text import clip
from sidecar.jsonio import Json, as_dicts, as_str
from sidecar.types import TimeRange, Topic

MAX_RAW_RESULTS = 200
MAX_SITE_TERMS = 10
PASSAGE_CHARS = 2000  # asked for where more text costs nothing
BARE_LIST = "[]"  # a reply that is a JSON list reaches the adapter as an object with this one field
_QUERY_FIELDS = ("q", "query", "search_queries", "format")  # which the operator's params cannot replace
_DAYS = {"day": 1, "week": 7, "month": 31, "year": 365}

BAD_KEY = "its key was refused: check the key"
NO_CREDIT = "its credit is used up: add credit, or wait for the plan to renew"


class ProviderQuery(Struct, frozen=True):
    """One search, as a provider is to be asked for it. `include` and `exclude` are never both set."""

    text: str
    count: int
    topic: Topic = "general"
    time_range: TimeRange | None = None
    include: tuple[str, ...] = ()  # host names
    exclude: tuple[str, ...] = ()
    language: str = ""  # such as de, pt-BR or zh-Hant
    country: str = ""  # such as NL
    safe_search: str = ""  # off, moderate or strict

    @property
    def news(self) -> bool:
        return self.topic == "news"

    @property
    def narrowed(self) -> bool:
        return self.news or self.time_range is not None

    @property
    def safe(self) -> bool:
        return self.safe_search in ("moderate", "strict")

    @property
    def since(self) -> str | None:
        """The time range's first day, as YYYY-MM-DD."""
        if self.time_range is None:
            return None
        return (datetime.now(UTC) - timedelta(days=_DAYS[self.time_range])).date().isoformat()

    def hosts(self, most: int) -> tuple[str, ...]:
        """`include`, if the provider takes that many. Part of an allow list would hide allowed results."""
        return self.include if len(self.include) <= most else ()

    def site_terms(self) -> str:
        return " OR ".join(f"site:{host}" for host in self.hosts(MAX_SITE_TERMS))

    def fitted(self, chars: int = 400) -> str:
        return clip(self.text, chars)


class ProviderRequest(Struct, frozen=True):
    """A GET with `params`, or a POST with `body`."""

    path: str
    headers: dict[str, str]
    params: Json | None = None
    body: Json | None = None


class RawResult(Struct, frozen=True):
    """A result's fields as the provider sent them, of any type. `results.py` checks and cleans them."""

    title: Any
    url: Any
    passages: Sequence[Any]
    date: Any = None
    score: Any = None
    text: Any = None  # the whole page


class ProviderResponse(Struct, frozen=True):
    results: Iterable[RawResult]
    answer: str = ""


class RawReply(Struct, frozen=True):
    """A reply as it came, for Test to show."""

    status: int
    text: str


OnReply = Callable[[RawReply], None]


class ErrorReply(Struct, frozen=True):
    """A reply with any status but 200. A body that is not a JSON object is empty here."""

    status: int
    headers: Mapping[str, str]
    body: Json
    sent: Json = {}  # the request's body


class ErrorKind(Enum):
    SETUP = auto()  # key, credit or configuration: it will not pass by itself
    RATE = auto()  # a rate limit
    TEMPORARY = auto()  # may be gone by the next call
    QUERY = auto()  # this request alone
    ENGINES = auto()  # a metasearch found nothing, and some of its engines failed


class ProviderError(Exception):
    """`reason` is for the operator, in our own words: a provider's error text may be aimed at the model."""

    def __init__(self, kind: ErrorKind, reason: str, wait_s: float | None = None) -> None:
        super().__init__(reason)
        self.kind = kind
        self.reason = reason
        self.wait_s = wait_s


class Adapter(ABC):
    origin: str

    @abstractmethod
    def request(self, query: ProviderQuery, key: str) -> ProviderRequest: ...

    @abstractmethod
    def read(self, body: Json, query: ProviderQuery) -> ProviderResponse:
        """Raises ProviderError for a body that is no search reply."""

    def with_settings(self, request: ProviderRequest, provider: Provider, query: ProviderQuery) -> ProviderRequest:
        """The operator's `params` go where the request's own fields go, and the url's parameters stay in the URL."""
        if request.body is None:
            return replace(request, params=self.add_params(request.params or {}, provider.url_params | provider.params))
        return replace(request, params=provider.url_params, body=self.add_params(request.body, provider.params))

    def add_params(self, fields: Json, params: Json) -> Json:
        """The request's fields, with the operator's `params` laid over them."""
        merged: Json = _overlay(fields, params)
        return merged | {name: fields[name] for name in _QUERY_FIELDS if name in fields}

    def classify(self, reply: ErrorReply) -> ProviderError:
        """What each status usually means. A provider overrides this for its exceptions."""
        status = reply.status
        if status in (401, 403):
            return ProviderError(ErrorKind.SETUP, BAD_KEY)
        if status == 402:
            return ProviderError(ErrorKind.SETUP, NO_CREDIT)
        if status == 429:
            return rate_limited(_retry_after(reply.headers.get("Retry-After", "")))
        if status in (400, 413, 414, 422):
            return ProviderError(
                ErrorKind.QUERY, f"it refused the query (HTTP {status}): check its type, url and params"
            )
        if status == 407:
            return ProviderError(ErrorKind.TEMPORARY, "the proxy wants credentials: put them in the proxy's URL")
        if 300 <= status < 400:
            return ProviderError(ErrorKind.TEMPORARY, f"it redirects (HTTP {status}): set its url to the final address")
        if status in (404, 405):
            return ProviderError(ErrorKind.TEMPORARY, f"it has no search API there (HTTP {status}): check its url")
        return ProviderError(ErrorKind.TEMPORARY, f"it failed with HTTP {status}: see its log or status page")


def present(**fields: Any) -> Json:
    """The fields that have a value."""
    return {name: value for name, value in fields.items() if value}


def bearer(key: str) -> dict[str, str]:
    return {"Authorization": f"Bearer {key}"} if key else {}


def _overlay(under: Any, over: Any) -> Any:
    if isinstance(under, dict) and isinstance(over, dict):
        return under | {name: _overlay(under.get(name), value) for name, value in over.items()}
    return over


def entries(value: Any, url_field: str = "url") -> list[Json]:
    """A reply's list of results."""
    if not isinstance(value, list):
        raise unreadable()
    found = as_dicts(value[:MAX_RAW_RESULTS])
    if value and not any(as_str(entry.get(url_field)) for entry in found):
        raise unreadable()
    return found


def section(value: Any, name: str) -> list[Json]:
    """A list of results in an object, where leaving out either one means that nothing was found."""
    if value is not None and not isinstance(value, dict):
        raise unreadable()
    return entries(value[name]) if value and value.get(name) is not None else []


def unreadable() -> ProviderError:
    return ProviderError(ErrorKind.TEMPORARY, "its reply is not a list of search results: check its url and type")


def rate_limited(wait_s: float | None) -> ProviderError:
    return ProviderError(ErrorKind.RATE, "its rate limit was reached: wait, or add another provider", wait_s)


def seconds(value: Any) -> float | None:
    """A positive number, from JSON or a header."""
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        return None
    return number if number > 0 else None


def _retry_after(header: str) -> float | None:
    try:
        return seconds(header) or seconds((parsedate_to_datetime(header) - datetime.now(UTC)).total_seconds())
    except (TypeError, ValueError, OverflowError):
        return None
