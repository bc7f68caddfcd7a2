"""Brave Search: https://brave.com/search/api/"""

from sidecar.jsonio import Json, as_dict, as_list
from sidecar.retrieval.search.providers.base import (
    BAD_KEY,
    NO_CREDIT,
    Adapter,
    ErrorKind,
    ErrorReply,
    ProviderError,
    ProviderQuery,
    ProviderRequest,
    ProviderResponse,
    RawResult,
    present,
    rate_limited,
    seconds,
    section,
    unreadable,
)
from sidecar.retrieval.search.providers.locales import listed_country, listed_language

MAX_CHARS = 400
MAX_WORDS = 50
MAX_GOGGLE_RULES = 100
_OWN_LANGUAGE_CODES = {"ja": "jp", "el": ""}  # it has no Greek
_FRESHNESS = {"day": "pd", "week": "pw", "month": "pm", "year": "py", None: None}


class Brave(Adapter):
    origin = "https://api.search.brave.com"

    def request(self, query: ProviderQuery, key: str) -> ProviderRequest:
        # `site:` works on every plan but uses up the query's length, so a long list goes in a goggle.
        sites = query.site_terms()
        if len(sites) > MAX_CHARS / 2:
            sites = ""
        rules = [] if sites else [f"$site={host}" for host in query.hosts(MAX_GOGGLE_RULES)]
        words = query.fitted(MAX_CHARS - len(sites) - 1).split()[: MAX_WORDS - len(sites.split())]
        language = listed_language(query.language)
        params = present(
            q=" ".join(words + sites.split()),
            count=query.count,
            freshness=_FRESHNESS[query.time_range],
            goggles=rules and "\n".join(["$discard", *rules]),
            extra_snippets="true",
            search_lang=_OWN_LANGUAGE_CODES.get(language, language),
            country=listed_country(query.country),
            safesearch=query.safe_search,
        )
        if not query.news:
            params |= {"result_filter": "web", "text_decorations": "false"}
        path = "/res/v1/news/search" if query.news else "/res/v1/web/search"
        return ProviderRequest(path, {"X-Subscription-Token": key}, params=params)

    def read(self, body: Json, query: ProviderQuery) -> ProviderResponse:
        if not body.keys() & {"query", "web", "results"} and body.get("type") not in ("search", "news"):
            raise unreadable()
        return ProviderResponse(
            RawResult(
                hit.get("title"),
                hit.get("url"),
                [hit.get("description"), *as_list(hit.get("extra_snippets"))],
                hit.get("page_age"),
            )
            for hit in section(body if query.news else body.get("web"), "results")
        )

    def classify(self, reply: ErrorReply) -> ProviderError:
        code = as_dict(reply.body.get("error")).get("code")
        if code == "SUBSCRIPTION_TOKEN_INVALID":
            return ProviderError(ErrorKind.SETUP, BAD_KEY)
        if code == "QUOTA_LIMITED":
            return ProviderError(ErrorKind.SETUP, NO_CREDIT)
        if code == "OPTION_NOT_IN_PLAN":
            return ProviderError(ErrorKind.QUERY, "its plan lacks an option that the search needs: check the plan")
        # The header holds two waits: for the second's limit, and for the month's.
        wait_s = seconds(reply.headers.get("X-RateLimit-Reset", "").partition(",")[0])
        if reply.status == 429 and wait_s:
            return rate_limited(wait_s)
        return super().classify(reply)
