"""Exa: https://exa.ai/docs"""

from sidecar.jsonio import Json, as_list
from sidecar.retrieval.providers.base import (
    PASSAGE_CHARS,
    Adapter,
    Ask,
    Call,
    Fault,
    Hit,
    ProviderError,
    Refusal,
    Reply,
    entries,
    present,
)


class Exa(Adapter):
    origin = "https://api.exa.ai"

    def request(self, ask: Ask, key: str) -> Call:
        body = present(
            query=ask.fitted(),
            numResults=ask.count,
            category=ask.news and "news",
            startPublishedDate=ask.since and f"{ask.since}T00:00:00.000Z",
            includeDomains=ask.hosts(1200),
            excludeDomains=ask.exclude,
            contents={"highlights": {"maxCharacters": PASSAGE_CHARS}},  # without it there is no snippet
        )
        return Call("/search", {"x-api-key": key}, body=body)

    def read(self, body: Json, ask: Ask) -> Reply:
        return Reply(
            Hit(
                hit.get("title"),
                hit.get("url"),
                as_list(hit.get("highlights")),
                hit.get("publishedDate"),
                hit.get("score"),
            )
            for hit in entries(body.get("results"))
        )

    def classify(self, refusal: Refusal) -> ProviderError:
        if refusal.body.get("tag") in ("PROHIBITED_CONTENT", "CONTENT_FILTER_ERROR"):
            return ProviderError(Fault.QUERY, "its content policy refused this query")
        return super().classify(refusal)
