"""Any JSON search API. With no settings but its url, it has the contract of Open WebUI's external search engine."""

import re
from typing import Any

from msgspec.structs import replace

from sidecar.config import Provider
from sidecar.jsonio import Json, as_dict, as_list, as_str
from sidecar.retrieval.search.providers.base import (
    BARE_LIST,
    Adapter,
    ErrorKind,
    ProviderError,
    ProviderQuery,
    ProviderRequest,
    ProviderResponse,
    RawResult,
    bearer,
    entries,
)
from sidecar.retrieval.search.providers.templates import fill, names_query

_CONFLUENCE_HIGHLIGHT = re.compile("@@@(?:end)?hl@@@")


class Http(Adapter):
    origin = ""  # the settings always give the whole URL

    def request(self, query: ProviderQuery, key: str) -> ProviderRequest:
        return ProviderRequest("", bearer(key), body={"query": query.text, "count": query.count})

    def with_settings(self, request: ProviderRequest, provider: Provider, query: ProviderQuery) -> ProviderRequest:
        """Parameters that place the query themselves stand in for the default fields."""
        in_url = provider.url_params
        defaults = {} if names_query([provider.params, in_url]) else request.body or {}
        if provider.method == "GET":
            params = self.add_params(defaults, fill(in_url | provider.params, query))
            return replace(request, params=params, body=None)
        return replace(
            request, params=fill(in_url, query), body=self.add_params(defaults, fill(provider.params, query))
        )

    def read(self, body: Json, query: ProviderQuery) -> ProviderResponse:
        if BARE_LIST not in body:
            raise _not_results("its reply is not a list of search results: check its url, and set results")
        return ProviderResponse(map(_result, entries(body[BARE_LIST], url_field="link")))


def select_results(expression: str, body: Json) -> Json:
    """The reply that the provider's `results` expression makes of `body`."""
    import jmespath  # only such a provider needs it

    try:
        selected = jmespath.search(expression, body.get(BARE_LIST, body))
    except (ValueError, TypeError, RecursionError):  # its text would quote the reply
        raise _not_results("a function in its results expression got a missing field, or one of another type") from None
    if not isinstance(selected, list):
        raise _not_results("its results expression gives no list: compare it with the reply that Test shows")
    if selected and not any(as_str(as_dict(entry).get("link")).startswith("http") for entry in selected):
        raise _not_results("its results expression gives no link: each result needs a whole http or https URL there")
    return {BARE_LIST: selected}


def _result(entry: Json) -> RawResult:
    snippet = entry.get("snippet")
    passages = as_list(snippet) or [snippet]  # Elasticsearch gives a list of highlights
    return RawResult(
        title=_unmarked(entry.get("title")),
        url=entry.get("link"),
        passages=[_unmarked(passage) for passage in passages],
        date=entry.get("date"),
        text=entry.get("text"),
    )


def _unmarked(text: Any) -> str:
    return _CONFLUENCE_HIGHLIGHT.sub("", as_str(text))


def _not_results(reason: str) -> ProviderError:
    return ProviderError(ErrorKind.TEMPORARY, reason)
