"""Brave Search: https://brave.com/search/api/"""

from sidecar.jsonio import Json, as_dict, as_list
from sidecar.retrieval.providers.base import (
    BAD_KEY,
    NO_CREDIT,
    Adapter,
    Ask,
    Call,
    Fault,
    Hit,
    ProviderError,
    Refusal,
    Reply,
    present,
    rate_limited,
    seconds,
    section,
    unreadable,
)

MAX_CHARS = 400
MAX_WORDS = 50
MAX_GOGGLE_RULES = 100
_FRESHNESS = {"day": "pd", "week": "pw", "month": "pm", "year": "py", None: None}


class Brave(Adapter):
    origin = "https://api.search.brave.com"

    def request(self, ask: Ask, key: str) -> Call:
        # `site:` works on every plan but uses up the query's length, so a long list goes in a goggle.
        sites = ask.site_terms()
        if len(sites) > MAX_CHARS / 2:
            sites = ""
        rules = [] if sites else [f"$site={host}" for host in ask.hosts(MAX_GOGGLE_RULES)]
        words = ask.fitted(MAX_CHARS - len(sites) - 1).split()[: MAX_WORDS - len(sites.split())]
        params = present(
            q=" ".join(words + sites.split()),
            count=ask.count,
            freshness=_FRESHNESS[ask.time_range],
            goggles=rules and "\n".join(["$discard", *rules]),
            extra_snippets="true",
        )
        if not ask.news:
            params |= {"result_filter": "web", "text_decorations": "false"}
        path = "/res/v1/news/search" if ask.news else "/res/v1/web/search"
        return Call(path, {"X-Subscription-Token": key}, params=params)

    def read(self, body: Json, ask: Ask) -> Reply:
        if not body.keys() & {"query", "web", "results"} and body.get("type") not in ("search", "news"):
            raise unreadable()
        return Reply(
            Hit(
                hit.get("title"),
                hit.get("url"),
                [hit.get("description"), *as_list(hit.get("extra_snippets"))],
                hit.get("page_age"),
            )
            for hit in section(body if ask.news else body.get("web"), "results")
        )

    def classify(self, refusal: Refusal) -> ProviderError:
        code = as_dict(refusal.body.get("error")).get("code")
        if code == "SUBSCRIPTION_TOKEN_INVALID":
            return ProviderError(Fault.SETUP, BAD_KEY)
        if code == "QUOTA_LIMITED":
            return ProviderError(Fault.SETUP, NO_CREDIT)
        if code == "OPTION_NOT_IN_PLAN":
            return ProviderError(Fault.QUERY, "its plan lacks an option that this search needs")
        # The header holds two waits: for the second's limit, and for the month's.
        wait_s = seconds(refusal.headers.get("X-RateLimit-Reset", "").partition(",")[0])
        if refusal.status == 429 and wait_s:
            return rate_limited(wait_s)
        return super().classify(refusal)
