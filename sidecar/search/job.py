"""One search, made ready for any provider."""

from dataclasses import dataclass

from sidecar.config import WebSearch
from sidecar.search.domains import Fence
from sidecar.search.providers.base import Ask
from sidecar.types import LookupFailed, Query, Scope, Trouble

MAX_EXCLUDED = 100  # sent to a provider; the rest of a block list is enforced on the results alone
SPARE_COUNT = 10  # the most results that every provider gives for its base price


class SearchFailed(LookupFailed):
    """Adds what the model is not told: the provider tried last, and the operator's explanation."""

    def __init__(self, trouble: Trouble, message: str, provider: str = "", reason: str = "") -> None:
        super().__init__(trouble, message)
        self.provider = provider
        self.reason = reason or message


@dataclass(frozen=True, slots=True)
class Job:
    ask: Ask
    fence: Fence
    max_results: int
    deadline: float  # on the event loop's clock


def prepare(query: Query, options: WebSearch, deadline: float) -> Job:
    """Joins the model's, the client's and the operator's domain lists. `query` is already redacted."""
    if not query.text:
        raise SearchFailed("bad_call", "Web search was not run: the query is empty once secrets are taken out")
    fence = Fence(Scope(query.domains), query.scope, Scope(options.allowed_domains, options.blocked_domains))
    places = fence.open_places()
    if places == []:
        raise SearchFailed("not_allowed", "Web search is not allowed on those domains")
    # Providers know hosts but not paths, and some take no block list, so results may be dropped afterwards.
    lossy = options.blocked_domains or query.scope.blocked or any(place.path for place in places or ())
    ask = Ask(
        text=query.text,
        count=max(options.max_results, SPARE_COUNT) if lossy else options.max_results,
        topic=query.topic,
        time_range=query.time_range,
        include=tuple(dict.fromkeys(place.host for place in places or ())),
        exclude=() if places else fence.closed_hosts()[:MAX_EXCLUDED],
    )
    return Job(ask, fence, options.max_results, deadline)
