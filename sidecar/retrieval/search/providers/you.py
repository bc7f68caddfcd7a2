"""You.com: https://you.com/docs"""

import time

from sidecar.jsonio import Json, as_dict, as_list
from sidecar.retrieval.search.providers.base import (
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


class You(Adapter):
    origin = "https://ydc-index.io"

    def request(self, query: ProviderQuery, key: str) -> ProviderRequest:
        body = present(
            query=query.fitted(),
            count=query.count,
            freshness=query.time_range,
            include_domains=query.hosts(500),
            exclude_domains=query.exclude,
            language=listed_language(query.language).upper(),
            country=listed_country(query.country),
            safesearch=query.safe_search,
            extraction={"extraction_mode": "highlights"},  # longer than the snippets that they replace
        )
        return ProviderRequest("/v1/search", {"X-API-Key": key}, body=body)

    def read(self, body: Json, query: ProviderQuery) -> ProviderResponse:
        if not body.keys() & {"results", "metadata"}:
            raise unreadable()
        # News cannot be asked for. The service adds that section when it sees fit.
        web, news = section(body.get("results"), "web"), section(body.get("results"), "news")
        return ProviderResponse(map(_result, news + web if query.news else web + news))

    def classify(self, reply: ErrorReply) -> ProviderError:
        error = super().classify(reply)
        resets_at = seconds(reply.headers.get("X-RateLimit-Reset"))
        if error.kind is ErrorKind.RATE and not error.wait_s and resets_at:
            return rate_limited(seconds(resets_at - time.time()))
        return error


def _result(hit: Json) -> RawResult:
    contents = as_dict(hit.get("contents"))
    passages = [*as_list(contents.get("highlights")), *as_list(hit.get("snippets")), hit.get("description")]
    text = contents.get("markdown") or contents.get("html")
    return RawResult(hit.get("title"), hit.get("url"), passages, hit.get("page_age"), text=text)
