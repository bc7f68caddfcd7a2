"""Parallel: https://docs.parallel.ai"""

from sidecar.jsonio import Json, as_list
from sidecar.retrieval.search.providers.base import (
    PASSAGE_CHARS,
    Adapter,
    ProviderQuery,
    ProviderRequest,
    ProviderResponse,
    RawResult,
    entries,
    present,
)


class Parallel(Adapter):
    origin = "https://api.parallel.ai"

    def request(self, query: ProviderQuery, key: str) -> ProviderRequest:
        sources = present(include_domains=query.hosts(200), exclude_domains=query.exclude, after_date=query.since)
        body = present(
            search_queries=[query.fitted(200)],
            objective=f"Recent news about: {query.text}" if query.news else query.text,  # it has no news field
            mode="fast",  # the default mode costs five times as much
            advanced_settings=present(
                max_results=query.count,
                source_policy=sources,
                location=query.country,
                excerpt_settings={"max_chars_per_result": PASSAGE_CHARS},
            ),
        )
        return ProviderRequest("/v1/search", {"x-api-key": key}, body=body)

    def read(self, body: Json, query: ProviderQuery) -> ProviderResponse:
        return ProviderResponse(
            RawResult(hit.get("title"), hit.get("url"), as_list(hit.get("excerpts")), hit.get("publish_date"))
            for hit in entries(body.get("results"))
        )
