"""Tavily, with a key or keyless: https://docs.tavily.com"""

import re

from sidecar.jsonio import Json, as_dict, as_str
from sidecar.retrieval.search.providers.base import (
    NO_CREDIT,
    Adapter,
    ErrorKind,
    ErrorReply,
    ProviderError,
    ProviderQuery,
    ProviderRequest,
    ProviderResponse,
    RawResult,
    bearer,
    entries,
    present,
    seconds,
)
from sidecar.retrieval.search.providers.locales import country_name

_NAMES_SAFE_SEARCH = re.compile("safe.?search", re.IGNORECASE)
_SAFE_SEARCH_FIX = "clear web_search.safe_search, or put safe_search: false in its params"


class Tavily(Adapter):
    origin = "https://api.tavily.com"

    def request(self, query: ProviderQuery, key: str) -> ProviderRequest:
        headers = bearer(key) or {"X-Tavily-Access-Mode": "keyless"}
        body = present(
            query=query.fitted(),
            max_results=query.count,
            topic=query.topic,
            time_range=query.time_range,
            include_domains=query.hosts(300),
            exclude_domains=query.exclude,
            search_depth="basic",
            include_answer=True,
            include_published_date=True,
            language=query.language.partition("-")[0],
            country=not query.news and country_name(query.country),  # it takes none with news
            safe_search=query.safe,
        )
        return ProviderRequest("/search", headers, body=body)

    def read(self, body: Json, query: ProviderQuery) -> ProviderResponse:
        hits = (
            RawResult(
                hit.get("title"),
                hit.get("url"),
                [hit.get("content")],
                hit.get("published_date"),
                hit.get("score"),
                hit.get("raw_content"),
            )
            for hit in entries(body.get("results"))
        )
        return ProviderResponse(hits, as_str(body.get("answer")))

    def classify(self, reply: ErrorReply) -> ProviderError:
        if reply.status in (432, 433):
            return ProviderError(ErrorKind.SETUP, NO_CREDIT)
        if reply.status in (400, 403, 422) and reply.sent.get("safe_search"):
            if _NAMES_SAFE_SEARCH.search(str(reply.body)):
                return ProviderError(ErrorKind.SETUP, f"its plan has no safe search: {_SAFE_SEARCH_FIX}")
            error = super().classify(reply)
            hint = f"Only its enterprise plan is reported to have safe search, so you may need to {_SAFE_SEARCH_FIX}"
            return ProviderError(error.kind, f"{error.reason}. {hint}")
        cap = as_dict(reply.body.get("error"))
        if reply.status == 429 and cap:
            wait_s = seconds(cap.get("retry_after_seconds")) or super().classify(reply).wait_s
            return ProviderError(ErrorKind.RATE, "its keyless allowance is used up: wait, or set a key", wait_s)
        return super().classify(reply)
