"""Kagi, version 1 of its API: https://help.kagi.com/kagi/api/search.html"""

import re

from sidecar.jsonio import Json, as_dicts, as_str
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
    bearer,
    present,
    section,
    unreadable,
)

_ABOUT_MONEY = re.compile("credit|balance|billing", re.IGNORECASE)


class Kagi(Adapter):
    origin = "https://kagi.com"

    def request(self, query: ProviderQuery, key: str) -> ProviderRequest:
        body = present(
            query=query.fitted(),
            limit=query.count,
            workflow=_workflow(query),
            lens=present(sites_included=query.hosts(100), sites_excluded=query.exclude[:10]),
            filters=present(after=query.since, region=query.country),
        )
        if query.safe_search:
            body["safe_search"] = query.safe
        return ProviderRequest("/api/v1/search", bearer(key), body=body)

    def read(self, body: Json, query: ProviderQuery) -> ProviderResponse:
        if "data" not in body or _errors(body):
            raise unreadable()
        return ProviderResponse(
            RawResult(hit.get("title"), hit.get("url"), [hit.get("snippet")], hit.get("time"))
            for hit in section(body["data"], _workflow(query))
        )

    def classify(self, reply: ErrorReply) -> ProviderError:
        for error in _errors(reply.body):
            if error.get("code") == "general.invalid_token":
                return ProviderError(ErrorKind.SETUP, BAD_KEY)
            # No code is documented for an empty balance.
            if reply.status == 400 and _ABOUT_MONEY.search(f"{error.get('code')} {as_str(error.get('message'))}"):
                return ProviderError(ErrorKind.SETUP, NO_CREDIT)
        return super().classify(reply)


def _workflow(query: ProviderQuery) -> str:
    return "news" if query.news else "search"


def _errors(body: Json) -> list[Json]:
    """The specification says `error`, and the service is reported to say `errors`."""
    return as_dicts(body.get("errors") or body.get("error"))
