"""Exa: https://exa.ai/docs"""

from sidecar.jsonio import Json, as_list
from sidecar.retrieval.search.providers.base import (
    PASSAGE_CHARS,
    Adapter,
    ErrorKind,
    ErrorReply,
    ProviderError,
    ProviderQuery,
    ProviderRequest,
    ProviderResponse,
    RawResult,
    entries,
    present,
)


class Exa(Adapter):
    origin = "https://api.exa.ai"

    def request(self, query: ProviderQuery, key: str) -> ProviderRequest:
        body = present(
            query=query.fitted(),
            numResults=query.count,
            category=query.news and "news",
            startPublishedDate=query.since and f"{query.since}T00:00:00.000Z",
            includeDomains=query.hosts(1200),
            excludeDomains=query.exclude,
            userLocation=query.country,
            moderation=query.safe,
            contents={"highlights": {"maxCharacters": PASSAGE_CHARS}},  # without it there is no snippet
        )
        return ProviderRequest("/search", {"x-api-key": key}, body=body)

    def read(self, body: Json, query: ProviderQuery) -> ProviderResponse:
        return ProviderResponse(
            RawResult(
                hit.get("title"),
                hit.get("url"),
                as_list(hit.get("highlights")),
                hit.get("publishedDate"),
                hit.get("score"),
                hit.get("text"),
            )
            for hit in entries(body.get("results"))
        )

    def classify(self, reply: ErrorReply) -> ProviderError:
        if reply.body.get("tag") in ("PROHIBITED_CONTENT", "CONTENT_FILTER_ERROR"):
            return ProviderError(ErrorKind.QUERY, "its content policy refused this query")
        return super().classify(reply)
