"""One search, made ready for any provider."""

from functools import lru_cache

from msgspec import Struct

from sidecar.config import WebSearch
from sidecar.config.web_search import country_code
from sidecar.domains import DomainFilter
from sidecar.retrieval.errors import SearchFailed
from sidecar.retrieval.search.calls import CallLog
from sidecar.retrieval.search.providers.base import MAX_SITE_TERMS, OnReply, ProviderQuery
from sidecar.types import Query, Scope

MAX_CALLER_DOMAINS = 1000
MAX_EXCLUDED = 100  # sent to a provider; the rest of a block list is enforced on the results alone
SPARE_COUNT = 10  # the most results that every provider gives for its base price


class SearchPlan(Struct, frozen=True):
    query: ProviderQuery
    domains: DomainFilter
    max_results: int
    deadline: float  # on the event loop's clock
    log: CallLog
    on_reply: OnReply | None = None  # for Test


def plan_search(query: Query, options: WebSearch, deadline: float, log: CallLog) -> SearchPlan:
    """Joins the model's, the client's and the operator's domain lists. `query` is already redacted."""
    if not query.text:
        raise SearchFailed("bad_call", "Web search was not run: the query is empty once secrets are taken out")
    if len(query.domains) + len(query.scope.allowed) + len(query.scope.blocked) > MAX_CALLER_DOMAINS:
        raise SearchFailed("bad_call", f"Web search takes at most {MAX_CALLER_DOMAINS} domains in a request")
    operators = Scope(options.allowed_domains, options.blocked_domains)
    domains, include, exclude, lossy = _join(Scope(query.domains), query.scope, operators)
    count = max(options.max_results, SPARE_COUNT) if lossy else options.max_results
    asked = ProviderQuery(
        query.text,
        count,
        query.topic,
        query.time_range,
        include,
        exclude,
        language=options.language,
        country=country_code(query.country) or options.country,
        safe_search=options.safe_search,
    )
    return SearchPlan(asked, domains, options.max_results, deadline, log)


@lru_cache(maxsize=32)
def _join(*scopes: Scope) -> tuple[DomainFilter, tuple[str, ...], tuple[str, ...], bool]:
    """The filter, the hosts to ask for and to leave out, and whether results may still be dropped."""
    domains = DomainFilter(*scopes)
    locations = domains.allowed_locations()
    if locations == []:
        raise SearchFailed("not_allowed", "Web search is not allowed on those domains")
    include = tuple(dict.fromkeys(location.host for location in locations or ()))
    exclude = () if include else domains.blocked_hosts()[:MAX_EXCLUDED]
    # Providers know hosts but not paths, and some take no block list, or only a short allow list.
    has_path = any(location.path for location in locations or ())
    lossy = has_path or len(include) > MAX_SITE_TERMS or any(scope.blocked for scope in scopes)
    return domains, include, exclude, lossy
