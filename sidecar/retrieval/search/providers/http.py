"""A team's own search, with the contract of Open WebUI's external search engine."""

from sidecar.jsonio import Json
from sidecar.retrieval.search.providers.base import (
    BARE_LIST,
    Adapter,
    ProviderQuery,
    ProviderRequest,
    ProviderResponse,
    RawResult,
    bearer,
    entries,
)


class Http(Adapter):
    origin = ""  # the settings always give the whole URL

    def request(self, query: ProviderQuery, key: str) -> ProviderRequest:
        return ProviderRequest("", bearer(key), body={"query": query.text, "count": query.count})

    def read(self, body: Json, query: ProviderQuery) -> ProviderResponse:
        found = entries(body.get(BARE_LIST), url_field="link")
        return ProviderResponse(RawResult(hit.get("title"), hit.get("link"), [hit.get("snippet")]) for hit in found)
