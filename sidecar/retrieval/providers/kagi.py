"""Kagi, version 1 of its API: https://help.kagi.com/kagi/api/search.html"""

import re

from sidecar.jsonio import Json, as_dicts, as_str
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
    section,
    unreadable,
)

_ABOUT_MONEY = re.compile("credit|balance|billing", re.IGNORECASE)


class Kagi(Adapter):
    origin = "https://kagi.com"

    def request(self, ask: Ask, key: str) -> Call:
        body = present(
            query=ask.fitted(),
            limit=ask.count,
            workflow=_workflow(ask),
            lens=present(sites_included=ask.hosts(100), sites_excluded=ask.exclude[:10]),
            filters=present(after=ask.since),
        )
        return Call("/api/v1/search", {"Authorization": f"Bearer {key}"}, body=body)

    def read(self, body: Json, ask: Ask) -> Reply:
        if "data" not in body or _errors(body):
            raise unreadable()
        return Reply(
            Hit(hit.get("title"), hit.get("url"), [hit.get("snippet")], hit.get("time"))
            for hit in section(body["data"], _workflow(ask))
        )

    def classify(self, refusal: Refusal) -> ProviderError:
        for error in _errors(refusal.body):
            if error.get("code") == "general.invalid_token":
                return ProviderError(Fault.SETUP, BAD_KEY)
            # No code is documented for an empty balance.
            if refusal.status == 400 and _ABOUT_MONEY.search(f"{error.get('code')} {as_str(error.get('message'))}"):
                return ProviderError(Fault.SETUP, NO_CREDIT)
        return super().classify(refusal)


def _workflow(ask: Ask) -> str:
    return "news" if ask.news else "search"


def _errors(body: Json) -> list[Json]:
    """The specification says `error`, and the service is reported to say `errors`."""
    return as_dicts(body.get("errors") or body.get("error"))
